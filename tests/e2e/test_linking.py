"""What a program that embeds the libraries has to put up with."""

import re

import pytest
from machines import BUILD, ROOT

CONSUMER = "version reader client symbolizer report ranking writer relay".split()
PRODUCER = "sampler server doctor table".split()


def declared_in(headers):
    text = "".join((ROOT / f"include/stackring/{name}.h").read_text() for name in headers)
    text = re.sub(r"/\*.*?\*/|^static inline.*?^}", "", text, flags=re.S | re.M)
    return set(re.findall(r"\b(stackring_\w+)\(", text))


@pytest.mark.parametrize(
    "library, headers",
    [
        ("libring/libstackring_ring.a", CONSUMER),
        ("sampler/libstackring_sampler.a", PRODUCER),
        ("libring/libstackring-ring.so.1", CONSUMER),
        ("sampler/libstackring.so.1", CONSUMER + PRODUCER),
    ],
)
def test_a_library_exports_the_public_names_and_no_other(shell, library, headers):
    is_shared = ".so" in library
    lines = shell.sh(f"nm -A{'D' if is_shared else 'g'} --defined-only {BUILD}/{library}").stdout
    assert {line.split()[-1] for line in lines.splitlines() if " " in line} == declared_in(headers)
    if is_shared:
        assert (
            f"soname: [{library.split('/')[1]}]" in shell.sh(f"readelf -d {BUILD}/{library}").stdout
        )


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
