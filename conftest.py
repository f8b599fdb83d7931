import os
import shutil
import signal

import pytest
from cgroups import own_cgroup
from guest import REFUSED, VM, Guest
from machines import Host

pytest.register_assert_rewrite("interpreters")

for variable in [name for name in os.environ if name.startswith(("OTEL_", "DEBUGINFOD_"))]:
    del os.environ[variable]

# Under nohup, or in a script's background, the tests' programs would inherit these signals ignored.
# A handler does not survive exec, so one that does nothing leaves the programs with the default.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


def pytest_addoption(parser):
    parser.addoption("--guest", help="run in this guest, not here; see scripts/vmtest")


def is_short_in(guest, item):
    """A plain mark is for every guest but those with PREEMPT_RT, which would repeat another."""
    mark = item.get_closest_marker("short")
    return mark and (guest in mark.args if mark.args else not guest.endswith("-rt"))


# In these files, a test that samples nothing also waits for nothing, so it may be starved of CPU.
UNHURRIED = """answers code diff failures firefox hostile limits lines linking names page
    reports spec stepping stripped table""".split()


def pytest_itemcollected(item):
    samples = {"host", "machine", "guest"} & set(item.fixturenames)
    if not samples and item.path.stem.removeprefix("test_") in UNHURRIED:
        item.add_marker("offline")


def pytest_collection_modifyitems(config, items):
    """A guest runs the tests that take any machine, and those that only a guest may run."""
    guest = config.getoption("--guest", None)
    if guest in REFUSED:
        items[:] = [item for item in items if "refused_guest" in item.fixturenames]
    elif guest:
        wanted = {"machine", "guest", *["arm64_root"] * guest.endswith("arm64")}
        items[:] = [item for item in items if wanted & set(item.fixturenames)]
        items[:] = [item for item in items if "refused_guest" not in item.fixturenames]
        if config.option.markexpr == "short":
            items[:] = [item for item in items if is_short_in(guest, item)]
    else:
        items[:] = [item for item in items if not {"guest", "arm64_root"} & set(item.fixturenames)]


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
def cgroup(host):
    with own_cgroup() as folder:
        yield folder


@pytest.fixture(scope="session")
def virtual_machine(request, tmp_path_factory):
    booted = Guest(request.config.getoption("--guest", None), tmp_path_factory.mktemp("guest"))
    yield booted
    booted.stop()


@pytest.fixture
def guest(virtual_machine):
    """A guest, for what would disturb a real machine. After stop(), it is booted anew."""
    virtual_machine.begin_test()
    yield virtual_machine
    virtual_machine.end_test()


@pytest.fixture
def refused_guest(guest):
    """A guest whose kernel sampling would crash. It runs no other test."""
    return guest


@pytest.fixture
def arm64_root():
    """The libraries that come with the arm64 guest."""
    return VM / "root-arm64"


@pytest.fixture
def machine(request):
    """Any machine: this one, or a guest."""
    return request.getfixturevalue("guest" if request.config.getoption("--guest", None) else "host")
