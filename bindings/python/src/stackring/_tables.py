"""Many samples at once: as columns, or summed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from ._records import Sample, Target
from ._stack import Stack


@dataclass(slots=True, kw_only=True)
class Tally:
    """The samples that agree in every field here but the first two."""

    samples: int
    weight: int
    event: str | None
    unit: str | None
    pid: int | None
    comm: str
    cgroup: str | None
    container_id: str | None
    tag: int | None
    end: str
    frames: Stack
    target: Target | None = None


_key_of = attrgetter(*"event unit pid comm cgroup container_id tag end frames target".split())


def tally(rows: Iterable[tuple[Sample, int, int]]) -> list[Tally]:
    """Each row is a sample, how many samples it stands for, and their weight."""
    sums: dict[tuple[Any, ...], Tally] = {}
    for sample, samples, weight in rows:
        event, unit, pid, comm, cgroup, container_id, tag, end, frames, target = key = _key_of(
            sample
        )
        if (total := sums.get(key)) is None:
            # fmt: off
            total = sums[key] = Tally(
                samples=0, weight=0, event=event, unit=unit, pid=pid, comm=comm, cgroup=cgroup,
                container_id=container_id, tag=tag, end=end, frames=frames, target=target,
            )
            # fmt: on
        total.samples += samples
        total.weight += weight
    return sorted(sums.values(), key=attrgetter("weight"), reverse=True)


# A missing number is 0: one None would make pandas turn the column into floats, and round it.
_COLUMNS: dict[str, Callable[[Sample], object]] = {
    "time_ns": attrgetter("time_ns"),
    "wall_ns": attrgetter("wall_ns"),
    "pid": lambda sample: sample.pid or 0,
    **{name: attrgetter(name) for name in "tid comm cpu event unit weight end".split()},
    **{name: attrgetter(name) for name in "late user_context cgroup container_id".split()},
    **{name: attrgetter(name) for name in "service pod_uid".split()},
    "tag": lambda sample: sample.tag or 0,
    "address": lambda sample: sample.address or 0,
    "cookie": lambda sample: sample.cookie or 0,
    **{name: attrgetter(name) for name in "trace_id span_id labels".split()},
    "function": lambda sample: sample.frames[0].function if sample.frames else None,
    "module": lambda sample: sample.frames[0].module if sample.frames else None,
    "stack": lambda sample: str(sample.frames),
    "frames": attrgetter("frames"),
}


def columns(samples: Iterable[Sample]) -> dict[str, list[Any]]:
    rows = list(samples)
    return {name: list(map(value_of, rows)) for name, value_of in _COLUMNS.items()}
