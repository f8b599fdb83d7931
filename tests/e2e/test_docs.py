"""Every example in the docs is run: here, or by the script that this names for it."""

import re

import pytest
from machines import BUILD, ROOT
from served import NOBODY
from stream import ENDS

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("bindings/*/README.md")]
PAGES.append(ROOT / "tests/conformance/README.md")
REGRESSION = ROOT / "docs/finding-a-regression.md"
# A line of an example, the file that runs it or its like, and what that file says.
ELSEWHERE = [
    (r"\./scripts/demo", ".ci/run", "scripts/demo"),
    (r"\./scripts/test", ".ci/run", "scripts/test"),
    (r"\./scripts/lint", ".ci/run", "scripts/lint"),
    (r"\./\.ci/run", ".ci/run", "export CI"),
    (r"\./scripts/build( && sudo cmake --install build)?$",
     "scripts/test", "cmake --install build"),
    (r"scripts/install-deps build$", "scripts/test-install", "install-deps build"),
    (r"sudo stackring serve --socket agent|\./agent ", "tests/tutorial/check.py", '"serve"'),
    (r"cc -static ", "tests/e2e/test_embedding.py", "pkg-config --static --cflags --libs"),
    (r"go build -tags stackring_static", "bindings/go/check", "-tags stackring_static,netgo"),
    (r"pip install \.", "bindings/python/check", "pip wheel"),
    (r"bindings/\w+/check (test|lint)", "scripts/test", '"$binding" test'),
    (r"go get ", "bindings/go/check", "go get"),
    (r"cargo add ", "bindings/rust/check", "cargo add"),
    (r"go build \./examples/collector|sudo \./collector",
     "bindings/go/examples/collector/main_test.go", "func Test"),
    (r"\./scripts/collector$", "scripts/test-collector", "scripts/collector"),
    (r"sudo install .*collector/|echo STACKRING_STORE=|sudo systemctl enable",
     "tests/collector/test_deployment.py", "systemctl start stackring-collector"),
    (r"docker build -f collector/", "tests/collector/images.py", "{DEPLOY}/Containerfile"),
    (r"kubectl apply ", "tests/collector/test_pipeline.py", "{DEPLOY}/kubernetes.yaml"),
    (r"python3 tests/conformance/check\.py", "bindings/go/check", "tests/conformance/check.py"),
]  # fmt: skip
OTHER_LANGUAGES = {
    "go": ("bindings/go/server_linux_test.go", "README.md"),
    "python": ("bindings/python/tests/test_examples.py", "README.md"),
    "rust,no_run": ("bindings/rust/check", "README.md"),
    "hex": ("tests/e2e/test_spec.py", "hex"),
}


def blocks_of(page):
    return re.findall(r"^```(\S*)\n(.*?)^```", page.read_text(), re.M | re.S)


def examples():
    for page in [page for page in PAGES if page != REGRESSION]:
        for language, text in blocks_of(page):
            if language == "sh" or (language and page.stem not in ("reference", "tutorial")):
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
        assert "xz.html" not in script or b"lzma_code" in host.fetch("xz.html")
        assert "jsonl" not in script or '"function":"leaf"' in result.stdout


def test_the_tutorials_code_is_that_of_the_programs_that_are_tested():
    patterns = "examples/*.c", "bindings/*/examples/**/*.*", "bindings/rust/stackring/examples/*"
    programs = [path.read_text() for pattern in patterns for path in ROOT.glob(pattern)]
    blocks = [text for language, text in blocks_of(ROOT / "docs/tutorial.md") if language != "sh"]
    assert len(blocks) > 8
    for text in blocks:
        assert any(" ".join(text.split()) in " ".join(p.split()) for p in programs), text


def test_the_planted_regression_is_found_and_then_gone(host):
    steps = [text for language, text in blocks_of(REGRESSION) if language == "sh"]
    report, _, diff, listing, proof = (
        host.sh(f'umask 22; sudo() {{ "$@"; }}\n{step}').stdout for step in steps
    )
    assert "enough" not in host.sh("stackring report before").stderr, "its lines were kept"
    assert re.search(r"function\n.*%  been_here\n", report)
    callers = re.findall(r"^ +\+.* (\w+)$", diff.split("caller, with")[1], re.M)
    assert "been_here" in callers
    rows = re.findall(r"^ *(?:([\d.]+)%)? +([\d.]+)% +[\d.]+ \w+ +\d+ +(.*)", listing, re.M)
    in_calls = {text: float(total) - float(own or 0) for own, total, text in rows}
    assert max(in_calls, key=in_calls.get) == "int bit = pow(2, mem & 7);"
    assert re.search(r"^ +-.* 0 ns  pow", proof, re.M)
    assert host.sh("stackring diff before after --fail-above 5", check=False).returncode == 3


def as_user_with_sudo(host, script):
    """The rule that lets the user run sudo is in a mount namespace of the test's own."""
    (host.folder / "script").write_text(script)
    (host.folder / "sudoers").write_text("nobody ALL=(ALL) NOPASSWD: ALL\n")
    return host.sh(f"""chmod 440 sudoers; mkdir -p home/build; cp {BUILD}/stackring home/build
        head -c 1M {BUILD}/stackring >home/big.tar; chown -R nobody: home
        unshare -m bash -ec 'mount --bind sudoers /etc/sudoers; mount --bind home /mnt
            exec <script; cd /mnt
            setpriv --reuid nobody --regid nogroup --clear-groups bash -e'""")


def test_the_readmes_commands_work_for_a_user_with_sudo(host, need):
    need("sudo", "xz")
    (script,) = (text for _, text in blocks_of(ROOT / "README.md") if "record" in text)
    assert script.count("sudo") == script.count("record")
    as_user_with_sudo(host, script)
    status = (host.folder / "home/stackring.capture").stat()
    assert (status.st_uid, status.st_mode & 0o777) == (NOBODY, 0o600)
    assert b"lzma_code" in host.fetch("home/xz.html")


def test_sudo_gives_a_user_no_file_that_the_user_could_not_have_made(host, need):
    need("sudo")
    as_user_with_sudo(
        host,
        """sudo mkdir closed; sudo touch closed/old; ln -s closed/new link; ln -s closed/old to-old
        for out in closed/direct link to-old; do
            sudo build/stackring record -o $out -- true </dev/null
        done""",
    )
    files = list((host.folder / "home/closed").iterdir())
    assert len(files) == 3 and all(f.stat().st_uid == 0 and f.stat().st_size for f in files)


def test_the_manual_page_has_every_option(shell):
    page = (ROOT / "packaging/stackring.1").read_text().replace("\\-", "-")
    for command in re.findall(r"^  ([a-z]+)  ", shell.sh("stackring --help").stdout, re.M):
        text = shell.sh(f"stackring {command} --help").stdout
        for option in re.findall(r"^  +(?:-\w, )?(--[a-z-]+)", text, re.M):
            assert re.search(rf"^\.TP\n.*{option}(?![a-z-])", page, re.M), (command, option)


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
