"""What the tests of LuaJIT share."""

from pathlib import Path

from interpreters import outline
from managed import managed, managed_names, program, versions

LUAS = versions("luajit")
HERE = Path(__file__).parent
MODES = ["-jon", "-joff"]
SPIN = """local function spin(seconds)
        local stop, text = os.clock() + seconds, ("a"):rep(99999)
        while os.clock() < stop do text:find("[bc]") end
    end
    """


def lua(runtime):
    return program(runtime, "luajit")


def warm(stream):
    """Until the unwind tables are there, the kernel cannot reach the Lua frames under C code."""
    first = min(sample.time for sample in stream.samples if managed(sample) and not sample.late)
    return [sample for sample in stream.samples if sample.time > first + 50e6]


def outlines_in_find(samples):
    """
    The outlines and ends of the samples in SPIN's find(). Its C code is a dash, which the few
    samples in the VM's own instructions for calling it lack. In those, the VM was interrupted.
    """
    found = set()
    for sample in (s for s in samples if "find" in managed_names(s)):
        innermost_native = [frame for frame in sample.user if frame.kind == "native"][:1]
        is_in_vm = sample.user[0].function == "find" and any(f.exact for f in innermost_native)
        found.add((outline(sample) + " -" * is_in_vm, sample.end))
    return found
