"""The examples, run as a user would."""

import re
import sys

import pandas as pd
import pytest
import stackring
from support import BINDING, DEEP_STACK, PROGRAMS, output_of


def example(name, *arguments):
    return output_of(sys.executable, BINDING / "examples" / name, *map(str, arguments)).decode()


def test_hottest(privilege):
    assert example("hottest.py", PROGRAMS / "deep", 3, 0.15).splitlines()[0].endswith(DEEP_STACK)


@pytest.mark.parametrize("source", ["--pid", "--socket"])
def test_table_of_a_live_process(source, server, deep, tmp_path):
    with stackring.Client(server.socket) as client:
        client.add_target(pid=deep.pid)
    value = deep.pid if source == "--pid" else server.socket
    printed = example("table.py", source, value, "--duration", 1, "--output", tmp_path / "csv")
    table = pd.read_csv(tmp_path / "csv")
    assert printed.startswith(f"{len(table)} samples")
    assert re.search(r"^function *\nleaf ", printed, re.M)
    assert set(table["pid"]) == {deep.pid} and table["stack"].mode()[0].endswith(DEEP_STACK)


def test_table_of_a_capture(capture):
    shares = re.search(r"^outer +\S+ +(\S+)$", example("table.py", "--capture", capture), re.M)
    assert float(shares[1]) > 50


def test_the_readme(privilege, deep, capture):
    readme = (BINDING / "README.md").read_text()
    sampling, loading = re.findall(r"```python\n(.*?)```", readme, re.S)
    printed = output_of(sys.executable, "-c", sampling, str(deep.pid)).decode()
    assert re.search(r"^deep complete\n +leaf .*deep\.c \d+$", printed, re.M)
    *setup, last = loading.replace("stackring.capture", str(capture)).splitlines()
    names = {"pandas": pd, "stackring": stackring}
    exec("\n".join(setup), names)
    assert eval(last, names).index[0] in ("inner", "outer")
