"""mypy, as plain Python, and py-spy beside it."""

import json
import re
from collections import Counter
from pathlib import Path

from beside import compare, leaves, record, sh
from workloads import ROOT, STACKRING

WORK = {
    "mypy": f"{ROOT}/build/mypy/bin/python -m mypy --cache-dir=/dev/null --strict "
    f"{ROOT}/bindings/python/src/stackring",
}


def beside_py_spy(name: str) -> None:
    """
    Both watch one run. At a higher rate py-spy falls behind, and catches up in bursts. It knows no
    qualified names.
    """
    spy = f"{ROOT}/build/runtimes/py-spy/bin/py-spy record -f raw -o spied"
    sh(f"{record('managed')} {spy} -r 199 -- {WORK[name]}")
    theirs = re.sub(r" \((?:[^;\n]*/)?([^;/:\n]*)[^;\n]*\)", r" \1", Path("spied").read_text())
    samples = map(json.loads, sh(f"{STACKRING} report capture --format jsonl").splitlines())
    ours = Counter(
        f"{leaf['function'].split('.')[-1]} {Path(leaf['file']).name}"
        for leaf in (sample["frames"][0] for sample in samples if sample["frames"])
        if leaf["kind"] == "python"
    )
    compare(ours, leaves(theirs), "py-spy")


COMPARISONS = {"mypy": beside_py_spy}
