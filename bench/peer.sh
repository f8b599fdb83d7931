# shellcheck shell=sh
# Runs in the guest of peer.py, which appends the calls. All that it notes goes to files in /tmp.
ip link set lo up
echo 1 >/proc/sys/kernel/bpf_stats_enabled
echo +memory >/sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/agent /sys/fs/cgroup/work /tmp/inbox /tmp/notes
(cd /tmp/inbox && exec receiver) &

# Usage: start_in CGROUP COMMAND
start_in() {
    sh -c "echo 0 >/sys/fs/cgroup/$1/cgroup.procs; $2" >>"/tmp/notes/$1.log" 2>&1 &
}

stop_all_in() {
    echo 1 >"/sys/fs/cgroup/$1/cgroup.kill"
}

# Usage: note NAME
note() {
    {
        receiver clocks
        for group in agent work; do head -n 1 /sys/fs/cgroup/$group/cpu.stat; done
        cat /sys/fs/cgroup/agent/memory.current
        /usr/sbin/bpftool prog | grep -o 'run_time_ns [0-9]*'
    } >"/tmp/notes/$1"
}

# Usage: start_agent COMMAND
start_agent() {
    start_in agent "exec $1"
    until [ "$(ls /tmp/inbox)" ]; do
        kill -0 $! || { cat /tmp/notes/agent.log && exit 1; }
        timeout 1 sh -c 'while :; do :; done' || sleep 4
    done
    sleep 10
    for i in 0 1 2 3 4 5; do note "idle.$i" && sleep 10; done
}

# Both agents export every five seconds, so each window is a multiple of that.
# Usage: measure NAME COMMAND
measure() {
    rm -f /tmp/inbox/*
    note "$1.0"
    start_in work "while :; do $2 || :; done"
    sleep 5
    note "$1.1"
    sleep 10
    note "$1.2"
    stop_all_in work
    sleep 11
    cp -r /tmp/inbox "/tmp/notes/$1"
}

# stackring's exports have no time for each sample, so a capture of a cold start gives those.
# Usage: record_start NAME COMMAND
record_start() {
    stackring record -o "/tmp/notes/$1.capture" -F 99 -- \
        sh -c "receiver clocks >/tmp/notes/$1.start; timeout 1 $2 || :" >/dev/null 2>&1
}
