"""Synthetic captures with what a timeline needs: threads, times, waits, events and source files."""

import json
import random
import struct
from collections import Counter
from typing import NamedTuple

import stream
from synth import Capture, attribute, frame, record

MS, SECOND = 10**6, 10**9
ORIGIN = 50 * SECOND
WALL = 1_700_000_000 * SECOND
COUNT, NANOSECONDS, BYTES = 1, 2, 3
HOST, BUILD_ID, SEGMENTS = 4, 8, 12
HELD, PREEMPTED = 16, 32
EVENTS = {
    "cpu": (NANOSECONDS, MS),
    "offcpu": (NANOSECONDS, 1),
    "wall": (NANOSECONDS, MS),
    "alloc": (BYTES, 512 << 10),
    "tracepoint:a:b": (COUNT, 1),
}


class Thread(NamedTuple):
    pid: int = 10
    tid: int = 10
    name: str = "main"
    process: str = "server"


MAIN = Thread()


class Scene(Capture):
    """Times count nanoseconds from the header. A stack is a list of frames from the root."""

    def __init__(self, host="build-7"):
        super().__init__()
        fields = 1, 62, ORIGIN, WALL, 1, 2048
        self.parts[1:] = [record(stream.HEADER, "HHQQII", *fields, tail=attribute(HOST, host))]
        self.files, self.functions, self.strings, self.events = {}, {}, 0, {}

    def file(self, path, kind=1, tail=b""):
        if path not in self.files:
            self.files[path] = len(self.files) + 1
            tail += attribute(stream.PATH, path)
            self.parts.append(
                record(stream.MODULE, "HBBQQ", self.files[path], kind, 0, 0, 0, tail=tail)
            )
        return self.files[path]

    def string(self, module, text):
        self.strings += 1
        tail = attribute(stream.NAME, text)
        self.parts.append(record(stream.STRING, "H2xI4x", module, self.strings, tail=tail))
        return self.strings

    def code(self, module, kind, name, lines):
        """`lines` has a function, file and line for each inlined call, and last for the frame."""
        key = module, name, *lines
        if key not in self.functions:
            address = 16 * (len(self.functions) + 1)
            self.functions[key] = frame(module, address, kind)
            tail = attribute(stream.NAME, name)
            self.parts.append(record(stream.SYMBOL, "H2xQQQ", module, address, 16, 0, tail=tail))
            packed = b"".join(
                struct.pack("<III4x", self.string(module, function), self.string(module, file), n)
                for function, file, n in lines
            )
            if packed:
                tail = attribute(stream.LINES, packed)
                self.parts.append(record(stream.SOURCE, "H2xQ", module, address, tail=tail))
        return self.functions[key]

    def native(self, name, *lines, binary="/srv/server"):
        return self.code(self.file(binary), 2, name, lines)

    def kernel(self, name):
        return self.code(self.file("[kernel.kallsyms]", kind=3), 1, name, ())

    def managed(self, name, file, line=1, language="python"):
        module = self.file(f"[{language}]", 6, attribute(stream.LANGUAGE, language))
        return self.code(module, 8, name, [(name, file, line)])

    def add(self, stack, time, thread=MAIN, event="cpu", weight=MS, since=None, **more):
        """`more` may have its `end`, its `flags`, its `target` and a `tail` of attributes."""
        if event not in self.events:
            self.events[event] = len(self.events) + 1
            fields = self.events[event], *EVENTS[event]
            self.parts.append(record(stream.EVENT, "HHQ", *fields, tail=attribute(1, event)))
        if thread.pid not in self.processes:
            self.processes[thread.pid] = len(self.processes) + 1
            fields = thread.pid, self.processes[thread.pid], 0, thread.pid, 0, 0, 0
            tail = attribute(stream.NAME, thread.process)
            self.parts.append(record(stream.PROCESS, "IQQIIH2xI", *fields, tail=tail))
        tail = struct.pack(f"<{len(stack)}Q", *reversed(stack)) + attribute(1, thread.name)
        if since is not None:
            tail += attribute(stream.SINCE, struct.pack("<Q", ORIGIN + since))
        end, tail = more.get("end", 0), tail + more.get("tail", b"")
        fields = self.events[event], end, more.get("flags", 0) | (end != 0), ORIGIN + time, weight
        owner = self.processes[thread.pid], thread.tid, 0, more.get("target", 0), 0, len(stack)
        self.parts.append(record(stream.SAMPLE, "HBBQQQIIIHH", *fields, *owner, tail=tail))
        self.samples += 1

    def allocate(self, stack, time, size, key, freed=None):
        tail = attribute(stream.PAIR_KEY, struct.pack("<Q", key))
        self.add(stack, time, event="alloc", weight=size, flags=HELD, tail=tail)
        if freed:
            fields = self.events["alloc"], ORIGIN + freed, key
            self.parts.append(record(stream.RELEASE, "H2xQQ", *fields))

    def warn(self, message):
        tail = attribute(stream.MESSAGE, message)
        self.parts.append(record(stream.WARNING, "HHQ", 6, 0, 0, tail=tail))

    def end(self, path, duration, lost=0):
        self.parts.append(record(stream.WATERMARK, "4xQQ", ORIGIN + duration, WALL + duration))
        return self.save(path, lost)


THREADS = [MAIN, Thread(10, 11, "worker"), Thread(10, 12, "worker"), Thread(20, 20, "cron", "cron")]


def busy_scene(path):
    """Ten seconds of every kind of event, in four threads. Each second has its own function."""
    scene, chance = Scene(), random.Random(1)
    main, read = scene.native("main"), scene.kernel("do_read")
    inlined = scene.native("parse", ("next", "/src/lex.h", 7), ("parse", "/src/parse.c", 30))
    decode = scene.managed("decode", "/usr/lib/python3.11/json/decoder.py", 337)
    scene.parts.append(
        record(stream.TARGET, "IQII", 1, 0, 1, 20, tail=attribute(stream.LABELS, "job\0night"))
    )
    for thread in THREADS:
        time, target = 0, int(thread.pid == 20)
        while (time := time + chance.randrange(MS, 40 * MS)) < 9 * SECOND:
            leaves = chance.choice([[inlined], [decode], [decode, read], []])
            stack = [main, scene.native(f"second_{time // SECOND}"), *leaves]
            more = {"thread": thread, "target": target, "end": int(chance.random() < 0.05)}
            scene.add(stack, time, **more)
            scene.add(stack, time, event="wall", **more)
            if chance.random() < 0.1:
                scene.add(stack, time, event="alloc", weight=chance.randrange(1 << 22), **more)
                scene.add(stack, time, event="tracepoint:a:b", weight=3, **more)
                wait, flags = chance.randrange(900 * MS), chance.choice([0, PREEMPTED])
                scene.add(stack, time, event="offcpu", weight=wait, flags=flags, **more)
                scene.add(stack, time + wait, event="wall", weight=wait, since=time, **more)
                time += wait
    scene.warn("a library could not be read")
    return scene.end(path, 10 * SECOND, lost=5)


def folded_totals(shell, options):
    """By the stack's names from the root: the samples of `cpu`, or the weight of another event."""
    lines = shell.sh(f"stackring report out --format folded {options}").stdout.splitlines()
    return {tuple(line.rsplit(" ", 1)[0].split(";")): int(line.split()[-1]) for line in lines}


def thread_totals(shell, options=""):
    """By tid and event, then by the stack's names from the root, without added frames: weights."""
    totals = {}
    for line in shell.sh(f"stackring report out --format jsonl {options}").stdout.splitlines():
        sample = json.loads(line)
        names = tuple(frame["function"] for frame in reversed(sample["frames"]))
        totals.setdefault((sample["tid"], sample["event"]), Counter())[names] += sample["weight"]
    return totals


def without_added(names):
    return tuple(name for name in names if not name.startswith("["))


def crowd_scene(path, samples, stacks, threads):
    """A minute in which threads of 50 processes share random stacks that are 12 to 30 deep."""
    scene, chance = Scene(), random.Random(1)
    functions = [scene.native(f"function_{i}") for i in range(5000)]
    known = [functions[:12]]
    while len(known) < stacks:
        base = chance.choice(known)
        kept = base[: chance.randrange(max(len(base) - 8, 4), min(len(base), 24) + 1)]
        known.append(
            kept + chance.choices(functions, k=max(chance.randrange(1, 7), 12 - len(kept)))
        )
    crowd = [Thread(100 + i % 50, 100 + i, f"worker-{i}") for i in range(threads)]
    for i in range(samples):
        scene.add(known[i % stacks], i * 60 * SECOND // samples, chance.choice(crowd))
    return scene.end(path, 60 * SECOND)
