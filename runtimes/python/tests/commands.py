"""The versions of Python that the tests sample."""

import os
from pathlib import Path

from managed import is_before, one_of, program, versions

SCRIPTS = Path(__file__).parent
PYTHONS = versions("python")
OLD = [runtime for runtime in PYTHONS if is_before(runtime, 3, 11)]
# For the lesser tests.
FEWER = one_of([r for r in PYTHONS if r not in OLD or os.environ.get("ALL_RUNTIMES")])


def python(runtime):
    return f"{program(runtime, 'python3')} -B"
