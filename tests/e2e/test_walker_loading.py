"""A walker that the sampler can stand in for is loaded only once a target has its runtime."""

import pytest
from loaded import list_programs, listed_programs
from machines import STOP
from managed import managed, names, program, put, share, versions

WALKER = "sr_walk_v8"
SCRIPT = """const fs = require("fs");
    function spin() { for (let i = 0; i < 1e6; i++); }
    function before() { while (!fs.existsSync("go")) spin(); }
    function after() { while (process.cpuUsage(start).user < 200000) spin(); }
    fs.writeFileSync("ready", "");
    before();
    const start = process.cpuUsage();
    after();"""
READY = "until [ -e ready ]; do sleep 0.01; done"


@pytest.fixture
def node(host):
    put(host, "script.js", SCRIPT)
    return f"{program(versions('v8')[-1], 'node')} script.js"


def list_at_once(name):
    """The sampler is stopped meanwhile, so a load that is under way does not end."""
    return f"{STOP}; {list_programs('$PPID', name)}; kill -CONT $PPID"


def drive(host, node, *orders):
    put(host, "orders", "\n".join(orders) + "\n")
    host.sh(f'{node} & {READY}; sed "s/NODE/$!/" orders | driver out')
    return host.stream()


def test_each_event_gets_the_walker_once_the_runtime_appears(host, node):
    """`wall` has a second set of programs for its ticks, and on some kernels a third."""
    wait = """until [ $(own | grep -c walk_v8) = $(own | grep -c walk_native) ]; do :; done"""
    own = """own() {
        ids=$(sed -n 's/^map_id:\\s//p' /proc/$PPID/fdinfo/* | paste -sd '|')
        bpftool -j prog | tr '{' '\\n' | grep -E "map_ids.:.([0-9]+,)*($ids)[],]"
    }"""
    first = list_programs("$PPID")
    put(host, "work", f"{own}\n{first}\n{node} &\n{wait}\ntouch go; wait\n")
    stream = host.record("-e cpu -e wall -- sh work")
    assert {"sr_walk_native", WALKER} & set(listed_programs(host)) == {"sr_walk_native"}
    for event in "cpu", "wall":
        samples = [s for s in stream.samples if s.event == event and "after" in names(s)]
        assert sum(not sample.late for sample in samples) > 50
    assert not stream.warnings


@pytest.mark.parametrize(
    "orders",
    [
        ["pid NODE 1", "rate 999"],
        ["rate 999", "pid NODE 1"],
        ["rate 999", "rate 0", "pid NODE 1", "rate 999"],
    ],
    ids=["target first", "event first", "event again"],
)
def test_a_runtime_that_is_running_has_its_walker_before_its_first_sample(host, node, orders):
    stream = drive(host, node, *orders, f"sh {list_at_once('programs')}", "await 20")
    assert listed_programs(host).count(WALKER) == 1
    assert share(stream.samples, lambda sample: "before" in names(sample)) > 0.5


@pytest.mark.parametrize(
    "link", ["-rdynamic node.cc", "$PWD/libnode.so"], ids=["holds", "launches"]
)
def test_so_has_one_that_the_command_holds_or_launches(host, link):
    start = "namespace node { int Start(int, char **)"
    run = '{ return execl("/bin/sh", "sh", "list", 0L); }'
    put(host, "list", list_at_once("programs"))
    put(host, "node.cc", f"#include <unistd.h>\nint v8dbg_SmiTag; {start} {run} }}")
    put(host, "main.cc", start + "; } int main() { return node::Start(0, 0); }")
    host.sh(f"c++ -shared -fPIC -o libnode.so node.cc; c++ -o main main.cc {link}")
    host.record("-- ./main")
    assert listed_programs(host).count(WALKER) == 1


def test_without_its_walker_no_function_is_named_on_trust(host, node):
    """The load fails for lack of descriptors, so no sample ever has a witness."""
    limit = "prlimit --pid $PPID --nofile=$(($(ls /proc/$PPID/fd | wc -l) + 12))"
    put(host, "work", f"{limit}; touch go; {node}")
    stream = host.record("-- sh work")
    (warning,) = (text for text in stream.warnings if "javascript" in text)
    assert "cpu will have no javascript frames" in warning and "open files" in warning
    samples = [sample for sample in stream.samples if managed(sample)]
    assert share(samples, lambda sample: not {"after", "spin"} & set(names(sample))) == 1
    assert len(samples) > 100
