"""What a program that embeds the libraries has to put up with."""

from machines import BUILD, ROOT

LIBRARIES = f"{BUILD}/libring/libstackring_ring.a {BUILD}/sampler/libstackring_sampler.a"


def test_every_external_symbol_has_the_prefix(shell):
    symbols = shell.sh(f"nm -Ag --defined-only {LIBRARIES}").stdout.splitlines()
    symbols = [line for line in symbols if " " in line]
    assert len(symbols) > 100
    assert [line for line in symbols if not line.split()[-1].startswith("stackring_")] == []


def test_the_command_uses_only_public_headers():
    for source in (ROOT / "cli").glob("*.[ch]"):
        own = [line for line in source.read_text().splitlines() if line.startswith('#include "')]
        assert all(line.startswith('#include "cli/') for line in own), source


def test_a_reader_needs_only_libc_and_each_header_stands_alone(shell, need):
    need("cc", "c++")
    (shell.folder / "read.c").write_text("""
        #include <stackring/reader.h>
        int main(void)
        {
            struct stackring_reader *reader;
            return stackring_reader_open_path("/dev/null", &reader, NULL) >= 0;
        }
    """)
    shell.sh(f"cc -I{ROOT}/include read.c {BUILD}/libring/libstackring_ring.a -o read; ./read")
    for header in (ROOT / "include/stackring").iterdir():
        for compiler in "cc -x c -std=c11", "c++ -x c++":
            shell.sh(f"{compiler} -pedantic -Wall -Werror -fsyntax-only -I{ROOT}/include {header}")
