"""Writes the files that follow from the C headers. With --check, only says which are stale."""

import argparse
import sys

import for_go
import for_manual
import for_python
import for_rust
import headers


def main() -> None:
    parser = argparse.ArgumentParser("scripts/generate", description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing")
    options, interface, stale = parser.parse_args(), headers.read(), []
    for files in for_go.files, for_manual.files, for_python.files, for_rust.files:
        for name, text in files(interface).items():
            path = headers.ROOT / name
            if path.exists() and path.read_text() == text:
                continue
            if options.check:
                stale.append(name)
            else:
                path.write_text(text)
    if stale:
        sys.exit(f"the headers have changed under {', '.join(stale)}; run scripts/generate")


if __name__ == "__main__":
    main()
