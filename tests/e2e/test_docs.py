"""Every example in the docs is run: here, or by the script that this names for it."""

import re

import pytest
from machines import BUILD, ROOT
from stream import ENDS

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("bindings/*/README.md")]
PAGES.append(ROOT / "tests/conformance/README.md")
# A line of an example, the file that runs it or its like, and what that file says.
ELSEWHERE = [
    (r"\./scripts/demo", ".ci/run", "scripts/demo"),
    (r"\./scripts/test", ".ci/run", "scripts/test"),
    (r"\./scripts/lint", ".ci/run", "scripts/lint"),
    (r"\./\.ci/run", ".ci/run", "export CI"),
    (r"\./scripts/build( && sudo cmake --install build)?$",
     "scripts/test", "cmake --install build"),
    (r"scripts/install-deps build &&", "scripts/install-deps", "python3-dev"),
    (r"pip install \.", "bindings/python/check", "pip wheel"),
    (r"bindings/\w+/check (test|lint)", "scripts/test", '"$binding" test'),
    (r"go get ", "bindings/go/check", "go get"),
    (r"cargo add ", "bindings/rust/check", "cargo add"),
    (r"go build \./examples/collector|sudo \./collector",
     "bindings/go/examples/collector/main_test.go", "func Test"),
    (r"python3 tests/conformance/check\.py", "bindings/go/check", "tests/conformance/check.py"),
]  # fmt: skip
OTHER_LANGUAGES = {
    "go": ("bindings/go/server_linux_test.go", "README.md"),
    "python": ("bindings/python/tests/test_examples.py", "README.md"),
    "rust,no_run": ("bindings/rust/check", "README.md"),
    "hex": ("tests/e2e/test_spec.py", "hex"),
}


def examples():
    for page in PAGES:
        for language, text in re.findall(r"^```(\S*)\n(.*?)^```", page.read_text(), re.M | re.S):
            if language:
                yield pytest.param(language, text, id=f"{page.relative_to(ROOT)}:{text.split()[0]}")


@pytest.mark.parametrize("language, text", examples())
def test_an_example_runs(host, need, language, text):
    """With a copy of the command, and a real process in the place of 4242."""
    need("xz", "setcap")
    lines = [line.split(" #")[0].strip() for line in text.splitlines()] * (language == "sh")
    elsewhere = [OTHER_LANGUAGES[language]] if language != "sh" else []
    for pattern, *where in ELSEWHERE:
        elsewhere += [where] * any(re.match(pattern, line) for line in lines)
        lines = [line for line in lines if not re.match(pattern, line)]
    for path, words in elsewhere:
        assert words in (ROOT / path).read_text()
    if lines:
        script = "\n".join(lines).replace("4242", "$!")
        result = host.sh(f"""set -o pipefail; sudo() {{ "$@"; }}
            mkdir build; cp {BUILD}/stackring build; head -c 1M {BUILD}/stackring >big.tar
            cp $PROGRAMS/deep worker; ./worker 3 1.5 &
            {script}""")
        assert "record" not in script or re.search(r"[1-9]\d+ samples in", result.stderr)
        assert "flamegraph" not in script or b"lzma_code" in host.fetch("xz.html")
        assert "jsonl" not in script or '"function":"leaf"' in result.stdout


def test_links_lead_somewhere():
    for page in PAGES:
        prose = re.sub(r"```.*?```|`.*?`", "code", page.read_text(), flags=re.S)
        for path, anchor in re.findall(r"\]\(([^)#:]*)#?([\w-]*)\)", prose):
            target = page.parent / path if path else page
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
            anchors = [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
            assert target.exists() and (not anchor or anchor in anchors), (page, path, anchor)


def test_each_end_and_loss_has_its_advice():
    text = (ROOT / "docs/ends.md").read_text()
    names = re.findall(
        r"STACKRING_(?:END|LOSS)_(\w+) =", (ROOT / "include/stackring/format.h").read_text()
    )
    assert len(names) > len(ENDS) and all(f"`{name.lower()}`" in text for name in names)
