import os
import shutil
import signal

import pytest
from machines import Host

for variable in [name for name in os.environ if name.startswith(("OTEL_", "DEBUGINFOD_"))]:
    del os.environ[variable]


def cannot_run(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(autouse=True)
def time_limit():
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail("the test has hung"))
    signal.alarm(300)
    yield
    signal.alarm(0)


@pytest.fixture
def need():
    def check(*tools):
        for tool in tools:
            if not shutil.which(tool):
                cannot_run(f"{tool} is not installed; run scripts/test")

    return check


@pytest.fixture
def shell(tmp_path):
    """This machine, for what needs no privilege."""
    return Host(tmp_path)


@pytest.fixture
def host(shell):
    """This machine, for sampling."""
    if os.geteuid() != 0:
        cannot_run("sampling needs root")
    return shell


@pytest.fixture
def machine(host):
    """Any machine: this one, or a guest."""
    return host
