"""Real processes, samplers and servers. Only processes that a test has started are sampled."""

import contextlib
import os
import subprocess
import time

import pytest
import stackring
from support import COMMAND, PROGRAMS, cannot_run

for name in list(os.environ):
    if name == "DEBUGINFOD_URLS" or name.startswith("OTEL_"):
        del os.environ[name]


@pytest.fixture(scope="session")
def tools():
    for path in COMMAND, PROGRAMS / "deep", PROGRAMS / "inlined":
        if not path.exists():
            cannot_run(f"{path} is missing; run scripts/build -DSTACKRING_TESTS=ON")


@pytest.fixture(scope="session")
def privilege(tools):
    try:
        stackring.Sampler().close()
    except PermissionError as error:
        cannot_run(f"sampling needs privilege: {error}")


@pytest.fixture
def start():
    """Starts processes, and ends them with the test."""
    with contextlib.ExitStack() as processes:

        def start(*command, **options):
            process = processes.enter_context(subprocess.Popen(list(map(str, command)), **options))
            processes.callback(process.kill)
            return process

        yield start


@pytest.fixture
def deep(tools, start):
    return start(PROGRAMS / "deep", 3, 60)


@pytest.fixture
def sampler(privilege):
    with stackring.Sampler() as sampler:
        yield sampler


@pytest.fixture
def busy_sampler(sampler, deep):
    sampler.add_target(pid=deep.pid, tag=7)
    sampler.enable_event(frequency=999)
    return sampler


@pytest.fixture
def server(privilege, start, tmp_path_factory):
    """A process, with the path of its `socket`. It has no target."""
    socket = tmp_path_factory.mktemp("server") / "socket"
    process = start(COMMAND, "serve", "--socket", socket, "-F", 999)
    process.socket = socket
    for _ in range(1000):
        with contextlib.suppress(FileNotFoundError, ConnectionRefusedError):
            with stackring.Client(socket) as client:
                client.flush()
            return process
        time.sleep(0.01)
    pytest.fail("the server did not start")


@pytest.fixture(scope="session")
def capture(privilege, tmp_path_factory):
    """The command's own recording of `inlined`."""
    path = tmp_path_factory.mktemp("capture") / "inlined.capture"
    subprocess.run([COMMAND, "record", "-o", path, "--", PROGRAMS / "inlined", "0.5"], check=True)
    return path


@pytest.fixture(params=["compiled", "pure"])
def either(request, monkeypatch):
    """Runs a test with each reader of captures."""
    monkeypatch.setattr("stackring._open.COMPILED", request.param == "compiled")
