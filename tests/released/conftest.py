import pytest
from released.releases import unpack


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Call it with a release's name, to work in a copy of what that release wrote."""

    def enter(name):
        unpack(name, tmp_path)
        monkeypatch.chdir(tmp_path)
        return tmp_path

    return enter
