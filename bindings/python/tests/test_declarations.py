"""The generated declarations, against the C compiler."""

import ctypes
import subprocess

from stackring import _declarations
from support import ROOT


def test_each_field_is_where_the_compiler_puts_it():
    headers = sorted((ROOT / "include/stackring").glob("*.h"))
    lines = [f"#include <stackring/{header.name}>" for header in headers]
    for name, kind in vars(_declarations).items():
        if isinstance(kind, type) and issubclass(kind, ctypes.Structure):
            c = "struct stackring" + "".join(f"_{x.lower()}" if x.isupper() else x for x in name)
            facts = [f"sizeof({c}) == {ctypes.sizeof(kind)}"]
            for field, _ in kind._fields_:
                facts.append(f"offsetof({c}, {field}) == {getattr(kind, field).offset}")
                facts.append(f"sizeof((({c} *)0)->{field}) == {getattr(kind, field).size}")
            lines += [f'_Static_assert({fact}, "{fact}");' for fact in facts]
    assert len(lines) > 500
    command = "cc", "-fsyntax-only", "-I", ROOT / "include", "-x", "c", "-"
    subprocess.run(command, input="\n".join(lines), text=True, check=True)
