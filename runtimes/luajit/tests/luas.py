"""What the tests of LuaJIT share."""

from pathlib import Path

from managed import managed, program, versions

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
