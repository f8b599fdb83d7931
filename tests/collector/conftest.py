import os
import tempfile
from pathlib import Path

import pytest
from fleet import Store


@pytest.fixture
def folder(host):
    """Any user may enter it."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o777)
        yield Path(name)


@pytest.fixture
def store(folder):
    with Store(folder) as running:
        yield running
