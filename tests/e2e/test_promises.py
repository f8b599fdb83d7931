"""What has been released stays: see docs/contributing.md."""

import pytest
from promises.surface import SURFACES, released


@pytest.mark.parametrize("name", SURFACES)
def test_nothing_released_has_changed_and_all_that_is_new_is_listed(request, need, name):
    need("clang", "go")
    now = set(SURFACES[name](request.getfixturevalue("host" if name == "sampler" else "shell")))
    assert not sorted(released(name) - now), "these are released, and have to stay as they are"
    assert not sorted(now - released(name)), "these are new: run tests/promises/surface.py"


def test_each_released_flag_is_still_taken(shell):
    for line in released("command"):
        result = shell.sh(f"stackring {line.replace('VALUE', '1')} --help", check=False)
        # A value may be wrong for its flag, but it has been taken as one.
        assert result.returncode == 0 or line.endswith("VALUE"), (line, result.stderr)
        assert "no option" not in result.stderr and "no command" not in result.stderr, line
