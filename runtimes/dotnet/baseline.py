#!/usr/bin/python3
"""Prints the fields that descriptor.c needs, from the descriptors of some versions of CoreCLR.

Usage: runtimes/dotnet/baseline.py LIBCORECLR... >runtimes/dotnet/baseline.h

Each field comes from the first file that describes it, so give that of .NET 9 before that of 10.
"""

import json
import re
import sys
import textwrap
from pathlib import Path
from typing import Any


def descriptor(path: str) -> Any:
    found = re.search(rb'\{"version":0,"baseline"[^\0]*', Path(path).read_bytes())
    return json.loads(found[0]) if found else sys.exit(f"{path} has no contract descriptor")


def main() -> None:
    descriptors = [descriptor(path) for path in sys.argv[1:]] or sys.exit(__doc__)
    source = Path(__file__).with_name("descriptor.c").read_text()
    wanted: dict[str, dict[str, object]] = {}
    for owner, name in re.findall(r'FIELD\(\w+, "(\w*)", "(.+)"\)', source):
        tables = [d["types"].get(owner, {}) if owner else d["globals"] for d in descriptors]
        wanted.setdefault(owner, {})[name] = next(table[name] for table in tables if name in table)
    text = json.dumps({"globals": wanted.pop(""), "types": wanted})
    print("/* Made by baseline.py. */\n#pragma once\n\n/* clang-format off */")
    print("static const char dotnet_baseline[] =")
    print("\n".join(f"    {json.dumps(line)}" for line in textwrap.wrap(text, 80)) + ";")


main()
