import json

import pytest

from import_samples import Desk


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.fixture(scope="session")
def samples(fixtures):
    return fixtures / "imports"


@pytest.fixture
def log(samples):
    """An Inspect log to edit."""
    return json.loads((samples / "inspect.json").read_text())


@pytest.fixture
def promptfoo(samples):
    return json.loads((samples / "promptfoo.json").read_text())
