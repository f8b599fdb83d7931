"""Each way in which a process, or its files, can come and go."""

import json

import pytest
from forge import build_with_rows
from machines import ROOT
from oracle import assert_whole, below_main, deep_stack, record_against_cpu_time

from conftest import cannot_run

DEEP = deep_stack(9)


def assert_deep(stream):
    samples = stream.where("leaf")
    assert len(samples) > 30 and all(below_main(sample) == DEEP for sample in samples)
    return samples


def test_a_thousand_brief_processes(host):
    stream = record_against_cpu_time(host, "launch many 1000 $PROGRAMS/brief")
    assert stream.is_lossless
    assert_whole(stream.samples, 0.999)
    assert len({sample.process.pid for sample in stream.where("work")}) > 980
    assert all(below_main(sample) == ["work", "main"] for sample in stream.where("work"))


def test_exec_from_a_second_thread(machine):
    stream = machine.record("-- launch thread - $PROGRAMS/deep 9 0.5")
    before, after = stream.where("before")[0], assert_deep(stream)[0]
    assert before.process.pid == after.process.pid == after.tid != before.tid
    assert (before.process.name, after.process.name) == ("launch", "deep")
    assert all(sample.process == before.process for sample in stream.where("before"))


def test_fork_without_exec_from_a_parent_older_than_the_sampler(host):
    host.sh("spawns 99999 fork & stackring record -o out -p $! --descendants --duration 1")
    samples = host.stream().where("in_child")
    assert len({sample.process.pid for sample in samples}) > 50
    assert all(below_main(sample) == ["in_child", "spawn", "main"] for sample in samples)


def test_a_reused_pid_is_a_new_process(host):
    # The last of them is no descendant of the target, although it gets a descendant's pid.
    host.sh("""
        again() { launch pid 20000 "$@"; }
        export -f again
        unshare --pid --fork --mount-proc bash -c '
            mkfifo done
            stackring record -o out -- \\
                bash -c "again deep 9 0.2; again split 0.2; echo > done; sleep 1" &
            recorder=$!; read < done; again reads 0.3; wait $recorder'
    """)
    stream = host.stream()
    first, second = assert_deep(stream)[0].process, stream.where("burn")[0].process
    assert first.pid == second.pid == 20000 and first.key != second.key
    assert not any(sample.comm == "reads" for sample in stream.samples)


@pytest.mark.parametrize("where", ["", "anywhere"])
def test_code_moved_by_mremap(machine, where):
    libraries = "$PROGRAMS/libtwin-a.so $PROGRAMS/libtwin-b.so"
    stream = machine.record(f"-- moved {200 * machine.turns} {libraries} {where}")
    for twin in "ab":
        for sample in stream.where(f"inner_{twin}"):
            assert below_main(sample) == [f"inner_{twin}", "enter", f"via_{twin}", "main"]


@pytest.mark.parametrize("change", ["rm program", "rm program; cp $PROGRAMS/split program"])
def test_a_program_deleted_or_replaced_while_it_runs(machine, change):
    machine.sh(f"""
        cp $PROGRAMS/deep program; ./program 9 60 & sleep 0.3; {change}
        stackring record -o out -F {machine.frequency} -p $! --duration {0.4 * machine.slowness}
    """)
    assert assert_deep(machine.stream())[0].user[0].module.endswith("/program")


def test_a_program_run_from_a_memfd(machine):
    samples = assert_deep(machine.record("-- launch memfd - $PROGRAMS/deep 9 0.5"))
    assert samples[0].user[0].module == "/memfd:copy"


@pytest.mark.parametrize("replace", ["rm program; cp", "cp"], ids=["new-inode", "in-place"])
def test_a_file_that_is_gone_before_it_is_opened_is_never_mistaken(host, replace):
    stream = host.record(f"""-- sh -c 'kill -STOP $PPID; cp $PROGRAMS/deep program; ./program 9 0.2
        {replace} $PROGRAMS/split program; ./program 0.2; kill -CONT $PPID'""")
    ours = [s for s in stream.samples if s.user and (s.user[0].module or "").endswith("/program")]
    first = [sample for sample in ours if sample.process == ours[0].process]
    assert len(first) > 100 and {(s.end, *s.names) for s in first} == {("module_unavailable", None)}
    assert all(sample.end == "complete" for sample in stream.where("burn"))


def test_a_child_that_is_gone_does_not_spoil_a_deleted_file_for_its_parent(host):
    # The parent only waits until its child has burnt and gone, and then it burns.
    host.sh("""
        cp $PROGRAMS/crowd program; exec 3< program; rm program
        stackring record -o out -F 199 -- sh -c '
            kill -STOP $PPID; (sleep 0.2; kill -CONT $PPID) & exec /proc/self/fd/3 processes 8'
    """)
    assert len([s for s in host.stream().where("burn") if s.end == "complete"]) > 10


JAIL = f"""
    mkdir -p lower/bin up work root
    gcc -O2 -static {ROOT}/tests/programs/deep.c -o lower/bin/true
"""


@pytest.mark.parametrize(
    "prefix",
    [
        "chroot lower",
        "unshare --mount --pid --fork sh -c 'mount --bind lower/bin /bin && exec \"$@\"' -",
        "unshare --user --map-root-user --mount chroot lower",
        "unshare --mount sh -c 'mount -t overlay o -o lowerdir=lower,upperdir=up,workdir=work root"
        ' && exec chroot root "$@"\' -',
    ],
    ids=["chroot", "mount", "user", "overlay"],
)
def test_the_file_is_the_one_that_the_process_sees(host, prefix):
    if "--user" in prefix and host.sh("unshare --user true", check=False).returncode:
        cannot_run("the kernel refuses a user namespace here, as it does in any chroot")
    host.sh(JAIL)
    assert (
        assert_deep(host.record(f"-- {prefix} /bin/true 9 0.3"))[0].user[0].module.endswith("/true")
    )


def test_odd_paths_and_thread_names_are_carried_whole(host):
    name = b'a b;c\n\xff\x1b"d'
    quoted = "$'a b;c\\n\\xff\\e\"d'"
    host.sh(f"""
        cp $PROGRAMS/threads {quoted}; stackring record -o out -- ./{quoted} 0.3 {quoted}
        ./{quoted} 60 {quoted} & sleep 0.1; stackring record -o scanned -p $! --duration 0.3
    """)
    for capture in "out", "scanned":
        sample = host.stream(capture).where("work")[0]
        assert sample.comm.encode(errors="surrogateescape") == name
        assert sample.user[0].module.endswith("/" + sample.comm)
    lines = host.sh("stackring report out --format jsonl").stdout.splitlines()
    assert 'a b;c\n\\xff\x1b"d' in {json.loads(line)["comm"] for line in lines}


def test_a_file_truncated_at_any_point_gives_an_error_or_a_table(shell):
    shell.sh("""
        for size in $(seq 0 199 $(stat -c %s $PROGRAMS/deep)); do
            head -c $size $PROGRAMS/deep > cut
            stackring table cut || [ $? = 1 ]
        done
    """)


def test_a_library_truncated_while_it_is_read(host):
    host.sh("""
        cat > churn <<'SCRIPT'
        for i in $(seq 40); do
            cp $(gcc -print-file-name=libc.so.6) libc.so.6
            LD_LIBRARY_PATH=. reads 0.05 & sleep 0.00$((i % 9 + 1))
            : > libc.so.6; wait; rm libc.so.6
        done
        deep 9 0.3
SCRIPT
        stackring record -o out -- sh churn
    """)
    assert_deep(host.stream())


@pytest.fixture
def huge(host):
    """The `deep` program, with three million more rows that cannot be merged."""
    build_with_rows(host, "huge", 30000)


def test_three_million_rows_fit_and_past_the_budget_say_so(host, huge):
    assert json.loads(host.sh("stackring table --json huge").stdout)["merged_rows"] > 3_000_000
    assert any(not sample.late for sample in assert_deep(host.record("-- ./huge 9 1.5")))
    stream = host.record("--table-budget 1M -- sh -c './huge 9 1.5; split 0.2'")
    assert {(s.end, *s.names) for s in stream.where("leaf")} == {("table_budget", "leaf")}
    assert all(sample.end == "complete" for sample in stream.where("burn"))
    assert len(stream.warnings) == 1 and "budget" in stream.warnings[0]


def test_unused_tables_make_room(host):
    copies = "for i in 1 2 3 4 5 6; do cp $(gcc -print-file-name=libc.so.6) libc.so.6"
    stream = host.record(f"""--table-budget 350K -- sh -c '{copies}
        LD_LIBRARY_PATH=. deep 9 0.1; rm libc.so.6; sleep 0.4; done'""")
    assert len({sample.process.pid for sample in assert_deep(stream)}) == 6


@pytest.mark.parametrize("what, count", [("mappings", 10000), ("processes", 2000)])
def test_a_crowd(host, what, count):
    # When 2,000 processes wake at once at nice 0, the sampler may wait seconds for a CPU.
    stream = host.record(f"-- nice -n 19 crowd {what} {count}")
    samples = stream.where("burn")
    assert stream.is_lossless and sum(not sample.late for sample in samples) > 100
    assert_whole(samples, 0.995)
