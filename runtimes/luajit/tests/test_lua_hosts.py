"""LuaJIT among C code that runs its threads and states, and in nginx."""

import json

import interpreters
import pytest
from luas import HERE, LUAS, MODES, SPIN, lua, outlines_in_find, warm
from managed import (
    managed_names,
    one_of,
    program,
    put,
    share,
)
from oracle import X86_ONLY

HOST = """typedef struct lua_State State;
    State *lua_tothread(State *, int);
    void lua_xmove(State *, State *, int), lua_call(State *, int, int), lua_settop(State *, int);
    int lua_resume(State *, int);
    int call_on(State *state) {
        State *thread = lua_tothread(state, 1);
        lua_xmove(state, thread, 1);
        lua_call(thread, 0, 0);
        return 0;
    }
    int resume(State *state) { lua_resume(lua_tothread(state, 1), 0); return 0; }"""


def spinning_with_host(host, runtime, script, frames="mixed"):
    """The script has call_on(thread, function) and resume(thread), which are C."""
    put(host, "host.c", HOST)
    host.sh("cc -shared -fPIC -o host.so host.c")
    loads = (f'local {f} = package.loadlib("./host.so", "{f}") ' for f in ("call_on", "resume"))
    put(host, "hosted.lua", SPIN + "".join(loads) + script)
    return outlines_in_find(warm(host.record(f"--frames {frames} -- {lua(runtime)} hosted.lua")))


@pytest.mark.parametrize("frames", ["mixed", "managed"])
@pytest.mark.parametrize("runtime", one_of(LUAS))
def test_threads_that_call_back_on_each_other_take_turns(host, runtime, frames):
    script = """local a, b = coroutine.create(print), coroutine.create(print)
        local function b2() spin(0.25) end
        local function a2() call_on(b, function() b2() end) end
        local function b1() call_on(a, function() a2() end) end
        local function a1() call_on(b, function() b1() end) end
        call_on(a, function() a1() end)"""
    turns = enumerate(["a1", "b1", "a2", "b2"])
    expected = "".join(f" call_on - <hosted.lua:{10 - at}> {name}" for at, name in turns)
    expected = f"- [C] - main chunk{expected} spin find -"
    if frames == "managed":
        expected = expected.replace("- ", "").removesuffix(" -")
    assert spinning_with_host(host, runtime, script, frames) == {(expected, "complete")}


@pytest.mark.parametrize("depth, end", [(10, "complete"), (20, "tail_call_limit")])
def test_c_can_nest_only_so_many_coroutines(host, depth, end):
    script = f"""local function nest(depth)
            if depth == 0 then spin(0.25) return end
            resume(coroutine.create(function() nest(depth - 1) end))
        end nest({depth})"""
    assert {found for _, found in spinning_with_host(host, LUAS[0], script)} >= {end}


@X86_ONLY
@pytest.mark.parametrize("mode", MODES)
def test_another_compiler_s_code_stands_on_its_caller(host, mode):
    # push rbp; mov rbp, rsp; mov ecx, 100000; dec ecx; jnz; pop rbp; ret
    script = r"""local ffi = require("ffi")
        ffi.cdef("void *mmap(void *, size_t, int, int, int, long);")
        local page = ffi.C.mmap(nil, 4096, 7, 0x22, -1, 0)
        ffi.copy(page, "\x55\x48\x89\xe5\xb9\xa0\x86\x01\x00\xff\xc9\x75\xfc\x5d\xc3")
        local code, stop = ffi.cast("void (*)(void)", page), os.clock() + 0.4
        local function caller() for _ = 1, 100 do code() end end
        while os.clock() < stop do caller() end"""
    put(host, "foreign.lua", script)
    samples = warm(host.record(f"-- {lua(LUAS[0])} {mode} foreign.lua"))
    assert share(samples, lambda s: s.end == "complete" and "caller" in s.names) > 0.9


@pytest.mark.parametrize("runtime", one_of(LUAS))
def test_a_second_state_that_c_resumes_stands_on_the_first(host, runtime):
    script = f"""local ffi = require("ffi")
        ffi.cdef[[void *luaL_newstate(void); void luaL_openlibs(void *);
            int luaL_loadbuffer(void *, const char *, size_t, const char *);
            int lua_resume(void *, int);]]
        local state, text = ffi.C.luaL_newstate(), [=[{SPIN} spin(0.3)]=]
        ffi.C.luaL_openlibs(state)
        ffi.C.luaL_loadbuffer(state, text, #text, "=second")
        ffi.C.lua_resume(state, 0)"""
    put(host, "states.lua", script)
    found = outlines_in_find(warm(host.record(f"-- {lua(runtime)} states.lua")))
    assert found == {("- [C] - main chunk lua_resume - main chunk spin find -", "complete")}


def test_a_request_to_nginx_has_its_handler_s_frames(host):
    program("luajit-nginx-1.22", "luajit")
    script = """local oracle = require("oracle")
        local function leaf()
            ngx.say(oracle.json(oracle.stack(1)))
            local stop = os.clock() + 0.3
            while os.clock() < stop do ngx.md5(("a"):rep(9999)) end
        end
        local function handler() ngx.sleep(0.01) leaf() end
        handler()"""
    put(host, "own.lua", script)
    ask = "curl -s --retry 20 --retry-delay 0 --retry-all-errors --unix-socket socket localhost/own"
    host.sh(f"""(until [ -S socket ]; do sleep 0.02; done; sleep 0.3; {ask} >oracle) &
        stackring record -F 999 -o out -- {HERE}/nginx.sh 1.2 unix:socket; wait""")
    expected = interpreters.from_leaf(json.loads(host.fetch("oracle")))
    samples = [sample for sample in host.stream().samples if "leaf" in managed_names(sample)]
    assert len(samples) > 150
    for sample in samples:
        assert interpreters.from_leaf(interpreters.calls_of(sample)) == expected, sample
        assert sample.end == "complete" and "ngx_process_events_and_timers" in sample.names, sample
