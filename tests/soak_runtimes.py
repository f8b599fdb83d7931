"""See scripts/soak-runtimes. Usage: soak_runtimes.py MINUTES GUEST"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from guest import Guest
from levels import PARTS, check_level
from machines import ROOT, RUNTIMES
from managed import managed, share

FREQUENCY = 99
ENVIRONMENT = "/usr/bin/env", "-i", f"--chdir={ROOT}", "HOME=/tmp", "PATH=/usr/bin:/bin"
MOUNT = """for folder in proc sys dev tmp; do
    mkdir -p /host/$folder; mount -o rbind /$folder /host/$folder
done; : >failed"""
# A runtime's program runs again and again, so processes and their code come and go all the time.
LOOP = """while :; do
    chroot /host {command} >/dev/null 2>errors.{runtime} || tail errors.{runtime} /dev/null >>failed
    echo {runtime} >>rounds
done &"""
RECORD = """stackring record -a -F {frequency} --duration {seconds} -o out 2>summary & recorder=$!
while heap=$(grep RssAnon /proc/$recorder/status | tr -dc 0-9); [ "$heap" ]; do
    maps=$(cat /proc/$recorder/fdinfo/* | awk '/^memlock/ {{ s += $2 }} END {{ print s / 1024 }}')
    echo $(cut -d ' ' -f 1 /proc/uptime) $heap $maps $(ls /proc/$recorder/fd | wc -l)
    sleep 5
done >usage 2>/dev/null
cat summary >&2; wait $recorder"""


def tour_of(runtime):
    """Builds what a runtime's program needs, and gives its command."""
    script = f"source runtimes/{runtime}/tests/setup.sh; run_tour printf '%s\\0'"
    words = subprocess.check_output(["bash", "-ec", script], cwd=ROOT, text=True)
    return [*ENVIRONMENT, *words.split("\0")[:-1]]


def files_of(command, folder):
    """The paths that a command uses on this machine."""
    log = folder / "trace"
    trace = ["strace", "-f", "-y", "-z", "-e", "trace=%file", "-o", log]
    subprocess.run([*trace, *command], stdout=subprocess.DEVNULL, check=True)
    paths = re.findall(r'["<](/[^">]*)[">]', log.read_text())
    return {Path(path) for path in paths if not re.match("/(proc|sys|dev|tmp)(/|$)", path)}


def copy_with_links(path, root):
    """Runtimes find their own files by where their links lead."""
    here = Path("/")
    for part in path.parts[1:]:
        here = Path(os.path.normpath(here / part))
        copy = root / here.relative_to("/")
        if here.is_symlink():
            if not copy.is_symlink():
                copy.symlink_to(here.readlink())
                copy_with_links(here.parent / here.readlink(), root)
            here = here.resolve()
        elif here.is_dir():
            copy.mkdir(exist_ok=True)
        elif here.is_file() and not copy.exists():
            shutil.copy2(here, copy)


def add_files(guest, commands, folder):
    """The guest gets a copy of what the commands need, in /host."""
    root = folder / "host"
    root.mkdir()
    loaders = [*Path("/lib64").glob("ld-*"), *Path("/lib").glob("ld-*"), Path("/bin/sh")]
    for path in set(loaders).union(*(files_of(command, folder) for command in commands)):
        copy_with_links(path, root)
    archive = f"find host | cpio --quiet -o -H newc -R 0:0 >>{guest.initramfs}"
    subprocess.run(archive, shell=True, cwd=folder, check=True)


def check_usage(lines, seconds):
    readings = [list(map(float, line.split())) for line in lines if len(line.split()) == 4]
    parts = defaultdict(list)
    for time, heap, maps, descriptors in readings:
        part = int((time - readings[0][0]) * PARTS / seconds)
        parts[part].append((heap / 1024, maps / 1024, descriptors))
    peaks = [tuple(map(max, zip(*parts[part], strict=True))) for part in range(PARTS)]
    check_level(peaks, seconds, heap_mib=2, bpf_mib=1, descriptors=16)


def check_samples(guest, seconds):
    """No CPU is ever idle, so each has every tick."""
    stats = json.loads(guest.sh("stackring report out -q --format stats").stdout)
    summary, samples = guest.fetch("summary").decode(), guest.stream().samples
    ticks = int(guest.sh("nproc").stdout) * FREQUENCY * seconds
    print(summary, f"{stats['taken']} taken, of {ticks} ticks", sep="")
    languages = defaultdict(list)
    for sample in samples:
        for frame in managed(sample)[:1]:
            languages[frame.kind].append(sample)
    for language, own in sorted(languages.items()):
        complete = share(own, lambda sample: sample.end == "complete")
        print(f"{language:>12} {len(own):7} samples, {complete:.2%} complete")
    assert stats["finished"] and stats["taken"] == stats["delivered"] + stats["lost"], stats
    assert len(samples) == stats["delivered"] and f"{len(samples)} samples in" in summary
    assert abs(stats["taken"] / ticks - 1) < 0.01
    assert len(languages) == len(RUNTIMES)


def main():
    seconds = int(60 * float(sys.argv[1]))
    (ROOT / "build/tours").mkdir(exist_ok=True)
    commands = {runtime: tour_of(runtime) for runtime in RUNTIMES}
    loops = [LOOP.format(command=shlex.join(commands[r]), runtime=r) for r in RUNTIMES]
    script = "\n".join([*loops, RECORD.format(frequency=FREQUENCY, seconds=seconds)])
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        guest = Guest(sys.argv[2], Path(folder), hardware="-smp 2 -m 6144", patience=seconds + 600)
        add_files(guest, commands.values(), Path(folder))
        guest.begin_test()
        try:
            guest.sh(MOUNT)
            guest.send(script.encode(), "cat >soak")
            guest.sh(". ./soak")
            rounds = Counter(guest.fetch("rounds").decode().split())
            print("runs:", dict(sorted(rounds.items())), guest.fetch("failed").decode())
            check_samples(guest, seconds)
            check_usage(guest.fetch("usage").decode().splitlines(), seconds)
            assert rounds.keys() == {*RUNTIMES} and not guest.fetch("failed")
            guest.end_test()
        finally:
            guest.stop()
    print("level, and taken = delivered + lost")


if __name__ == "__main__":
    main()
