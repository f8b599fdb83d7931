"""stackring annotate and report --lines, against perf and the program's own source."""

import re
from collections import Counter

import pytest
from oracle import assert_one_line

# The loops vary in length. Even ones would fall into step with either tool's clock. Each turn
# waits for a product in a register. Otherwise, which instruction is slow can depend on what the
# other tool's interrupt has left in the processor's predictors.
SOURCE = """#include <time.h>
#define BURN(n) for (int i = ((seed = seed * 69069 + 1) >> 8) % (2 * n); i; i--) x = x * x + i
unsigned long x, seed;
static inline __attribute__((always_inline)) void folded(void)
{
\tBURN(200000); /* \033[2J */
}
__attribute__((noipa)) void apart(void)
{
    BURN(100000);
}
__attribute__((noipa)) void hot(void)
{
    BURN(400000);
    folded();
    apart();
    BURN(100000);
}
int main(void)
{
    while (clock() < CLOCKS_PER_SEC * SECONDS)
        hot();
}
"""


def build(host, seconds):
    (host.folder / "app.c").write_text(SOURCE, newline="\r\n")
    host.sh(f"chmod 644 app.c; cc -O1 -g -DSECONDS={seconds} app.c -o app")


def rows_of(text):
    """Self, total and the rest of each row that has weight."""
    rows = re.findall(r"^(?: *([\d.]+)%| {7}) +([\d.]+)% +[\d.]+ \w+ +(.*)", text, re.M)
    return [(float(own or 0), float(total), rest) for own, total, rest in rows]


def test_line_and_instruction_weights_agree_with_perf(host, need):
    """Both sample the same run. perf gives an inlined call's own line, as --lines does."""
    need("perf", "objdump")
    build(host, 1)
    host.sh("""stackring record -o out -F 3989 -- \\
        perf record -q --no-buildid --no-bpf-event -e cpu-clock:u -F 4001 -o perf.data ./app""")
    script = host.sh("perf script -i perf.data -F ip,sym,symoff,srcline").stdout
    theirs = Counter(map(int, re.findall(r"app\.c:(\d+)", script)))

    def assert_agrees(share, count):
        """Within four standard errors of the difference of two samples of this size."""
        other = count / theirs.total()
        assert (
            abs(share / 100 - other) < 4 * (2 * other * (1 - other) / theirs.total()) ** 0.5 + 0.002
        )

    only = "out --focus hot --ignore 'asm_*'"
    text = host.sh(f"stackring report {only} --lines").stdout
    ours = {int(n): float(x) for x, n in re.findall(r"(\S+)% +\S+%  \w+  app\.c:(\d+)", text)}
    listing = host.sh(f"stackring annotate {only} hot").stdout
    rows = {rest.split()[0]: (own, total, rest) for own, total, rest in rows_of(listing)}
    for line in 6, 10, 14, 17:
        assert_agrees(ours[line], theirs[line])
    for row, line in ("14", 14), ("15", 6), (">", 6), ("17", 17):
        assert_agrees(rows[row][0], theirs[line])
    assert_agrees(rows["16"][1], theirs[10])
    assert rows["16"][0] < 1 and rows["16"][2].endswith("apart();")
    assert rows[">"][2] == r"> folded  app.c:6  BURN(200000); /* \x1b[2J */"

    start = int(re.search(r"(\w+) T hot", host.sh("nm app").stdout)[1], 16)
    offsets = Counter(int(x, 16) for x in re.findall(r" hot\+0x(\w+)", script))
    disassembly = host.sh("objdump -d --no-show-raw-insn app").stdout
    code = rows_of(host.sh(f"stackring annotate {only} hot --instructions").stdout)
    for own, _, rest in code:
        address, mnemonic = rest.split()[:2]
        assert re.search(rf"^ *{address}:\t{mnemonic}\b", disassembly, re.M)
        assert_agrees(own, offsets[int(address, 16) - start] or 1)
    assert sum(total for _, total, _ in code) == pytest.approx(100, abs=0.2)
    assert any(re.search(r"call .*<apart>", rest) for _, _, rest in code)


def test_source_that_has_moved_changed_or_is_private(host):
    build(host, 0.1)
    host.sh("stackring record -o out --keep-lines ./app")

    def annotate(setup, options=""):
        result = host.sh(f"{setup}; stackring annotate out hot {options}")
        assert any(rest.startswith("14") for _, _, rest in rows_of(result.stdout))
        return "BURN(400000)" in result.stdout, result.stderr

    is_shown, warnings = annotate("chmod 600 app.c")
    assert not is_shown and "app.c is private" in warnings
    assert not annotate(
        "chmod 644 app.c; mkdir -m 700 secret; mv app.c secret; ln -s secret/app.c"
    )[0]
    assert annotate("chmod 755 secret")[0]
    assert_one_line(host.sh("stackring annotate out hot >/dev/full", check=False), "No space")
    assert annotate("rm app.c; mv secret src", "--source src") == (True, "")
    assert annotate("tr -d '\\n' <src/app.c >app.c; touch -r src/app.c app.c", "--source .")[0]
    assert "cannot show" in annotate("rm app.c; mkfifo app.c")[1]
    assert "newer than the capture" in annotate("touch src/app.c", "--source src")[1]
    result = host.sh("cc -DSECONDS=1 src/app.c -o app; stackring annotate out hot -i", check=False)
    assert result.returncode == 1 and not rows_of(result.stdout) and "build" in result.stderr


def test_stripped_code_has_instructions(host):
    build(host, 0.2)
    start, size = (int(x, 16) for x in host.sh("nm -S app | grep apart").stdout.split()[:2])
    host.sh("strip app; stackring record -o out ./app; touch app")
    assert "--instructions needs none" in host.sh(f"stackring annotate out app+{start:#x}").stderr
    code = rows_of(host.sh(f"stackring annotate out app+{start:#x} -i").stdout)
    assert code and all(0 <= int(rest.split()[0], 16) - start < size for _, _, rest in code)
    result = host.sh(f"OBJDUMP=none stackring annotate -q out app+{start:#x} -i -o x", check=False)
    assert_one_line(result, "install binutils")


def test_managed_code_has_lines(host):
    (host.folder / "app.py").write_text("""import time
def burn(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end: sum(range(9999))
class Job:
    def run(self):
        burn(0.3)
        burn(0.1)
Job().run()
""")
    host.sh("chmod 644 app.py; stackring record -o out /usr/bin/python3 app.py")
    rows = rows_of(host.sh("stackring annotate out run --focus app.py").stdout)
    assert [rest.split() for _, _, rest in rows] == [["7", "burn(0.3)"], ["8", "burn(0.1)"]]
    assert rows[0][1] == pytest.approx(75, abs=8)
