"""A process cannot have the sampler open, wait for or give away what is not its own."""

import ctypes
import json
import os
import re
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from machines import ROOT, STOP, Host
from synth import Capture, frame

LIBC = ctypes.CDLL(None)
IN_OPEN = 0x20
CC = f"cc -O2 -g -static {ROOT}/tests/programs/inlined.c -o app"
# Each leaves `app`, and a file that it refers to and that alone has the name `middle`.
REFERENCES = {
    "debug link": (
        f"{CC}; objcopy --only-keep-debug app part; strip app\n"
        "objcopy --add-gnu-debuglink=part app",
        "part",
    ),
    "dwz": (f"{CC}; cp app twin; dwz -m part -M $PWD/part app twin; rm twin", "part"),
    "split": (f"{CC} -gsplit-dwarf", "app-inlined.dwo"),
}
SECRETS = {
    "a link to a private file": "mv {0} secret; chmod 600 secret; ln -s $PWD/secret {0}",
    "a link into a private folder": "mkdir -m 700 in; mv {0} in/secret; ln -s in/secret {0}",
    "a file that only a group may read": "chmod 640 {0}; ln {0} secret",
}


@pytest.fixture
def public(host):
    """A machine whose folder any user can reach."""
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o755)
    yield Host(folder)
    shutil.rmtree(folder)


@contextmanager
def never_opened(path):
    """A handle from O_PATH does not count: it reads nothing, and no driver hears of it."""
    watcher = LIBC.inotify_init1(os.O_NONBLOCK)
    assert LIBC.inotify_add_watch(watcher, bytes(path), IN_OPEN) > 0
    yield
    with pytest.raises(BlockingIOError):
        os.read(watcher, 4096)
    os.close(watcher)


def knows_middle(machine, command):
    machine.sh(f"stackring record -o out --keep-lines -- {command}")
    assert len(machine.stream().samples) > 50
    return '"middle"' in machine.sh("stackring report out --format jsonl").stdout


@pytest.mark.parametrize("reference", REFERENCES)
@pytest.mark.parametrize("secret", SECRETS)
def test_a_debug_file_is_read_only_if_the_process_could_read_it(public, reference, secret):
    build, part = REFERENCES[reference]
    public.sh(build)
    assert knows_middle(public, "confine user - ./app")
    public.sh(SECRETS[secret].format(part))
    with never_opened(next(public.folder.glob("**/secret"))):
        assert not knows_middle(public, "confine user - ./app")
    assert knows_middle(public, "./app"), "root's own process may"


@pytest.mark.parametrize("reference", REFERENCES)
def test_a_container_s_root_cannot_point_at_the_host_s_files(public, reference):
    build, part = REFERENCES[reference]
    public.sh(f"{build}; mkdir -p root/$PWD; mv app root/$PWD")
    with never_opened(public.folder / part):
        public.record("--keep-lines -- unshare -mpf --root=root $PWD/app")
    assert len(public.stream().samples) > 50 and b"middle" not in public.fetch("out")


PLANTS = {
    "fifo": "mkfifo {0}",
    "device": "mknod {0} c 1 5",
    "link to a device": "mknod zero c 1 5; ln -s $PWD/zero {0}",
    "link to a private file": "install -m 600 kept secret; ln -s $PWD/secret {0}",
}


@pytest.mark.parametrize("plant", PLANTS)
@pytest.mark.parametrize("place", ["app", "part"])
def test_what_takes_the_place_of_a_file_is_not_opened(public, plant, place):
    """The sampler sleeps until the process has gone, and so has only the path to go by."""
    public.sh(f"""{REFERENCES["debug link"][0]}; cp {place} kept; mkdir new; cd new; cp ../kept .
        {PLANTS[plant].format(place)}""")
    swap = f"{STOP}; confine user - ./app; mv new/{place} .; kill -CONT $PPID"
    with never_opened((public.folder / "new" / place).resolve()):
        assert not knows_middle(public, f"sh -c '{swap}'")


@pytest.mark.parametrize("plant", PLANTS)
def test_what_takes_the_place_of_a_perf_map_is_not_opened(public, plant):
    public.sh(f"""mkdir -p root/tmp; echo 0 7fffffffffff secret >kept
        cc -O2 -static -D_GNU_SOURCE {ROOT}/tests/programs/generated.c -o root/app
        {PLANTS[plant].format("root/tmp/perf-1.map")}; mkdir -p root/$PWD
        [ ! -e secret ] || ln secret root/$PWD""")
    with never_opened((public.folder / "root/tmp/perf-1.map").resolve()):
        found = public.record("-- unshare -mpf --root=root --setuid 65534 /app 0.2 private")
    assert sum(frame.kind == "jit" for sample in found.samples for frame in sample.user) > 50
    assert b"secret" not in public.fetch("out")


def test_a_program_keeps_its_lines_when_its_user_can_no_longer_read_it(public):
    public.sh(f"{CC}; chmod 711 app; stackring record -o out -- confine user - ./app")
    assert '"middle"' in public.sh("stackring report out --format jsonl").stdout


def test_captures_are_for_their_owner_alone(host):
    host.sh("""umask 0; echo old >older; stackring record -o older -- true
        stackring record -o part --rotate-size 4K -- deep 9 0.3
        stackring symbolize older -o copy""")
    captures = [path for path in host.folder.iterdir() if not path.name.startswith(".")]
    assert len(captures) > 3 and {path.stat().st_mode & 0o777 for path in captures} == {0o600}


CODES = "\x1b[2J\x07\x08\r\x7f\u009b\u202e\udc9b"


def assert_plain(text):
    assert not re.search("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\udc80-\udcff]", text), ascii(text)


@pytest.mark.parametrize("format", ["top", "folded", "jsonl", "perf-script", "flamegraph"])
def test_a_capture_puts_no_control_code_on_a_terminal(shell, format):
    capture = Capture()
    named, unnamed = capture.module(f"/{CODES}", [CODES]), capture.module(f"/a{CODES}", ["f"])
    capture.sample([frame(named, 16), frame(unnamed, 999)], thread=CODES, container=CODES)
    capture.save(shell.folder / "out")
    result = shell.sh(f"stackring report out --format {format}")
    assert_plain(result.stdout + result.stderr)
    assert "[2J" in result.stdout and "[2J" in result.stderr
    assert format != "jsonl" or json.loads(result.stdout)["comm"] == CODES[:-1] + "\\x9b"


def test_a_process_puts_no_control_code_on_a_terminal(host):
    shutil.copy(host.build / "tests/programs/deep", host.folder / f"a{CODES}")
    work = f"{STOP}; ./a?* 3 0.1; rm a?*; kill -CONT $PPID"
    warnings = host.sh(f"stackring record -o out -- sh -c '{work}'").stderr
    assert_plain(warnings)
    assert "[2J" in warnings
