"""Names and lines from assemblies and their PDBs, against what System.Reflection.Metadata reads."""

import shutil
import struct
import subprocess
import zlib
from pathlib import Path

import pytest
from machines import SANITIZED

from runtimes.dotnet.tests.commands import SDKS, compile_program, dotnet

pytestmark = pytest.mark.offline

HERE = Path(__file__).parent
SDK = SDKS[0]
UNLIMITED = 99


def run(*command):
    return subprocess.check_output([*map(str, command)], encoding="utf-8", timeout=60).splitlines()


def driver(*arguments):
    return run(SANITIZED / "dotnet/assemblies", *arguments)


def ask(assembly, *questions):
    """For each (owner, path, files that can be read): the points, and the files asked for."""
    lines = driver("ask", assembly, *(word for question in questions for word in question))
    return [tuple(map(int, line.split())) for line in lines]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("assemblies")
    sample = [HERE / "AssemblySample.cs"]
    compile_program(SDK, folder / "oracle.dll", [HERE / "AssemblyOracle.cs"], "-debug:portable")
    compile_program(SDK, folder / "embedded.dll", sample, "-debug:embedded", "-platform:x64")
    # The PDB and the sources get the paths that they would have on Windows.
    windows = f"-pathmap:{folder}=C:\\build,{HERE}=C:\\source"
    compile_program(SDK, folder / "portable.dll", sample, "-debug:portable", windows)
    return folder


@pytest.fixture
def folder(built, tmp_path):
    """A copy that a test may change."""
    return shutil.copytree(built, tmp_path / "copy")


def oracle(folder, assembly):
    return run(dotnet(SDK), folder / "oracle.dll", assembly)


def points(lines):
    return [line for line in lines if line.startswith("  ")]


def replace(path, old, new):
    content = path.read_bytes()
    assert content.count(old) == 1
    path.write_bytes(content.replace(old, new))


@pytest.mark.parametrize("layout", ["flat", "sections"])
def test_names_with_wide_indexes(built, layout):
    library = next(Path(dotnet(SDK)).parent.glob("shared/*/*/System.Private.CoreLib.dll"))
    lines = driver("print", layout, library)
    assert "System.Collections.Generic.List`1..ctor" in lines
    assert lines == oracle(built, library)


@pytest.mark.parametrize("layout", ["flat", "sections"])
@pytest.mark.parametrize("name", ["portable.dll", "embedded.dll"])
def test_lines_in_several_documents(built, name, layout):
    lines = driver("print", layout, built / name)
    assert "Größe.名前.Outer`1.Middle.Inner.Zähle" in lines
    assert any(line.endswith(" /templates/größe.tt:70000") for line in lines)
    assert lines == oracle(built, built / name)


def test_lines_with_wide_indexes(folder):
    methods = (f"int M{i}(int x) {{ x += {i}; return x; }}\n" for i in range(8000))
    (folder / "wide.cs").write_text(f"class Wide {{ static void Main() {{}} {''.join(methods)} }}")
    compile_program(SDK, folder / "wide.dll", [folder / "wide.cs"], "-debug:embedded")
    lines = driver("print", "sections", folder / "wide.dll")
    assert len(points(lines)) > 30000 and lines == oracle(folder, folder / "wide.dll")


def test_a_flat_image_is_not_taken_for_its_neighbour(folder):
    """Read by sections, it leads to another assembly: .text has RVA 0x2000 and offset 0x200."""
    assembly = folder / "portable.dll"
    expected, content = oracle(folder, assembly), assembly.read_bytes()
    assert len(content) <= 0x1E00
    neighbour = bytearray(content.replace(b"Middle", b"Muddle"))
    neighbour[0x208 + 20] += 1  # Its CLI header has another entry point.
    assembly.write_bytes(content.ljust(0x1E00, b"\0") + neighbour)
    assert driver("print", "flat", assembly) == expected


def test_uncompressed_tables_are_read_unless_they_are_indirect(folder):
    assembly = folder / "portable.dll"
    expected = driver("print", "flat", assembly)
    replace(assembly, b"#~\0\0", b"#-\0\0")
    assert driver("print", "flat", assembly) == expected != []

    content = bytearray(assembly.read_bytes())
    (offset,) = struct.unpack_from("<I", content, content.index(b"#-\0\0") - 8)
    content[content.index(b"BSJB") + offset + 8] ^= 0b110000  # Field's rows become MethodPtr's.
    assembly.write_bytes(content)
    assert driver("print", "flat", assembly) == []


def test_a_cycle_of_nested_classes_has_no_name(folder):
    # These are the last rows of NestedClass: Middle is in Outer, and Inner is in Middle.
    replace(folder / "portable.dll", struct.pack("<4H", 6, 4, 7, 6), struct.pack("<4H", 6, 7, 7, 6))
    lines = driver("print", "flat", folder / "portable.dll")
    assert "Global.Main" in lines and not any("Middle" in line for line in lines)


def test_a_stale_pdb_gives_no_lines(folder):
    shutil.copy(folder / "oracle.pdb", folder / "portable.pdb")
    lines = driver("print", "flat", folder / "portable.dll")
    assert "Global.Main" in lines and not points(lines)


def test_a_pdb_is_looked_for_once_for_each_process(built):
    assembly, elsewhere = built / "portable.dll", "/nowhere/portable.dll"
    count = len(points(oracle(built, assembly)))
    questions = [(1, assembly), (2, elsewhere), (1, elsewhere), (2, assembly), (3, assembly)]
    answers = ask(assembly, *((*question, UNLIMITED) for question in questions))
    assert answers == [(count, 1), (0, 1), (count, 0), (0, 0), (count, 1)]


def test_a_pdb_is_looked_for_again_after_reads_have_run_out(built):
    assembly = built / "portable.dll"
    first, second = ask(assembly, (1, assembly, 0), (1, assembly, UNLIMITED))
    assert first == (0, 1) and second[0] > 0


def test_a_full_cache_forgets_but_processes_that_have_exited_do_not_fill_it(folder):
    padding = "x" * 4000
    lines = (f'#line 1 "/{padding}/{i}"\nx++;\n' for i in range(1000))
    source = f"class Many {{ static int x; static void Main() {{\n{''.join(lines)} }} }}"
    (folder / "many.cs").write_text(source)
    assembly = folder / "many.dll"
    compile_program(SDK, assembly, [folder / "many.cs"], "-debug:portable")
    owners = [1, 2, 1, 3, 4, 5, 6, 1]  # Each takes 4 MB or more.
    answers = ask(assembly, *((owner, assembly, UNLIMITED) for owner in owners))
    assert answers == [(1002, asked) for asked in (1, 1, 0, 1, 1, 1, 1, 1)]
    stays = 1, assembly, UNLIMITED
    brief = [(owner, path, UNLIMITED) for owner in range(2, 9) for path in (assembly, "exits")]
    assert ask(assembly, stays, *brief, stays, brief[0])[-2:] == [(1002, 0), (1002, 1)]


def test_an_assembly_without_a_file_uses_the_compilers_path(built):
    ((count, asked),) = ask(built / "oracle.dll", (1, "", UNLIMITED))
    assert count > 0 and asked == 1
    assert ask(built / "portable.dll", (1, "", UNLIMITED)) == [(0, 0)]


@pytest.mark.parametrize(("zeros", "is_read"), [(1000, True), (4 << 20, False)])
def test_a_deflate_bomb_is_refused(folder, zeros, is_read):
    """The PDB is given a tail of zeros, and moved to the end of the file."""
    content = bytearray((folder / "embedded.dll").read_bytes())
    start = content.index(b"MPDB")
    pdb = zlib.decompressobj(-15).decompress(content[start + 8 :]) + bytes(zeros)
    data = b"MPDB" + struct.pack("<I", len(pdb)) + zlib.compress(pdb)[2:-4]
    size_at = content.index(struct.pack("<HI", 0x100, 17)) + 6
    struct.pack_into("<3I", content, size_at, len(data), 0, len(content))
    (folder / "embedded.dll").write_bytes(content + data)
    assert bool(points(driver("print", "flat", folder / "embedded.dll"))) == is_read


@pytest.mark.parametrize("name", ["portable.dll", "embedded.dll"])
def test_damaged_files_do_no_harm(built, name):
    rounds = 5000
    assert rounds / 20 < int(driver("mutate", built / name, rounds)[0]) < rounds
