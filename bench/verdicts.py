"""Each round records a program twice as it is, and once with a tenth more work."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

STACKRING = Path(__file__).resolve().parents[1] / "build/stackring"
STAGES = """#include <stdlib.h>
#define STAGE(name) __attribute__((noipa)) long name(long x, long turns) \\
    { while (turns--) x = x * 6364136223846793005 + (x >> 7); return x; }
STAGE(parse) STAGE(sort) STAGE(emit)
int main(int count, char **turns)
{
    long x = 1;
    for (int i = 0; i < 1000; i++)
        x = emit(sort(parse(x, atol(turns[1])), atol(turns[2])), atol(turns[3]));
    return x == 0;
}
"""
SETUP = f"""cc -O2 stages.c -o stages; cc -O2 /usr/share/doc/zlib1g-dev/examples/enough.c -o enough
    head -c 1M {STACKRING} | xz -0 | head -c 200K | od -v >text
    cat text text text text text text text text text text >ten; cat ten text >eleven"""
PROGRAMS: dict[str, tuple[str, ...]] = {
    "one of three functions": ("./stages 500000 300000 200000", "./stages 500000 400000 200000"),
    "all three functions": ("./stages 500000 300000 200000", "./stages 550000 330000 220000"),
    "gzip, on more input": ("gzip -7 -kf ten", "gzip -7 -kf eleven"),
    "enough, run more often": tuple(
        f"sh -c 'for i in $(seq {n}); do ./enough 286 9 12; done'" for n in (10, 11)
    ),
}


def run(folder: str, script: str) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(["bash", "-ec", script], cwd=folder, capture_output=True, text=True)


def record(folder: str, commands: tuple[str, ...], runs: int) -> None:
    usual, slower = commands
    run(folder, "rm -rf a b c; mkdir a b c").check_returncode()
    for i in range(runs):
        for side, command in ("a", usual), ("b", usual), ("c", slower):
            run(folder, f"{STACKRING} record -o {side}/{i} -- {command}").check_returncode()


def fails(folder: str, arguments: str) -> bool:
    result = run(folder, f"{STACKRING} diff a {arguments} --fail-above 5")
    assert result.returncode in (0, 3), result.stderr
    return result.returncode == 3


def main() -> None:
    rounds = int(sys.argv[1])
    print(f"Failures in {rounds} pairs, by weight (and by share).\n")
    print("| 10% more work in | runs a side | their spread | unchanged | regressed |")
    print("| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "stages.c").write_text(STAGES)
        run(folder, SETUP).check_returncode()
        for name, runs in [*((name, 1) for name in PROGRAMS), ("enough, run more often", 5)]:
            failures = dict.fromkeys(["b", "b --by share", "c", "c --by share"], 0)
            samples = []
            for _ in range(rounds):
                record(folder, PROGRAMS[name], runs)
                samples.append(int(run(folder, f"{STACKRING} report a/0").stdout.split()[0]))
                for arguments in failures:
                    failures[arguments] += fails(folder, arguments)
            spread = statistics.stdev(samples) / statistics.mean(samples)
            cells = "{} ({}) | {} ({})".format(*failures.values())
            print(f"| {name} | {runs} | {spread:.1%} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
