"""Python's constants and record layouts, and the declarations that ctypes needs."""

from collections.abc import Iterator

from headers import NOTICE, Interface, Type, bare

FOLDER = "bindings/python/src/stackring"
START = f"# {NOTICE}\n# fmt: off\n# ruff: noqa: E501\n"
SCALARS = {"unsigned int": "uint", "size_t": "size_t", "void": "None"}


def camel(name: str) -> str:
    return name.title().replace("_", "")


def constants(interface: Interface) -> Iterator[str]:
    yield f"{START}from enum import IntEnum\nfrom struct import Struct\n"
    yield f"VERSION = {interface.texts['VERSION']}"
    yield f"CAPTURE_MAGIC = b{interface.texts['CAPTURE_MAGIC']}"
    yield from (f"{macro.name} = {macro.value:#x}" for macro in interface.macros)
    for name, enum in interface.enums.items():
        yield f"\nclass {camel(name)}(IntEnum):"
        yield from (f"    {short} = {member.value}" for short, member in enum.short_members())
    yield "\n# Each gives the integers that its comment names, and skips the rest."
    for name in interface.wire_structs():
        (fields, size), layout, end = interface.layout(name), "<", 0
        for _, offset, width in fields:
            layout += f"{offset - end}x" * (offset > end) + {1: "B", 2: "H", 4: "I", 8: "Q"}[width]
            end = offset + width
        layout += f"{size - end}x" * (size > end)
        yield f'{name.upper()} = Struct("{layout}")  # {", ".join(f[0] for f in fields)}'
    yield "\nHEADS: dict[int, Struct] = {"
    yield from (f"    RecordType.{n.upper()}: {n.upper()}," for n in interface.record_types())
    yield "}"


def spell(type: Type, interface: Interface) -> str:
    if not type.of:
        name = SCALARS.get(type.name, type.name.removesuffix("_t"))
        return camel(bare(name)) if " " in name else name if name == "None" else f"c.c_{name}"
    if type.parameters is not None:
        return f"c.CFUNCTYPE({', '.join(spell(t, interface) for t in [type.of, *type.parameters])})"
    if type.count:
        return f"{spell(type.of, interface)} * {type.count}"
    struct = interface.structs.get(bare(type.of.name))
    if type.of.name in ("void", "FILE") or (struct and not struct.members):
        return "c.c_void_p"
    return "c.c_char_p" if type.of.name == "char" else f"c.POINTER({spell(type.of, interface)})"


def declarations(interface: Interface) -> Iterator[str]:
    yield f"{START}import ctypes as c\nfrom typing import Any\n"
    for name, struct in interface.structs.items():
        if struct.members:
            yield f"\nclass {camel(name)}(c.Structure):\n    _fields_ = ["
            yield from (
                f'        ("{m.name}", {spell(m.type, interface)}),' for m in struct.members
            )
            yield "    ]"
    yield "\n# Each function's result, and then its parameters."
    yield "FUNCTIONS: dict[str, list[Any]] = {"
    for function in interface.functions:
        types = [function.type, *(parameter.type for parameter in function.members)]
        yield f'    "{function.name}": [{", ".join(spell(t, interface) for t in types)}],'
    yield "}"


def files(interface: Interface) -> dict[str, str]:
    return {
        f"{FOLDER}/_constants.py": "\n".join(constants(interface)) + "\n",
        f"{FOLDER}/_declarations.py": "\n".join(declarations(interface)) + "\n",
    }
