"""Reads an OTLP request of profiles, and asserts the rules of profiles.proto as it goes."""

import struct
from collections import defaultdict, namedtuple

from protobuf_fields import fields

Frame = namedtuple("Frame", "type mapping address functions unnamed")
Function = namedtuple("Function", "name file start_line")
Sample = namedtuple("Sample", "resource event attributes link frames values timestamps")
MAPPINGS, LOCATIONS, FUNCTIONS, LINKS, STRINGS, ATTRIBUTES, STACKS = range(1, 8)
UNNAMED = "stackring.unnamed_function"


class Message:
    def __init__(self, data):
        self.all = defaultdict(list)
        for number, value in fields(data):
            self.all[number].append(value)

    def __getitem__(self, number):
        return self.all[number][-1] if self.all[number] else 0

    def messages(self, number):
        return [Message(data) for data in self.all[number]]

    def message(self, number):
        return Message(b"".join(self.all[number]))

    def packed(self, number):
        numbers, value, shift = [], 0, 0
        for byte in b"".join(self.all[number]):
            value, shift = value | (byte & 127) << shift, shift + 7
            if byte < 128:
                numbers, value, shift = [*numbers, value], 0, 0
        return numbers


def value_of(data):
    ((kind, value),) = fields(data)
    if kind == 3:
        return value - (value >> 63 << 64)
    return {1: bytes.decode, 2: bool, 4: lambda bits: struct.unpack("d", bits)[0]}[kind](value)


def unique(pairs):
    assert len(dict(pairs)) == len(pairs), f"a key comes twice in {pairs}"
    return dict(pairs)


class Request:
    def __init__(self, data):
        whole = Message(data)
        self.tables = whole.message(2).all
        self.used = defaultdict(lambda: {0})
        self.resources, self.samples, self.locations = [], [], {}
        for part in whole.messages(1):
            pairs = part.message(1).messages(1)
            self.resources.append(unique([(p[1].decode(), value_of(p[2])) for p in pairs]))
            for scope in part.messages(2):
                assert scope.message(1)[1] == b"stackring"
                for profile in scope.messages(2):
                    self.add_profile(profile)
        for table in range(1, 8):
            elements = self.tables[table]
            assert not any(value.strip(b"\0") for _, value in fields(elements[0]))
            assert len(set(elements)) == len(elements), f"table {table} has duplicates"
            assert len(self.used[table]) == len(elements), f"table {table} has orphans"

    def element(self, table, index):
        self.used[table].add(index)
        data = self.tables[table][index]
        return data.decode() if table == STRINGS else Message(data)

    def attributes(self, indices):
        found = [self.element(ATTRIBUTES, index) for index in indices]
        return unique([(self.element(STRINGS, one[1]), value_of(one[2])) for one in found])

    def add_profile(self, profile):
        event, _ = (self.element(STRINGS, profile.message(1)[number]) for number in (1, 2))
        start = int.from_bytes(profile[3], "little")
        self.attributes(profile.packed(11))
        assert len(profile[7]) == 16 and profile.all[2]
        for sample in profile.messages(2):
            times = [time for (time,) in struct.iter_unpack("Q", b"".join(sample.all[5]))]
            assert all(start <= time < start + profile[4] for time in times)
            assert len(times) in (0, len(sample.packed(4))) and sample.packed(4)
            link = self.element(LINKS, sample[3])
            frames = [self.frame(index) for index in self.element(STACKS, sample[1]).packed(1)]
            ids = (link[1].hex(), link[2].hex()) if sample[3] else None
            attributes = self.attributes(sample.packed(2))
            own = attributes, ids, frames, sample.packed(4), times
            self.samples.append(Sample(self.resources[-1], event, *own))

    def frame(self, index):
        if index not in self.locations:
            location = self.element(LOCATIONS, index)
            mapping = self.element(MAPPINGS, location[1])
            if location[1]:
                assert any("build_id" in key for key in self.attributes(mapping.packed(5)))
                assert mapping[1] <= location[2] <= mapping[2]
            functions = [self.function(line[1]) for line in location.messages(3)]
            attributes = self.attributes(location.packed(4))
            kind, unnamed = attributes["profile.frame.type"], attributes.get(UNNAMED)
            path = self.element(STRINGS, mapping[4])
            self.locations[index] = Frame(kind, path, location[2], functions, unnamed)
        return self.locations[index]

    def function(self, index):
        function = self.element(FUNCTIONS, index)
        name, _, file = (self.element(STRINGS, function[number]) for number in (1, 2, 3))
        return Function(name, file, function[4])

    @property
    def count(self):
        return sum(len(sample.timestamps) for sample in self.samples)

    def under(self, name):
        """The samples that have this function anywhere in their stack. There must be some."""
        found = [s for s in self.samples if any(name in names_in(f) for f in s.frames)]
        assert found, f"no sample under {name}"
        return found


def names_in(frame):
    return [function.name for function in frame.functions]
