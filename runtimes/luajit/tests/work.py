"""nginx serving Lua, and luacheck; and LuaJIT's own profiler beside them."""

import re
from collections import Counter
from pathlib import Path

from beside import compare, record, sh, stacks_of, under_load
from workloads import ROOT

HERE = Path(__file__).parent
HTTP_PORT = 28475
LUAJIT = ROOT / "build/runtimes/luajit-2.1/bin/luajit"
CHECKER = ROOT / "build/luacheck/usr"
LIBRARIES = "/".join(map(str, CHECKER.glob("lib/*/lua/5.1")))
SEARCH = f"env LUA_PATH=';;{CHECKER}/share/lua/5.1/?.lua;{CHECKER}/share/lua/5.1/?/init.lua'"
SOURCES = f"{CHECKER}/share/lua/5.1/luacheck " * 12
WORK = {
    "openresty": f"{HERE}/nginx.sh 20 127.0.0.1:{HTTP_PORT}",
    "luacheck": f"{SEARCH} LUA_CPATH='{LIBRARIES}/?.so' {LUAJIT} {CHECKER}/bin/luacheck "
    f"--no-config -qqq {SOURCES}",
}
LOADS = {
    "openresty": f"""for _ in $(seq 100); do
        wrk -t 1 -c 16 -d 19 http://127.0.0.1:{HTTP_PORT}/search/20 2>&1 && break; sleep 0.1
    done"""
}
# By function, each millisecond, in raw counts, however few.
PROFILE = "fi1rm0"
PROFILED = {
    "openresty": f"""{WORK["openresty"]} 'local p = require("jit.p")
        p.start("{PROFILE}", "theirs") ngx.timer.at(19, p.stop)'""",
    "luacheck": WORK["luacheck"].replace(
        "/luajit ", f"/luajit -jp={PROFILE},theirs -e 'os.exit = function() end' ", 1
    ),
}


def hottest(name: str, command: str) -> Counter[str]:
    """jit.p gives the time of C code to the next function in Lua."""
    with under_load(LOADS.get(name, ":")):
        sh(f"{record('managed')} {command}")
    stacks = (
        [f for f in frames if f["kind"] == "lua" and f["file"]] for frames in stacks_of("cpu")
    )
    functions = (frames[0]["function"].strip("<>") for frames in stacks if frames)
    return Counter(function for function in functions if function != "main chunk")


def beside_jit_p(name: str) -> None:
    """While it runs, traces get a snapshot wherever they go on to another function."""
    alone, beside = hottest(name, WORK[name]), hottest(name, PROFILED[name])
    rows = re.findall(r"^ *(\d+) +(.+)$", Path("theirs").read_text(), re.M)
    # A main chunk, at line 0, also gets all the time that its host has spent outside Lua.
    theirs = Counter({function: int(count) for count, function in rows if function[-2:] != ":0"})
    compare(beside, theirs, f"jit.p on the same run of {name}")
    compare(alone, theirs, f"jit.p on another run of {name}")


COMPARISONS = {"openresty": beside_jit_p, "luacheck": beside_jit_p}
