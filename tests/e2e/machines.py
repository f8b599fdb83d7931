"""Where the tests run their shell commands: this machine, or a guest (see guest.py)."""

import os
import signal
import subprocess
from pathlib import Path

from calls import Frame, impossibility
from stream import Stream

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("STACKRING_BUILD", ROOT / "build"))
SANITIZED = ROOT / "build/sanitized/tests"
TOOL_FOLDERS = [".", "examples", "tests", "tests/replay", "tests/programs"]  # the last is $PROGRAMS
# Stops the sampler from a shell that it has started. Each thread runs on until it sees the signal.
STOP = "kill -STOP $PPID; while grep -q State:.[RSD] /proc/$PPID/task/*/status; do :; done"


def setting(runtime, name):
    """The words of one array in a runtime's tests/setup.sh."""
    script = f'source runtimes/{runtime}/tests/setup.sh; printf "%s\\n" "${{{name}[@]}}"'
    return subprocess.check_output(["bash", "-c", script], cwd=ROOT, text=True).split()


RUNTIMES = sorted(path.parent.name for path in ROOT.glob("runtimes/*/walk.bpf.c"))
ON_NATIVE_STACK = [kind for runtime in RUNTIMES for kind in setting(runtime, "on_native_stack")]


class Machine:
    """Commands find stackring and the test programs on PATH, and the latter also in $PROGRAMS."""

    def sh(self, script, check=True):
        result = self.execute(script)
        assert not check or result.returncode == 0, (
            f"{script}\n{result.stdout[-2000:]}{result.stderr}"
        )
        return result

    def stream(self, name="out"):
        """Whatever a test is about, none of its stacks may be impossible."""
        stream = Stream(self.fetch(name))
        assert not (found := self.impossible_stacks(stream)), found[:3]
        return stream

    def file_of(self, module):
        """Where this side can read the file that was sampled; None if it has gone or changed."""
        path = Path(module.path or "")
        status = path.stat() if path.is_absolute() and os.path.isfile(path) else None
        is_same = status and (status.st_size, status.st_mtime_ns) == (module.size, module.mtime)
        return module.path if is_same else None

    def impossible_stacks(self, stream):
        files = {}
        for module in stream.modules:
            path = self.file_of(module)
            files[module.path] = path if files.get(module.path, path) == path else None
        found = []
        for stack, sample in {tuple(s.user): s for s in stream.samples}.items():
            # An interpreter's frames stand beside the native ones, not between them.
            frames = [f for f in stack if f.kind in ("native", "jit", *ON_NATIVE_STACK)]
            fault = impossibility(Frame(files.get(f.module), f.address, f.exact) for f in frames)
            found += [(fault, sample)] * bool(fault)
        return found

    def record(self, arguments):
        self.sh(f"stackring record -o out -F {self.frequency} {arguments}")
        return self.stream()

    def spin(self, program, argument=""):
        """Samples in `leaf` from both walkers: the sampler is stopped for the first of them."""
        pause = "kill -STOP $PPID; (sleep 0.1; kill -CONT $PPID) &"
        # A guest takes a second or so to build its first tables.
        command = f"exec {program} {3 if self.is_guest else 0.5} {argument}"
        samples = self.record(f"-- sh -c '{pause} {command}'").where("leaf")
        assert not all(sample.late for sample in samples)
        # A guest can take longer than the pause just to start the program.
        assert self.is_guest or any(sample.late for sample in samples)
        return samples


class Host(Machine):
    is_guest = False
    frequency = 999
    slowness = 1
    turns = 2_500_000  # of BURN(), for about a millisecond
    build = BUILD

    def __init__(self, folder):
        self.folder = folder

    def execute(self, script):
        path = [str(BUILD / folder) for folder in TOOL_FOLDERS] + [os.environ["PATH"]]
        environment = dict(os.environ, PATH=":".join(path), PROGRAMS=BUILD / "tests/programs")
        outputs = [self.folder / name for name in (".stdout", ".stderr")]
        with outputs[0].open("w") as out, outputs[1].open("w") as err:
            shell = subprocess.Popen(
                ["bash", "-ec", script],
                cwd=self.folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        try:
            os.waitid(os.P_PID, shell.pid, os.WEXITED | os.WNOWAIT)
        finally:
            os.killpg(shell.pid, signal.SIGKILL)
        texts = [path.read_text(errors="surrogateescape") for path in outputs]
        return subprocess.CompletedProcess(script, shell.wait(), *texts)

    def fetch(self, name):
        return (self.folder / name).read_bytes()
