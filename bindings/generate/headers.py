"""What the public headers declare, as clang sees it."""

import json
import os
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
HEADERS = ROOT / "include/stackring"
NOTICE = "Code generated from the C headers by scripts/generate. DO NOT EDIT."

# C gives every constant one type. A binding gives it the width of the field that holds it.
WIDTHS = {
    8: "end frame_kind label_type module_flags module_kind sample_flags",
    16: "attribute_type line_table_flags message_type operation record_type unit warning_code "
    "FORMAT_VERSION",
    64: "frames_mode relay_flags sampler_flags FRAME_ADDRESS_MASK FRAME_EXACT FRAME_GUESSED "
    "FRAME_WIDE",
}
SPELLINGS = {"_Bool": "bool", "unsigned long long": "uint64_t", "unsigned char": "uint8_t"}


@dataclass
class Type:
    """One of a named type, a pointer to `of`, an array of `of` and a function that returns it."""

    name: str = ""
    of: "Type | None" = None
    is_const: bool = False
    count: int = 0
    parameters: "list[Type] | None" = None


@dataclass
class Item:
    """A declaration. Its name lacks the prefix stackring_, in either case."""

    name: str
    header: str = ""
    comment: str = ""
    type: Type = field(default_factory=Type)
    value: int = 0
    members: "list[Item]" = field(default_factory=list)

    @property
    def width(self) -> int:
        return next((bits for bits, names in WIDTHS.items() if self.name in names.split()), 32)

    def short_members(self) -> "list[tuple[str, Item]]":
        """An enum's members, each without the words that all of them start with."""
        words = os.path.commonprefix([member.name.split("_")[:-1] for member in self.members])
        return [("_".join(m.name.split("_")[len(words) :]), m) for m in self.members]


@dataclass
class Interface:
    texts: dict[str, str] = field(default_factory=dict)
    macros: list[Item] = field(default_factory=list)
    enums: dict[str, Item] = field(default_factory=dict)
    structs: dict[str, Item] = field(default_factory=dict)  # an opaque one has no members
    functions: list[Item] = field(default_factory=list)

    def layout(self, name: str) -> tuple[list[tuple[str, int, int]], int]:
        """A wire struct's integers, each with its offset and size, and its own size."""
        fields, offset = [], 0
        for member in self.structs[name].members:
            if bits := re.fullmatch(r"uint(\d+)_t", member.type.name):
                size = int(bits[1]) // 8
                assert offset % size == 0, f"{name}.{member.name} follows padding"
                fields += [(member.name, offset, size)] * (not member.name.startswith("reserved"))
            else:
                size = member.type.count or self.layout(bare(member.type.name))[1]
            offset += size
        return fields, offset

    def wire_structs(self) -> list[str]:
        return [name for name, s in self.structs.items() if s.header in ("format", "protocol")]

    def record_types(self) -> list[str]:
        """Each is also the name of the struct that is the record's head."""
        return [name.lower() for name, _ in self.enums["record_type"].short_members()]


def bare(name: str) -> str:
    return re.sub(r"^(struct )?stackring_", "", name, flags=re.I)


def parse_type(text: str) -> Type:
    if match := re.fullmatch(r"(.*?) ?(?:\(\*\))?\((.*)\)", text):
        inner = re.sub(r"\(\*\)\(.*?\)", lambda m: m[0].replace(", ", ","), match[2])
        parts = [] if inner == "void" else re.split(", " if "(" in inner else ", ?", inner)
        return Type(of=parse_type(match[1]), parameters=list(map(parse_type, parts)))
    if match := re.fullmatch(r"(.*?) ?\[(\d+)\]", text):
        return Type(of=parse_type(match[1]), count=int(match[2]))
    if match := re.fullmatch(r"(.*?) ?\*(const)?", text):
        return Type(of=parse_type(match[1]), is_const=bool(match[2]))
    name = text.removeprefix("const ")
    return Type(SPELLINGS.get(name, name), is_const=name != text)


def find_all(node: dict[str, Any], key: str) -> list[str]:
    own = [node[key]] if key in node else []
    return own + [found for inner in node.get("inner", []) for found in find_all(inner, key)]


def item_of(node: dict[str, Any], header: str) -> Item:
    inner = node.get("inner", [])
    comments = [part for part in inner if part.get("kind") == "FullComment"]
    words = " ".join(text for part in comments for text in find_all(part, "text")).split()
    item = Item(bare(node["name"]), header, " ".join(words))
    if node["kind"] == "EnumConstantDecl":
        item.value = int(find_all(node, "value")[0])
    elif node["kind"] == "FunctionDecl":
        item.type = parse_type(node["type"]["qualType"].split("(")[0].strip())
    elif "type" in node:
        item.type = parse_type(node["type"]["qualType"])
    item.members = [item_of(part, header) for part in inner if part["kind"].endswith("Decl")]
    return item


def read() -> Interface:
    interface, source = Interface(), ""
    sources = {path.stem: path.read_text() for path in sorted(HEADERS.glob("*.h"))}
    del sources["context"]  # It is for the programs that are sampled, and is no part of a library.
    for header, text in sources.items():
        source += f"#include <stackring/{header}.h>\n"
        for name, value in re.findall(r"^#define STACKRING_(\w+) (.+)", text, re.M):
            if value.startswith('"'):
                interface.texts[name] = value
            else:
                # Clang works out the value of an enum's member, and not that of a macro.
                source += f"enum macro_{name} {{ stackring_{name} = STACKRING_{name} }};\n"
    command = "clang -x c -w -fsyntax-only -fparse-all-comments -Xclang -ast-dump=json -I".split()
    tree = subprocess.check_output([*command, str(HEADERS.parent), "-"], input=source.encode())
    for node in json.loads(tree)["inner"]:
        name = node.get("name", "")
        if name.startswith("macro_"):
            interface.macros += item_of(node, "").members
        elif name.startswith("stackring_") and not node.get("inline"):
            pattern = rf"{name}\(" if node["kind"] == "FunctionDecl" else rf"^\w+ {name}( {{|;)"
            header = next(h for h, text in sources.items() if re.search(pattern, text, re.M))
            item = item_of(node, header)
            if node["kind"] == "FunctionDecl":
                interface.functions.append(item)
            else:
                (interface.enums if node["kind"] == "EnumDecl" else interface.structs)[
                    item.name
                ] = item
    return interface
