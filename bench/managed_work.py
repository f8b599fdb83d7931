"""The real work of all runtimes, from each one's tests/work.py: see docs/adding-a-runtime.md."""

import importlib
import sys

from workloads import ROOT

sys.path += [str(ROOT), str(ROOT / "tests/e2e")]
MODULES = [
    importlib.import_module(f"runtimes.{path.parents[1].name}.tests.work")
    for path in sorted(ROOT.glob("runtimes/*/tests/work.py"))
]
MANAGED = {name: work for module in MODULES for name, work in module.WORK.items()}
LOADS = {name: load for module in MODULES for name, load in getattr(module, "LOADS", {}).items()}
COMPARISONS = {name: compare for module in MODULES for name, compare in module.COMPARISONS.items()}
