"""The versions of Python that the tests sample."""

from pathlib import Path

from managed import is_before, program, versions

SCRIPTS = Path(__file__).parent
PYTHONS = versions("python")
OLD = [runtime for runtime in PYTHONS if is_before(runtime, 3, 11)]


def python(runtime):
    return f"{program(runtime, 'python3')} -B"
