"""The symbolizer gives the code, the function's bounds and the location of any address."""

import errno
import re

from synth import Capture, frame
from test_names import CC


def prepare(shell):
    """Returns the address and bytes of each instruction of `outer`, as objdump has them."""
    shell.sh(f"{CC}; mkdir symbols; cp app full")
    listing = shell.sh("objdump -d -w --disassemble=outer full").stdout
    found = re.findall(r"^ +(\w+):\t([0-9a-f ]+)\t", listing, re.M)
    return {int(address, 16): code.replace(" ", "") for address, code in found}


def save(shell, *sampled, **options):
    capture = Capture()
    module = capture.module(shell.folder / "app", **options)
    capture.sample([frame(module, address) for address in sampled])
    capture.save(shell.folder / "out")


def ask(shell, size, *addresses):
    result = shell.sh(f"code_at out symbols {size} {' '.join(map(str, addresses))}")
    assert not result.stderr, "an address that no sample has is no shortfall"
    lines = result.stdout.splitlines()
    return list(zip(lines[::3], lines[1::3], lines[2::3], strict=True))


def test_each_instruction_has_its_bytes_its_function_and_its_lines(shell):
    instructions = prepare(shell)
    start, whole = min(instructions), "".join(instructions.values())
    bounds = f"{start} {start + len(whole) // 2}"
    save(shell)
    assert ask(shell, len(whole) // 2, start)[0][0] == whole
    for address, found in zip(instructions, ask(shell, 16, *instructions), strict=True):
        text = shell.sh(f"addr2line -fi -e full {address:#x}").stdout
        wanted = "".join(f"{f}:{n} " for f, n in re.findall(r"^(\w+)\n.*:(\d+)", text, re.M))
        assert found[0].startswith(instructions[address]) and found[1:] == (bounds, wanted)
    shell.sh("strip app")
    save(shell)
    assert {found[1:] for found in ask(shell, 1, *instructions)} == {(bounds, "??:0 ")}


def test_code_ends_with_its_segment(shell):
    prepare(shell)
    save(shell)
    headers = shell.sh("readelf -lW app").stdout
    segment = re.search(r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", headers).groups()
    offset, address, size = (int(number, 16) for number in segment)
    last, past = ask(shell, 4096, address + size - 3, address + size)
    assert last[0] == shell.fetch("app")[offset : offset + size][-3:].hex()
    assert past[0].startswith(f"error {errno.ERANGE}:")
    assert past[1].startswith(f"error {errno.ENOENT}:")


def test_code_comes_only_from_the_build_that_was_sampled(shell):
    start, code = min(prepare(shell).items())
    save(shell, start)
    shell.sh(f"stackring symbolize out; {CC} -O0")
    assert re.match(f"error {errno.ESTALE}: .*another build", ask(shell, 1, start)[0][0])
    shell.sh("rm app; objcopy --only-keep-debug full symbols/debug")
    assert re.match(f"error {errno.ENOENT}: .*--symbols", ask(shell, 1, start)[0][0])
    shell.sh("cp full symbols")
    assert ask(shell, len(code) // 2, start)[0][0] == code


def test_a_module_that_is_no_file_has_bounds_but_no_code(shell):
    shell.sh("mkdir symbols")
    save(shell, names=["first", "second"], kind=3)
    ((code, *rest),) = ask(shell, 1, 40)
    assert code.startswith(f"error {errno.ENOTSUP}:") and rest == ["32 48", "second:0 "]
    Capture().save(shell.folder / "out")
    assert all(line.startswith(f"error {errno.EINVAL}:") for line in ask(shell, 1, 40)[0])
