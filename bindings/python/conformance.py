"""The package's entry in the conformance suite, whose README.md has the contract.

Usage: conformance.py [--pure] capture|ring|socket PATH
"""

import argparse
import json
import sys
from typing import Any

if "--pure" in sys.argv:
    # Importing it now fails, as it does where it was never built.
    sys.modules["stackring._native"] = None  # type: ignore[assignment]

import stackring

RING_SIZE = 1 << 16
ERRORS: dict[type[OSError], str] = {
    stackring.DamagedError: "damaged",
    stackring.CutShortError: "cut_short",
    stackring.VersionError: "version",
}
SAMPLE_FIELDS = """time_ns event unit weight end flags pid tid cpu comm cgroup container_id tag
    address cookie trace_id span_id labels""".split()
FRAME_FIELDS = "kind module offset exact guessed function file line inlined".split()


def members(value: object, names: list[str]) -> dict[str, Any]:
    return {name: getattr(value, name) for name in names}


def describe_frame(frame: stackring.Frame) -> dict[str, Any]:
    return members(frame, FRAME_FIELDS + ([] if frame.function else ["function_address"]))


def describe(sample: stackring.Sample) -> dict[str, Any]:
    return {
        **members(sample, SAMPLE_FIELDS),
        "program": sample.process and sample.process.program,
        "frames": [describe_frame(frame) for frame in sample.frames],
    }


def open_reader(carrier: str, path: str) -> stackring.Reader:
    if carrier == "capture":
        return stackring.open(path)
    if carrier == "ring":
        with open(path, "r+b") as file:
            return stackring.open_ring(file.fileno(), RING_SIZE)
    reader = stackring.attach(path)
    print("attached", file=sys.stderr, flush=True)
    return reader


def read_all(reader: stackring.Reader, timeout: float | None, result: dict[str, Any]) -> None:
    try:
        while records := reader.read(timeout):
            for record in records:
                match record:
                    case stackring.Sample():
                        result["samples"].append(describe(record))
                    case stackring.StreamWarning():
                        result["warnings"].append(record.message)
                    case stackring.Watermark():
                        result["watermarks"].append(record.time_ns)
                    case stackring.Release():
                        result["releases"].append(record.pair_key)
    finally:
        result["host"] = reader.header and reader.header.host
        result.update(members(reader.totals, ["taken", "lost"]), finished=reader.finished)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--pure", action="store_true", help="do without the compiled part")
    parser.add_argument("carrier", choices=["capture", "ring", "socket"])
    parser.add_argument("path")
    options = parser.parse_args()
    if not (options.pure or stackring.COMPILED):
        parser.error("the compiled part is missing")

    result: dict[str, Any] = {"taken": 0, "lost": 0, "finished": False, "error": None}
    result.update(samples=[], warnings=[], watermarks=[], releases=[])
    try:
        with open_reader(options.carrier, options.path) as reader:
            read_all(reader, 0 if options.carrier == "ring" else None, result)
    except OSError as error:
        result.update(error=ERRORS.get(type(error), "other"), message=error.strerror)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
