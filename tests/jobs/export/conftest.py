import pytest
from exported import make_corpus


@pytest.fixture(scope="session")
def _shared_corpus(tmp_path_factory):
    return make_corpus(tmp_path_factory.mktemp("exported"))


@pytest.fixture
def shared(_shared_corpus, tmp_path, monkeypatch, capsys):
    """One corpus for all the tests that only export it, each from a folder of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CALVE_WAREHOUSE", str(_shared_corpus.warehouse))
    _shared_corpus.capsys = capsys
    return _shared_corpus


@pytest.fixture
def tokenizer(shared):
    return shared.folder / "tokenizer"
