"""The packed table agrees with readelf at every address."""

import bisect
import json
import re
import subprocess

import pytest
from machines import BUILD


def parse_readelf(path):
    """Yields (start, end, rule) for every row of every FDE."""
    text = subprocess.run(["readelf", "-wF", "-wN", path], capture_output=True, text=True).stdout
    initial = {}
    for entry in re.sub(r" \(\w+\)", "", text).split("\n\n"):
        title, *lines = entry.strip().split("\n")
        rows = []
        for line in lines[1:]:
            address, cfa, *cells = line.split()
            columns = zip(lines[0].split()[2:], cells, strict=True)
            rule = {reg: cell for reg, cell in columns if cell not in "us" or reg == "ra"}
            rows.append((int(address, 16), cfa, rule))
        if " CIE" in title:
            initial[title[:8]] = rows[0][1:] if rows else None
        elif match := re.search(r"FDE cie=(\w+) pc=(\w+)\.\.(\w+)", title):
            start, end = int(match[2], 16), int(match[3], 16)
            rows = rows or [(start, *initial[match[1]])]
            for (address, *rule), (following, *_) in zip(rows, [*rows[1:], (end,)], strict=True):
                if address < min(following, end):
                    yield address, min(following, end), rule


def parse_ours(path):
    starts, rules = [], []
    output = subprocess.check_output([BUILD / "stackring", "table", "--rows", path], text=True)
    for line in output.splitlines():
        address, cfa, *cells = line.split()
        rule = dict(cell.split("=") for cell in cells if "=" in cell)
        is_gap = cfa in ("none", "padding", "entry", "bottom") or "inferred" in cells
        starts.append(int(address, 16))
        rules.append(None if is_gap else [cfa, rule])
    return starts, rules


def normal(rule, is_arm64):
    """Leaves out what readelf cannot tell from unspecified, and registers that no walk needs."""
    cfa, cells = rule
    if is_arm64 and cells.get("ra", "u") in ("u", "s", "r30"):
        cells = {reg: cell for reg, cell in cells.items() if reg != "ra"}
    kept = {r: c for r, c in cells.items() if (c != "u" or r == "ra") and r[0] not in "vz"}
    return cfa, {reg: cell for reg, cell in kept.items() if not reg.startswith("xmm")}


def compare_with_readelf(path, is_arm64=False):
    starts, rules = parse_ours(path)
    described, count = set(), 0
    for start, end, rule in parse_readelf(path):
        count += 1
        first, last = (bisect.bisect_right(starts, at) - 1 for at in (start, end - 1))
        for index in range(first, last + 1):
            assert index >= 0 and rules[index], hex(start)
            assert normal(rules[index], is_arm64) == normal(rule, is_arm64), hex(start)
        described.add((start, end))
    # And the other way: no rule reaches into a gap.
    covered = sum(starts[i + 1] - starts[i] for i, rule in enumerate(rules) if rule)
    assert covered == sum(end - start for start, end in described)

    stats = json.loads(subprocess.check_output([BUILD / "stackring", "table", "--json", path]))
    assert stats["rows"] == count and stats["merged_rows"] == len(starts)
    assert stats["unsupported_rows"] < count / 1000 and stats["damaged_entries"] == 0
    return stats


@pytest.mark.parametrize(
    "question",
    ["-print-file-name=libc.so.6", "-print-file-name=libstdc++.so.6", "-print-prog-name=cc1plus"],
)
def test_table_agrees_with_readelf(need, question):
    need("readelf", "g++")
    path = subprocess.check_output(["g++", question], text=True).strip()
    stats = compare_with_readelf(path, is_arm64=b"aarch64" in path.encode())
    assert stats["rules"] < stats["rows"] / 20 and stats["bytes"] < 5 * stats["rows"]
