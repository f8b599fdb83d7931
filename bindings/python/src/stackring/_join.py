"""Gives open samples the weights of their completions, as stackring_reader_read_joined() does."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from ._constants import COMPLETION
from ._format import Attribute, Attributes, Type
from ._names import split_frames
from ._records import SampleFlags
from ._stack import Stack

_MAX_WAITING = 256 << 20  # bytes of records; past it, an open sample goes on as it is
_OPEN = SampleFlags.OPEN.value
_EVENT, _FLAGS, _WEIGHT, _PROCESS, _CGROUP = 0, 2, 4, 5, 7  # places in a sample's head

_Pair: TypeAlias = tuple[int, int]  # an event and a pair key
_Definition: TypeAlias = tuple[int, int]  # a record type and an id


@dataclass(slots=True)
class RawSample:
    head: list[int]
    attributes: Attributes
    words: bytes
    stack: Stack
    size: int

    def definitions(self) -> set[_Definition]:
        """Those whose retirement ends its wait."""
        used: set[_Definition] = {(Type.MODULE, frame.module) for frame in split_frames(self.words)}
        return used | {(Type.PROCESS, self.head[_PROCESS]), (Type.CGROUP, self.head[_CGROUP])}


class Joiner:
    """Nothing here scans all that waits, so a hostile capture cannot make it quadratic."""

    def __init__(self, deliver: Callable[[RawSample], None]) -> None:
        self._deliver = deliver
        self._samples: dict[_Pair, RawSample] = {}
        self._users: defaultdict[_Definition, dict[_Pair, None]] = defaultdict(dict)
        self._weights: dict[_Pair, int] = {}  # of completions that came first
        self._expiries: list[tuple[int, _Pair]] = []  # a heap of their times
        self._bytes = 0

    def sample(self, sample: RawSample) -> None:
        key = sample.attributes.number(Attribute.PAIR_KEY) if sample.head[_FLAGS] & _OPEN else None
        if key is None:
            self._deliver(sample)
        elif (pair := (sample.head[_EVENT], key)) in self._weights:
            self._complete(sample, self._weights.pop(pair))
        elif pair in self._samples or self._bytes >= _MAX_WAITING:
            self._deliver(sample)
        else:
            self._hold(pair, sample)

    def note(self, kind: int, head: Sequence[int]) -> None:
        match kind:
            case Type.COMPLETION:
                self._take_completion(*head)
            case Type.WATERMARK:
                while self._expiries and self._expiries[0][0] < head[0]:
                    self._weights.pop(heapq.heappop(self._expiries)[1], None)
                    self._bytes -= COMPLETION.size
            case Type.RETIREMENT:
                for pair in list(self._users.get((head[0], head[1]), ())):
                    self._deliver(self._let_go(pair))
            case Type.FINISH:
                self.end()

    def end(self) -> bool:
        """Delivers all that waits, with provisional weights. Returns whether there was any."""
        pairs = list(self._samples)
        for pair in pairs:
            self._deliver(self._let_go(pair))
        return bool(pairs)

    def _take_completion(self, event: int, time_ns: int, weight: int, key: int) -> None:
        pair = event, key
        if pair in self._samples:
            self._complete(self._let_go(pair), weight)
        elif pair not in self._weights and self._bytes < _MAX_WAITING:
            self._weights[pair] = weight
            heapq.heappush(self._expiries, (time_ns, pair))
            self._bytes += COMPLETION.size

    def _complete(self, sample: RawSample, weight: int) -> None:
        sample.head[_WEIGHT] = weight
        sample.head[_FLAGS] &= ~_OPEN
        self._deliver(sample)

    def _hold(self, pair: _Pair, sample: RawSample) -> None:
        self._samples[pair] = sample
        self._bytes += sample.size
        for definition in sample.definitions():
            self._users[definition][pair] = None

    def _let_go(self, pair: _Pair) -> RawSample:
        sample = self._samples.pop(pair)
        self._bytes -= sample.size
        for definition in sample.definitions():
            self._users[definition].pop(pair, None)
            if not self._users[definition]:
                del self._users[definition]
        return sample
