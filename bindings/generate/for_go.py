"""Go's constants, and a type with a method for each field of each wire struct."""

import subprocess
from collections.abc import Iterator

from headers import NOTICE, Interface, Item

ACRONYMS = "abi bpf cpu gnu id jit php pid pidfd tid uid vdso".split()
# An enum's type, and what its constants start with. These have a String method.
CODES = {
    "unit": ("Unit", "Unit"),
    "target_kind": ("TargetKind", "Target"),
    "module_kind": ("ModuleKind", "Module"),
    "frame_kind": ("FrameKind", "Frame"),
    "end": ("End", "End"),
    "warning_code": ("WarningCode", "Warning"),
    "loss": ("Loss", "Loss"),
}
# The same for those without one, with the expression that numbers them.
SERIES = {
    "sample_flags": ("SampleFlags", "Sample", "1 << iota"),
    "names": ("Names", "Names", "iota"),
}
PRIVATE = {
    "framing": "",
    "record_type": "type",
    "message_type": "type",
    "attribute_type": "attr",
    "operation": "op",
    "target_flags": "target",
    "module_flags": "module",
    "line_table_flags": "table",
    "frame_bit": "bit",
}


def camel(name: str, prefix: str = "") -> str:
    words = [*filter(None, [prefix]), *name.lower().split("_")]
    return words[0] + "".join(w.upper() if w in ACRONYMS else w.title() for w in words[1:])


def remark(item: Item) -> str:
    return f" // {item.comment}" * bool(item.comment)


def public_enum(enum: Item, type: str, prefix: str, series: str = "") -> Iterator[str]:
    members = [(camel(short, prefix), short, member) for short, member in enum.short_members()]
    yield f"// {type} is enum stackring_{enum.name} of the C headers. {enum.comment}"
    yield f"type {type} uint{enum.width}\n\nconst ("
    for iota, (name, _, member) in enumerate(members):
        assert not series or member.value == (iota if series == "iota" else 1 << iota)
        value = f" {type} = {series or member.value}" * (not series or iota == 0)
        yield f"{name}{value}{remark(member)}"
    yield ")\n"
    if not series:
        table, own = f"{camel(enum.name)}Names", type[0].lower()
        yield f"var {table} = []string{{"
        yield from (f'{name}: "{short.lower()}",' for name, short, _ in members)
        yield '}\n\n// String gives the name in SPEC.md, or "unknown" for a later version\'s value.'
        yield f"func ({own} {type}) String() string {{ return nameOf({own}, {table}) }}\n"


def wire_struct(name: str, interface: Interface) -> Iterator[str]:
    (fields, size), type = interface.layout(name), camel(name, "wire")
    yield f"type {type} []byte\n\nconst {type}Size = {size}\n"
    for field, at, width in fields:
        bits, span = 8 * width, f"w[{at}:{at + width}]"
        value = f"le.Uint{bits}({span})" if width > 1 else f"w[{at}]"
        getter = camel("type_code" if field == "type" else field)
        yield f"func (w {type}) {getter}() uint{bits} {{ return {value} }}"
        if name in ("record", "attribute", "request", "schedule"):
            setter = f"{camel(field, 'set')}(v uint{bits})"
            yield f"func (w {type}) {setter} {{ le.PutUint{bits}({span}, v) }}"
    yield ""


def source(interface: Interface) -> Iterator[str]:
    yield f"// {NOTICE}\n\npackage stackring\n"
    yield "// Version is the version of stackring that this package is part of."
    yield f"const Version = {interface.texts['VERSION']}\n"
    for name, spelling in {**CODES, **SERIES}.items():
        yield from public_enum(interface.enums[name], *spelling)
    yield f"const (\ncaptureMagic = {interface.texts['CAPTURE_MAGIC']}"
    yield from (f"{camel(macro.name)} = {macro.value:#x}" for macro in interface.macros)
    for name, prefix in PRIVATE.items():
        yield ""
        yield from (
            f"{camel(s, prefix)} = {m.value}" for s, m in interface.enums[name].short_members()
        )
    yield ")\n\n// headSizes has the least head of each record type, and 0 for an unknown one."
    yield "var headSizes = [...]int{"
    yield from (f"{camel(n, 'type')}: {camel(n, 'wire')}Size," for n in interface.record_types())
    yield "}\n"
    for name in interface.wire_structs():
        yield from wire_struct(name, interface)


def files(interface: Interface) -> dict[str, str]:
    text = subprocess.check_output("gofmt", input="\n".join(source(interface)), text=True)
    return {"bindings/go/generated.go": text}
