"""Reports, which the C library makes in memory."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from ._constants import ReportFlags
from ._extension import native, require
from ._format import decode
from ._options import flags_of, pairs_of
from ._relay import Handles


@dataclass(frozen=True, slots=True, kw_only=True)
class Profile:
    """The report of the samples that have one value of a label."""

    value: str
    """Empty for the samples without the label."""
    data: bytes
    samples: int
    start_ns: int
    """Of the time that it covers. After `Client.resume`, the first is that of the last commit."""


def formats() -> list[str]:
    """The formats that `Reader.export` takes."""
    require("exporting")
    names = (native.call("report_format", index) for index in itertools.count())
    return list(map(decode, itertools.takewhile(bool, names)))


def open_report(
    handles: Handles,
    *,
    pids: Iterable[int] | None = None,
    tags: Iterable[int] | None = None,
    labels: Mapping[str, str] | None = None,
    attributes: Mapping[str, str] | None = None,
    cgroup: str | os.PathLike[str] | None = None,
    gzip: bool = False,
    in_use: bool = False,
    **others: object,
) -> native.Handle:
    pid_list, tag_list = (None if given is None else list(given) for given in (pids, tags))
    if [] in (pid_list, tag_list) or others.get("until_ns") == 0:
        raise ValueError("no sample can pass empty pids or tags, or an until_ns of 0; give None")
    options = native.options(
        native.types.ReportOptions,
        symbolizer=handles.symbolizer,
        flags=flags_of(ReportFlags, gzip=gzip, in_use=in_use),
        pids=native.array(native.c.c_uint32, pid_list or ()),
        pid_count=len(pid_list or ()),
        tags=native.array(native.c.c_uint64, tag_list or ()),
        tag_count=len(tag_list or ()),
        labels=native.array(native.c.c_char_p, pairs_of(labels)),
        label_count=len(labels or ()),
        attributes=native.array(native.c.c_char_p, pairs_of(attributes)),
        attribute_count=len(attributes or ()),
        cgroup=cgroup and os.fsencode(cgroup),
        **others,
    )
    report = native.Handle("report", handles.symbolizer, options)
    return report.open("report_open", handles.reader, None, options)


def take_output(report: native.Handle) -> bytes:
    size = native.c.c_size_t()
    return native.c.string_at(
        native.call("report_output", report, native.c.byref(size)), size.value
    )


def parts_of(report: native.Handle) -> Iterator[Profile]:
    found = (native.call("report_part", report, index) for index in itertools.count())
    for part in (pointer.contents for pointer in itertools.takewhile(bool, found)):
        data = native.c.string_at(part.bytes, part.size)
        yield Profile(
            value=decode(part.value), data=data, samples=part.samples, start_ns=part.start_ns
        )
