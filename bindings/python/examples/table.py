"""Collects samples into a pandas table, and shows where the time went.

table.py --pid 1234 --duration 5 --output samples.csv
table.py --socket /run/stackring.sock --duration 60
table.py --capture stackring.capture
"""

import argparse
import contextlib
import sys

import pandas as pd
import stackring


def collect(options: argparse.Namespace) -> tuple[pd.DataFrame, stackring.Reader]:
    """A row for each sample, and the closed reader, which knows what is missing."""
    with contextlib.ExitStack() as resources:
        if options.capture:
            reader = resources.enter_context(stackring.open(options.capture, partial=True))
        elif options.socket:
            reader = resources.enter_context(stackring.attach(options.socket))
        else:
            sampler = resources.enter_context(stackring.Sampler())
            sampler.add_target(pid=options.pid)
            sampler.enable_event(options.event, frequency=options.frequency)
            reader = sampler.reader
        columns = reader.columns(duration=None if options.capture else options.duration)
    table = pd.DataFrame(columns)
    table.insert(0, "time", pd.to_datetime(table.pop("wall_ns"), unit="ns", utc=True))
    return table, reader


def by_function(table: pd.DataFrame) -> pd.DataFrame:
    """Each function's percentage of the weight: as the leaf, and anywhere on the stack."""
    stacks = table.groupby("stack")["weight"].sum().reset_index()
    stacks["weight"] = stacks["weight"] / stacks["weight"].sum() * 100
    stacks["function"] = stacks["stack"].str.split(";")
    own = stacks.groupby(stacks["function"].str[-1])["weight"].sum()
    # A recursive function counts once for each stack.
    calls = stacks.explode("function").drop_duplicates(["stack", "function"])
    total = calls.groupby("function")["weight"].sum()
    shares = pd.DataFrame({"self %": own, "total %": total}).fillna(0)
    return shares.sort_values(["self %", "total %"], ascending=False)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--pid", type=int, help="sample this process; needs privilege")
    source.add_argument("--socket", help="attach to 'stackring serve'")
    source.add_argument("--capture", help="read this file")
    parser.add_argument("--duration", type=float, default=5, help="seconds, if live (5)")
    parser.add_argument("--event", default="cpu", help="with --pid (cpu)")
    parser.add_argument("--frequency", type=int, default=999, help="with --pid (999)")
    parser.add_argument("--output", help="also write each sample to this CSV file")
    options = parser.parse_args()

    try:
        table, reader = collect(options)
    except (OSError, stackring.UnavailableError) as error:
        sys.exit(f"table.py: {error}")
    if options.output:
        table.drop(columns="frames").to_csv(options.output, index=False)

    truncated = (table["end"] != "complete").sum()
    print(f"{len(table)} samples, {truncated} truncated, {reader.totals.lost} lost")
    for (event, unit), rows in table.groupby(["event", "unit"]):
        print(f"\n{event}: {rows['weight'].sum():,} {unit}")
        print(by_function(rows).head(20).to_string(float_format="{:.1f}".format))
    for shortfall in reader.shortfalls:
        if shortfall.unnamed:
            print(f"table.py: {shortfall.message}", file=sys.stderr)
    if reader.error:
        sys.exit(f"table.py: {reader.error.strerror}")


if __name__ == "__main__":
    main()
