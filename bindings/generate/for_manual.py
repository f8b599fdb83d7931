"""The C reference: each header's comments as prose, and its declarations as code."""

import re
import textwrap
from collections.abc import Iterator

from headers import HEADERS, NOTICE, Interface

# format.h and protocol.h are left to SPEC.md.
ORDER = (
    "error version sampler reader symbolizer report ranking writer client server relay doctor table"
)
BOILERPLATE = r"#ifdef __cplusplus\n.*\n#endif\n|#(ifndef|include|endif).*\n|#define \w+_H\n"


def prose(comment: str) -> str:
    text = textwrap.dedent(re.sub(r"^ ?(/\*|\*/|\*)| \*/$", "", comment, flags=re.M)).strip()
    # What is indented is a table, which Markdown is to leave alone.
    return "\n\n".join(
        textwrap.indent(part, "  ")
        if part.startswith(" ")
        else re.sub(r"(?<!`)\b(stackring_\w+(\(\))?|STACKRING_\w+)(?![^`]*`[ .,:])", r"`\1`", part)
        for part in text.split("\n\n")
    )


def section(name: str) -> Iterator[str]:
    text = re.sub(BOILERPLATE, "", (HEADERS / f"{name}.h").read_text())
    yield f"## {name}.h"
    for block in filter(None, map(str.strip, text.split("\n\n"))):
        match = re.fullmatch(r"(/\*.*?\*/)?\n?(.*)", block, re.S)
        assert match
        comment, code = match.groups("")
        code = re.sub(r"\)\n\{.*", ");", code, flags=re.S)
        if not code or code.startswith("/*"):
            yield prose(comment)
        elif first := re.match(
            r"(?:struct|enum) (stackring_\w+) \{|[^(;]*?(stackring_\w+)\(", code
        ):
            assert comment or first[1], f"{first[2]} has no comment"
            yield f"### {first[1] or first[2]}\n\n```c\n{code}\n```\n\n{prose(comment)}".strip()
        elif code.startswith("#define"):
            yield f"```c\n{code}\n```\n\n{prose(comment)}".strip()


def files(interface: Interface) -> dict[str, str]:
    parts = [
        f"<!-- {NOTICE} -->\n# C reference",
        "Each header is included as `<stackring/NAME.h>`. [Embedding](embedding.md) says what to "
        "link,\nand [SPEC.md](../SPEC.md) describes the records of `format.h` and `protocol.h`.",
        " · ".join(f"[{name}.h](#{name}h)" for name in ORDER.split()),
        *(part for name in ORDER.split() for part in section(name)),
    ]
    return {"docs/reference.md": "\n\n".join(parts) + "\n"}
