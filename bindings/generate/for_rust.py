"""The crate stackring-sys, the stream's codes in the crate stackring, and their version."""

import re
from collections.abc import Iterator

from headers import NOTICE, ROOT, Interface, Item, Type

FOLDER = "bindings/rust"
CODES = "end frame_kind loss module_kind target_kind unit warning_code".split()
SCALARS = {
    "size_t": "usize",
    "bool": "bool",
    "double": "f64",
    "unsigned int": "c_uint",
    "FILE": "libc::FILE",
}
KEYWORDS = {"type": "r#type", "self": "self_"}


def spell(type: Type) -> str:
    if not type.of:
        name = re.sub(
            r"^struct |^(u?)int(\d+)_t$", lambda m: m[2] and (m[1] or "i") + m[2], type.name
        )
        return f"c_{name}" if name in ("char", "int", "void") else SCALARS.get(name, name)
    if type.parameters is not None:
        parameters = ", ".join(map(spell, type.parameters))
        return f'Option<unsafe extern "C" fn({parameters}){result(type.of)}>'
    if type.count:
        return f"[{spell(type.of)}; {type.count}]"
    return f"*{'const' if type.of.is_const else 'mut'} {spell(type.of)}"


def result(type: Type) -> str:
    return "" if type.name == "void" else f" -> {spell(type)}"


def typed(item: Item) -> str:
    return f"{KEYWORDS.get(item.name, item.name)}: {spell(item.type)}"


def doc(item: Item, indent: str = "") -> str:
    return f"{indent}/// {item.comment}\n" * bool(item.comment) + indent


def declarations(interface: Interface) -> Iterator[str]:
    yield f"// {NOTICE}\n\nuse std::ffi::{{c_char, c_int, c_uint, c_void}};\n"
    yield f"pub const STACKRING_VERSION: &str = {interface.texts['VERSION']};"
    yield f"pub const STACKRING_CAPTURE_MAGIC: &[u8; 8] = b{interface.texts['CAPTURE_MAGIC']};"
    for macro in interface.macros:
        width = "size" if macro.name == "MAX_MESSAGE" else macro.width
        yield f"pub const STACKRING_{macro.name}: u{width} = {macro.value:#x};"
    for name, enum in interface.enums.items():
        yield f"\n// enum stackring_{name}"
        yield from (
            f"pub const STACKRING_{m.name}: u{enum.width} = {m.value};" for m in enum.members
        )
    for name, struct in interface.structs.items():
        if not struct.members:
            yield f"\nopaque!(stackring_{name});"
            continue
        yield f"\n#[repr(C)]\n#[derive(Clone, Copy, Debug)]\npub struct stackring_{name} {{"
        yield from (f"    pub {typed(member)}," for member in struct.members)
        yield "}"
    yield '\nextern "C" {'
    for function in interface.functions:
        parameters = ", ".join(map(typed, function.members))
        yield f"    pub fn stackring_{function.name}({parameters}){result(function.type)};"
    yield "}"


def codes(interface: Interface) -> Iterator[str]:
    yield f"// {NOTICE}"
    for enum in map(interface.enums.__getitem__, CODES):
        name = enum.name.title().replace("_", "")
        yield f"\ncodes! {{\n{doc(enum, '    ')}{name}(u{enum.width}) {{"
        for short, member in enum.short_members():
            yield f"{doc(member, '        ')}{short} = STACKRING_{member.name},"
        yield "    }\n}"


def with_version(name: str, before: str, interface: Interface) -> str:
    text = (ROOT / FOLDER / name).read_text()
    return re.sub(f'({before}version = )"[^"]+"', rf"\1{interface.texts['VERSION']}", text)


def files(interface: Interface) -> dict[str, str]:
    own_packages = r'name = "(?:stackring|stackring-sys|programs|testkit)"\n'
    return {
        f"{FOLDER}/stackring-sys/src/generated.rs": "\n".join(declarations(interface)) + "\n",
        f"{FOLDER}/stackring/src/record/generated.rs": "\n".join(codes(interface)) + "\n",
        f"{FOLDER}/Cargo.toml": with_version("Cargo.toml", r"[\n ]", interface),
        f"{FOLDER}/Cargo.lock": with_version("Cargo.lock", own_packages, interface),
    }
