"""Lists what programs may rely on, a fact on each line. The .txt files here hold what is released.

Run it as root, after a build, to add what is new to those files. It never removes a line.
"""

import enum
import gzip
import inspect
import json
import re
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
sys.path[:0] = [str(ROOT / "tests/e2e"), str(ROOT / "tests"), str(ROOT / "bench")]

from conformance.check import stream_of  # noqa: E402
from machines import Host  # noqa: E402
from protobuf_fields import fields  # noqa: E402

# Besides those that start with their own size, the library may add fields to these.
GROWING = {
    f"stackring_{name}"
    for name in ("finding", "location", "rank", "ranking", "report_part", "shortfall")
}


def c(shell):
    """Signatures from clang; offsets, sizes and values from a program that prints them."""
    headers = sorted((ROOT / "include/stackring").glob("*.h"))
    includes = "".join(f"#include <stackring/{header.name}>\n" for header in headers)
    (shell.folder / "all.c").write_text(includes)
    clang = f"clang -I {ROOT}/include"
    tree = json.loads(shell.sh(f"{clang} -Xclang -ast-dump=json -fsyntax-only all.c").stdout)
    defined = shell.sh(f"{clang} -dM -E all.c").stdout
    facts = [(f"header {header.name}", None) for header in headers]
    for name, arguments, text in re.findall(r"define (STACKRING_\w+)(\(.*?\))? (.+)", defined):
        if arguments or text.startswith('"'):
            facts += [(f"macro {name}{arguments} {text}", None)] * (name != "STACKRING_VERSION")
        else:
            facts.append((f"constant {name} =", name))
    for node in tree["inner"]:
        name, inner = node.get("name", ""), node.get("inner", [])
        # A header's own helpers end with an underscore.
        if not name.startswith("stackring_") or name.endswith("_"):
            continue
        members = [member for member in inner if "name" in member]
        if node["kind"] == "FunctionDecl":
            facts.append((f"function {name}: {node['type']['qualType']}", None))
        elif node["kind"] == "EnumDecl":
            facts += [(f"constant {name}.{m['name']} =", m["name"]) for m in members]
        elif members:
            facts += [
                (f"field {name}.{m['name']}: {m['type']['qualType']} at",
                 f"offsetof(struct {name}, {m['name']})")
                for m in members
            ]  # fmt: skip
            if name not in GROWING and members[0]["name"] != "size":
                facts.append((f"size of {name} =", f"sizeof(struct {name})"))
    prints = "".join(f'printf("%llu\\n", (unsigned long long)({v or 0}));' for _, v in facts)
    (shell.folder / "print.c").write_text(f"{includes}int main(void) {{ {prints} }}")
    values = shell.sh(f"{clang} print.c -o print; ./print").stdout.split()
    for (fact, value), number in zip(facts, values, strict=True):
        yield fact.replace("_Bool", "bool").replace(" [", "[") + (f" {number}" if value else "")
    yield from re.findall(r"^(stackring_take_stack\(.*\))", (headers[0]).read_text(), re.M)


def command(shell):
    for name in re.findall(r"^  ([a-z]+)  ", shell.sh("stackring --help").stdout, re.M):
        yield name
        text = shell.sh(f"stackring {name} --help").stdout
        for short, long, value in re.findall(
            r"^  +(?:(-\w), )?(--[a-z][\w-]*)( [A-Z]+\b)?", text, re.M
        ):
            yield from (f"{name} {flag}{' VALUE' * bool(value)}" for flag in (short, long) if flag)


def fields_of(path, value):
    if isinstance(value, dict):
        for key, member in value.items():
            yield from fields_of(f"{path}.{key}", member)
    elif isinstance(value, list):
        for member in value:
            yield from fields_of(f"{path}[]", member)
    elif value is not None:
        yield f"{path}: {type(value).__name__}"


def strings_of(message, *path):
    """The strings of a protobuf message that these field numbers lead to."""
    for number, value in fields(message):
        if number == path[0]:
            yield from strings_of(value, *path[1:]) if path[1:] else [value.decode()]


def output(shell):
    """Of the frozen streams, in which everything that can be reported occurs."""
    yield from fields_of("table", json.loads(shell.sh("stackring table --json /bin/sh").stdout))
    for case in "attributes", "definitions", "pairs", "sources", "recorded-1":
        (shell.folder / "in").write_bytes(stream_of(ROOT / f"tests/conformance/{case}.hex")[1])
        for format in "jsonl", "stats":
            for line in shell.sh(f"stackring report in --format {format}").stdout.splitlines():
                yield from fields_of(format, json.loads(line))
        if case != "definitions":
            continue
        shell.sh("for f in pprof otlp; do stackring report in --format $f -o $f; done")
        yield from (
            f"pprof has {s!r}" for s in strings_of(gzip.decompress(shell.fetch("pprof")), 6)
        )
        for path in (2, 5), (2, 6, 2, 1):  # its strings, and its attributes' values
            yield from (f"otlp has {s!r}" for s in strings_of(shell.fetch("otlp"), *path))
        yield from (f"otlp resource has {s}" for s in strings_of(shell.fetch("otlp"), 1, 1, 1, 1))
    refusal = shell.sh("stackring report in --format none", check=False).stderr
    yield from (f"format {name}" for name in refusal.split("one of ")[1].strip().split(", "))


def sampler(shell):
    counters = shell.sh("echo counters | driver out").stdout
    yield from (f"counter {line.split()[0]}" for line in counters.splitlines())
    findings = re.findall(r"^[a-zA-Z]+ +(\w+)", shell.sh("stackring doctor").stdout, re.M)
    yield from (f"finding {name}" for name in findings)


def declarations(text, is_public):
    """Each public line of source that a formatter has laid out, after the block that it is in."""
    block = ""
    for line in text.splitlines():
        words = " ".join(line.split("//")[0].split())
        if words and not line[0].isspace():
            block = ""
        if words and is_public(block, words):
            yield (block + " " + words.rstrip(" {,;")).strip()
        if words.endswith(("{", "(")) and not line[0].isspace():
            block = words


def go(shell):
    for package in ".", "native":
        text = shell.sh(f"go doc -C {ROOT}/bindings/go/{package} -all").stdout
        code = "\n".join(re.findall(r"^(?:(?:func|type|const|var) |\t|[)}]).*", text, re.M))
        for line in declarations(
            code, lambda block, words: words not in ("}", ")") and words[-1] != "("
        ):
            yield f"{package}: {line.split(' = errors.New')[0]}"


def rust(shell):
    def is_public(block, words):
        is_member = re.match(r"pub enum|codes!", block) and re.match(r"[A-Z]", words)
        return is_member or re.match(r"pub (?!use |mod )|impl.* for ", words)

    source = ROOT / "bindings/rust/stackring/src"
    for path in sorted(source.rglob("*.rs")):
        # A row of the macro accessors! ends with where its value comes from.
        text = re.sub(r"(pub fn .*) = \w+\(.*\);", r"\1;", path.read_text())
        text = re.sub(r"pub (unsafe )?fn [^{;]*", lambda m: " ".join(m[0].split()) + " ", text)
        text = re.sub(
            r"^(pub struct \w+[^(\n]*)\((?!pub ).*|\(pub\(super\).*", r"\1", text, flags=re.M
        )
        if path.name not in ("ffi.rs", "macros.rs"):
            yield from declarations(text.replace("( ", "(").replace(", )", ")"), is_public)
    for names in re.findall(
        r"^pub (?:use|mod) (?:\w+::)?([^;]*);", (source / "lib.rs").read_text(), re.M
    ):
        yield from (f"exports {name}" for name in re.findall(r"\w+", names))


def parameters_of(name, function):
    yield name
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        where = "by name" if parameter.kind >= parameter.KEYWORD_ONLY else f"at {position}"
        yield f"{name}({parameter.name}) {where}"
        if parameter.default is not parameter.empty:
            yield f"{name}({parameter.name}) is optional"


def python(shell):
    sys.path.insert(0, str(ROOT / "bindings/python/src"))
    import stackring

    for name in stackring.__all__:
        thing = getattr(stackring, name)
        yield from parameters_of(name, thing) if inspect.isfunction(thing) else [name]
        if not inspect.isclass(thing):
            continue
        yield from (
            f"{name} is a {base.__name__}" for base in thing.__bases__ if base.__name__[0] != "_"
        )
        for owner in (base for base in thing.__mro__ if base.__module__.startswith("stackring")):
            for member, value in {**vars(owner).get("__annotations__", {}), **vars(owner)}.items():
                is_special = re.fullmatch(r"__(init|a?iter|a?enter|a?exit|str)__", member)
                if isinstance(value, enum.Enum):
                    yield f"{name}.{member} = {value.value}"
                elif inspect.isfunction(value) and (is_special or member[0] != "_"):
                    yield from parameters_of(f"{name}.{member}", value)
                elif member[0] != "_":
                    yield f"{name}.{member}"
        yield from (
            f"{name}[{i}] is {field}" for i, field in enumerate(getattr(thing, "_fields", ()))
        )


def streams(shell):
    cases = "*.hex *.json"
    yield from shell.sh(f"cd {ROOT}/tests/conformance; sha256sum {cases}").stdout.splitlines()


SURFACES = {f.__name__: f for f in (c, command, output, sampler, go, rust, python, streams)}


def released(name):
    return set((HERE / f"{name}.txt").read_text().splitlines())


if __name__ == "__main__":
    for name, surface in SURFACES.items():
        (HERE / f"{name}.txt").touch()
        with tempfile.TemporaryDirectory() as folder:
            lines = released(name) | set(surface(Host(Path(folder))))
        (HERE / f"{name}.txt").write_text("".join(f"{line}\n" for line in sorted(lines)))
