"""The packed table agrees with readelf at every address."""

import bisect
import itertools
import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from machines import BUILD, ROOT


def parse_readelf(path):
    """Yields (start, end, rule) for every row of every FDE."""
    text = subprocess.run(["readelf", "-wF", "-wN", path], capture_output=True, text=True).stdout
    initial = {}
    for entry in re.sub(r" \(\w+\)", "", text).split("\n\n"):
        title, *lines = entry.strip().split("\n")
        rows = []
        for line in lines[1:]:
            address, cfa, *cells = line.split()
            columns = zip(lines[0].split()[2:], cells, strict=True)
            rule = {reg: cell for reg, cell in columns if cell not in "us" or reg == "ra"}
            rows.append((int(address, 16), cfa, rule))
        if " CIE" in title:
            initial[title[:8]] = rows[0][1:] if rows else None
        elif match := re.search(r"FDE cie=(\w+) pc=(\w+)\.\.(\w+)", title):
            start, end = int(match[2], 16), int(match[3], 16)
            rows = rows or [(start, *initial[match[1]])]
            for (address, *rule), (following, *_) in zip(rows, [*rows[1:], (end,)], strict=True):
                if address < min(following, end):
                    yield address, min(following, end), rule


def parse_ours(path, inferred=False):
    starts, rules = [], []
    output = subprocess.check_output([BUILD / "stackring", "table", "--rows", path], text=True)
    for line in output.splitlines():
        address, cfa, *cells = line.split()
        rule = dict(cell.split("=") for cell in cells if "=" in cell)
        is_gap = cfa in ("none", "padding", "entry", "bottom") or ("inferred" in cells) != inferred
        starts.append(int(address, 16))
        rules.append(None if is_gap else [cfa, rule])
    return starts, rules


def normal(rule, is_arm64):
    """Leaves out what readelf cannot tell from unspecified, and registers that no walk needs."""
    cfa, cells = rule
    if is_arm64 and cells.get("ra", "u") in ("u", "s", "r30"):
        cells = {reg: cell for reg, cell in cells.items() if reg != "ra"}
    kept = {r: c for r, c in cells.items() if (c != "u" or r == "ra") and r[0] not in "vz"}
    return cfa, {reg: cell for reg, cell in kept.items() if not reg.startswith("xmm")}


def corrected_in(path):
    """The functions whose data is known to be wrong. The stepper and the guests check those."""
    symbols = map(str.split, subprocess.check_output(["nm", "-DS", path], text=True).splitlines())
    names = ("swapcontext@", "setcontext@", *["__clone@"] * ("aarch64" in str(path)))
    found = {
        (int(s[0], 16), int(s[1], 16)) for s in symbols if s[-1].startswith(names) and len(s) == 4
    }
    # libgcc's functions that hand an exception over, which alone save rax for their callers.
    frames = subprocess.run(["readelf", "-wF", path], text=True, capture_output=True).stdout
    for start, end in re.findall(r"pc=(\w+)\.\.(\w+)\n +LOC +CFA +rax +rdx +rbx ", frames):
        found.add((int(start, 16), int(end, 16) - int(start, 16)))
    return [range(start, start + size) for start, size in found]


def compare_with_readelf(path, is_arm64=False):
    starts, rules = parse_ours(path)
    corrected = corrected_in(path)
    described, count = set(), 0
    for start, end, rule in parse_readelf(path):
        count += 1
        if any(start in function for function in corrected):
            continue
        first, last = (bisect.bisect_right(starts, at) - 1 for at in (start, end - 1))
        for index in range(first, last + 1):
            assert index >= 0 and rules[index], hex(start)
            assert normal(rules[index], is_arm64) == normal(rule, is_arm64), hex(start)
        described.add((start, end))
    # And the other way: no rule reaches into a gap.
    covered = sum(
        starts[i + 1] - starts[i]
        for i, rule in enumerate(rules)
        if rule and not any(starts[i] in function for function in corrected)
    )
    assert covered == sum(end - start for start, end in described)

    stats = json.loads(subprocess.check_output([BUILD / "stackring", "table", "--json", path]))
    assert stats["rows"] == count and stats["merged_rows"] == len(starts)
    assert stats["unsupported_rows"] < count / 1000 and stats["damaged_entries"] == 0
    return stats


@pytest.mark.parametrize(
    "question",
    [
        "-print-file-name=libc.so.6",
        "-print-file-name=libstdc++.so.6",
        pytest.param("-print-prog-name=cc1plus", marks=pytest.mark.long),
    ],
)
def test_table_agrees_with_readelf(need, question):
    need("readelf", "g++")
    path = subprocess.check_output(["g++", question], text=True).strip()
    stats = compare_with_readelf(path, is_arm64=b"aarch64" in path.encode())
    assert stats["rules"] < stats["rows"] / 20 and stats["bytes"] < 5 * stats["rows"]


def assert_inferred_rules_agree(path, folder, is_arm64=False):
    """Hides a library's unwind data, and holds the rules read off its code against that data."""
    image = bytearray(Path(path).read_bytes())
    sections = subprocess.check_output(["readelf", "-SW", path], text=True)
    for offset, size in re.findall(r"\.eh_frame\w* +\w+ +\w+ (\w+) (\w+)", sections):
        image[int(offset, 16) : int(offset, 16) + int(size, 16)] = bytes(int(size, 16))
    (folder / "bare").write_bytes(image)
    starts, rules = parse_ours(folder / "bare", inferred=True)

    agreed = total = 0
    wrong = []
    for start, _, (cfa, cells) in parse_readelf(path):
        ours = rules[bisect.bisect_right(starts, start) - 1]
        total += 1
        # The two may base the frame address on different registers.
        if not ours or ours[0][:3] != cfa[:3] or (cells.get("ra") == "u" and not is_arm64):
            continue
        saved = {r: c for r, c in ours[1].items() if c[0] == "c" and cells.get(r, "u")[0] == "c"}
        if ours[0] == cfa and saved.items() <= cells.items():
            agreed += 1
        else:
            wrong.append(hex(start))
    assert agreed > total / 4 and len(wrong) <= total / 2000, (agreed, total, wrong)


@pytest.mark.parametrize("name", ["libc.so.6", "libstdc++.so.6"])
def test_rules_read_off_the_code_agree_with_the_compilers(need, tmp_path, name):
    need("readelf", "g++")
    path = subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
    assert_inferred_rules_agree(path, tmp_path, is_arm64="aarch64" in path)


@pytest.mark.short
@pytest.mark.parametrize("name", ["lib/{}/libc.so.6", "usr/lib/{}/libstdc++.so.6"])
def test_tables_of_the_other_architecture(arm64_root, tmp_path, name):
    path = arm64_root / name.format("aarch64-linux-gnu")
    compare_with_readelf(path, is_arm64=True)
    assert_inferred_rules_agree(path, tmp_path, is_arm64=True)


@pytest.mark.short
def test_a_function_that_starts_with_a_no_op_has_a_rule_there(arm64_root):
    """On arm64, `_init` is such a function, and has no unwind data."""
    path = arm64_root / "usr/lib/aarch64-linux-gnu/libstdc++.so.6"
    dynamic = subprocess.check_output(["readelf", "-d", path], text=True)
    init = int(re.search(r"\(INIT\) +(\w+)", dynamic)[1], 16)
    starts, rules = parse_ours(path, inferred=True)
    assert rules[bisect.bisect_right(starts, init) - 1][0] == "sp+0"


@pytest.mark.parametrize("arch, usual", [("amd64", "c-8"), ("arm64", "r30")])
def test_go_assembly_that_its_own_tables_misdescribe(need, tmp_path, arch, usual):
    need("go")
    path = tmp_path / "growing"
    subprocess.run(
        ["go", "build", "-buildvcs=false", "-o", path],
        cwd=ROOT / "tests/programs/growing",
        env=dict(os.environ, GOARCH=arch, CGO_ENABLED="0", GOTOOLCHAIN="local"),
        check=True,
    )
    symbols = subprocess.check_output(["readelf", "-sW", path], text=True)
    rows = subprocess.check_output([BUILD / "stackring", "table", "--rows", path], text=True)
    starts = [int(row.split()[0], 16) for row in rows.splitlines()]
    returns = [re.findall(r"ra=(\S+)", row) for row in rows.splitlines()]

    def return_addresses(name):
        """Where the function keeps it, from its first instruction to its last."""
        start, size = re.search(rf"(\w+) +(\d+) FUNC.* {name}(?:\.abi0)?\n", symbols).groups()
        first = bisect.bisect_right(starts, int(start, 16)) - 1
        end = bisect.bisect_left(starts, int(start, 16) + int(size))
        return [place for (place,), _ in itertools.groupby(returns[first:end])]

    assert return_addresses(f"_rt0_{arch}_linux") == ["u"]
    assert return_addresses("runtime.clone") == [usual, "u"], "the new thread's part is a root"
    assert return_addresses("internal/chacha8rand.block") == [usual]


V8_BUILTINS = """
        .balign 32, 0xcc
    takes_back_an_argument:
        push %rax; jmp framed
        .balign 32, 0xcc
    framed:
        push %rbp; mov %rsp, %rbp; push $6; call *%rbx
    in_framed:
        leave; ret
        .balign 32, 0xcc
    calls_one_that_pops:
        push %rbp; mov %rsp, %rbp; test %eax, %eax; je 2f; jb 1f
        push %rdi; call *%rbx
    1:  mov (%rbp), %rbp; add $8, %rsp; jmp *%rcx
        int3
    2:  push %rdi; call *%rbx
    in_far_part:
        mov (%rbp), %rbp; add $8, %rsp; jmp *%rcx
"""


def test_no_part_of_a_function_with_a_frame_pointer_gets_another_frames_rule(need, tmp_path):
    need("x86_64-linux-gnu-gcc", "nm")
    library = tmp_path / "builtins.so"
    build = ["x86_64-linux-gnu-gcc", "-shared", "-nostdlib", "-Wl,-Bsymbolic", "-xassembler", "-"]
    subprocess.run([*build, "-o", library], input=V8_BUILTINS, text=True, check=True)
    starts, rules = parse_ours(library, inferred=True)
    symbols = subprocess.check_output(["nm", library], text=True)
    returns = re.findall(r"(\w+) t in_", symbols)
    assert len(returns) == 2
    for address in returns:
        rule = rules[bisect.bisect_right(starts, int(address, 16) - 1) - 1]
        assert rule is None or rule[0] == "rbp+16"
