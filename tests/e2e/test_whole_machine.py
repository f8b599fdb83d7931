"""Sampling everything, and cgroups. These run only in a guest."""

import hashlib

import pytest
from managed import put
from oracle import below_main, deep_stack, sampling_error
from stream import TARGET

CPUS = "/sys/devices/system/cpu"
GROUPS = "/sys/fs/cgroup"


@pytest.mark.short("6.12")
def test_all_covers_processes_kernel_threads_and_hotplugged_cpus(guest):
    # CPU 1 is offline at the start, so the numbers are sparse. CPU 2 goes and comes back.
    times = guest.sh(f"""
        echo 0 > {CPUS}/cpu1/online
        taskset 1 deep 5 60 &
        stackring record -a -o out -F 99 & recorder=$!
        until [ -s out ]; do sleep 0.1; done
        taskset 4 deep 6 1
        echo 0 > {CPUS}/cpu2/online; sleep 0.3; echo 1 > {CPUS}/cpu2/online
        echo 1 > {CPUS}/cpu1/online; sleep 0.5
        taskset 4 deep 7 1 & taskset 2 deep 8 1; wait $!
        for i in $(seq 30); do unshare -n true; done
        kill -INT $recorder; wait $recorder
    """)
    stream = guest.stream()
    # The sampler is a target too, and a tick can fall inside one of its calls on a map.
    assert stream.lost_but("skipped") == 0 and stream.lost < 20, times.stderr
    seen = {(sample.cpu, len(below_main(sample)) - 1) for sample in stream.where("leaf")}
    assert seen == {(0, 5), (2, 6), (2, 7), (1, 8)}
    in_kernel = [s for s in stream.samples if s.process.parent_pid == 2 or s.process.pid == 0]
    assert {sample.process.pid == 0 for sample in in_kernel} == {True, False}
    for sample in in_kernel:
        assert sample.end == "complete" and not sample.has_user_context
        assert sample.kernel and not sample.user


def test_a_cgroup_takes_its_descendants_and_nothing_else(guest):
    guest.sh(f"""
        mkdir -p {GROUPS}/pod/inner/most {GROUPS}/podium
        start() {{ sh -c "echo \\$\\$ > {GROUPS}/$1/cgroup.procs; exec deep $2 60" & }}
        start pod 1; start podium 2; start . 3; sleep 0.5
        stackring record --cgroup {GROUPS}/pod -o out -F 99 & recorder=$!
        until [ -s out ]; do sleep 0.1; done
        start pod/inner/most 4; sleep 2; kill -INT $recorder; wait $recorder
    """)
    stream = guest.stream()
    assert {sample.cgroup.path for sample in stream.samples} == {"/pod", "/pod/inner/most"}
    seen = {(sample.cgroup.path, len(below_main(sample)) - 1) for sample in stream.where("leaf")}
    assert seen == {("/pod", 1), ("/pod/inner/most", 4)}


def container_id(tag):
    return hashlib.sha256(b"%d\n" % tag).hexdigest()


def test_250_cgroups_come_and_go_while_others_lose_nothing(guest):
    # Two steady containers have CPU 0 to themselves, so each tick there is theirs. A third process
    # moves through the 250 others, of which up to 50 are targets at a time.
    guest.sh(f"""
        for tag in $(seq 252); do echo $tag > $tag; done
        sha256sum $(seq 252) |
            while read -r id tag; do echo {GROUPS}/docker-$id.scope; done > groups
        mkdir $(cat groups)
        taskset -p 6 $$ > /dev/null
        for tag in 1 2; do
            taskset 1 deep $tag 200 & echo $! > $(sed -n ${{tag}}p groups)/cgroup.procs
        done
        deep 3 200 &
        sleep 1; tag=0
        while read -r group; do
            tag=$((tag + 1)); echo "cgroup $group $tag"
            [ $tag != 2 ] || printf '%s\\n' "rate 99" "run 1000"
            [ $tag -le 2 ] || printf '%s\\n' "write $group/cgroup.procs $!" "run 30"
            [ $tag -le 52 ] || echo "remove $((tag - 50))"
        done < groups > commands
        for tag in $(seq 203 252); do echo "remove $tag"; done >> commands
        echo "run 500" >> commands
        driver out < commands
    """)
    stream = guest.stream()
    assert stream.is_lossless and stream.retired[TARGET] == 250
    for sample in stream.samples:
        assert sample.cgroup.container_id == container_id(sample.tag), sample
    for sample in stream.where("leaf"):
        assert below_main(sample) == deep_stack(min(sample.tag, 3))
    assert len({sample.tag for sample in stream.samples}) > 150

    steady = sorted(sample.time for sample in stream.samples if sample.tag <= 2)
    ticks = (steady[-1] - steady[0]) * 99 / 1e9
    assert abs(len(steady) - ticks) < sampling_error(ticks)


@pytest.mark.short("6.1")
def test_only_a_container_s_cgroup_has_a_container_id(guest):
    one, other = container_id(1), container_id(2)
    wanted = {
        f"libpod-{one}.scope/container": one,
        f"kubepods/pod1/{one}": one,
        f"kubepods.slice:cri-containerd:{one}": one,
        f"machine-libpod_pod_{other}.slice/libpod-{one}.scope": one,
        f"libpod_parent/{other}/libpod-{one}": one,
        f"docker-{other}.scope/libpod-conmon-{one}.scope": other,
        f"libpod-conmon-{one}.scope": None,
        f"crio-conmon-{one}.scope": None,
        f"machine-libpod_pod_{other}.slice": None,
        f"libpod_parent/{other}/conmon": None,
        f"{one}.service": None,
        f"{one}-5a3f0c1d2e4b6789.service": None,
    }
    # A guest takes its commands in lines of a limited length.
    put(
        guest,
        "paths",
        "".join(f"{GROUPS}/{path}\n" for path in wanted).replace(one, "@").replace(other, "="),
    )
    guest.sh(f"""sed -i 's/@/{one}/g; s/=/{other}/g' paths; mkdir -p $(cat paths)
        stackring record -o out -e tracepoint:syscalls:sys_enter_pwrite64 -- sh -c '
            for path in $(cat paths); do echo $$ >$path/cgroup.procs; known probe 2; done'""")
    assert {s.cgroup.path[1:]: s.cgroup.container_id for s in guest.stream().samples} == wanted


@pytest.mark.short("6.1")
def test_a_thread_that_sleeps_in_a_cgroup_with_the_longest_path_is_sampled(guest):
    guest.sh(f"""name=$(printf %0254d 0); path={GROUPS}
        for level in $(seq 12); do path=$path/$name; done; mkdir -p $path
        waits stuck & echo $! >$path/cgroup.procs; sleep 0.3
        stackring record -e offcpu -o out -p $! --duration 0.2; kill $!""")
    assert len(guest.stream().under("stuck")) == 4


def test_every_thread_of_the_machine_has_its_time_asleep(guest):
    guest.sh("""waits deadlock & sleep 1
        stackring record -a -e offcpu -e lock -o out --duration 2; kill $!""")
    stream = guest.stream()
    assert {s.event for s in stream.under("forwards")} == {"offcpu", "lock"} and stream.lost == 0
    threads = [s for s in stream.samples if s.comm == "kthreadd"]
    assert sum(s.weight for s in threads) > 2e9 and all(s.kernel for s in threads)
