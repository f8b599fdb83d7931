"""Debian's RuboCop, and rbspy beside it."""

import json
import re
from collections import Counter
from pathlib import Path

from beside import compare, leaves, record, sh
from workloads import ROOT, STACKRING

# It goes over the same files again and again, as a server does over its code.
RUBOCOP = (
    "-r rubocop -e '12.times { RuboCop::CLI.new.run(ARGV.dup) }' -- "
    "--cache false --force-default-config /usr/lib/ruby/*/net"
)
WORK = {
    "rubocop": f"/usr/bin/ruby {RUBOCOP}",
    "rubocop-yjit": f"/usr/bin/ruby --yjit {RUBOCOP}",
}


def beside_rbspy(name: str) -> None:
    """Both watch one run. In this build of Ruby, rbspy knows no classes and no C functions."""
    spy = f"{ROOT}/build/runtimes/rbspy/bin/rbspy record --silent --nonblocking --rate 499"
    sh(f"{record('managed')} {spy} --format collapsed --file theirs --raw-file raw -- {WORK[name]}")
    stacks = re.sub(r";[^;\n]*\[c function\] - \(unknown\)", "", Path("theirs").read_text())
    theirs = leaves(re.sub(r" - (?:[^;\n]*/)?([^;/:\n]*):\d+", r" \1", stacks))
    ours: Counter[str] = Counter()
    for line in sh(f"{STACKRING} report capture --format jsonl").splitlines():
        for leaf in [f for f in json.loads(line)["frames"] if f["kind"] == "ruby" and f["file"]][
            :1
        ]:
            method = re.sub(r"(^| in )[A-Z][\w:]*[#.]", r"\1", leaf["function"])
            ours[f"{method} {Path(leaf['file']).name}"] += 1
    compare(ours, theirs, "rbspy")


COMPARISONS = {"rubocop": beside_rbspy}
