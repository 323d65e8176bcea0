import time

import pytest
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.exceptions import NoSuchTableError, ServiceUnavailableError

from calve.catalog.errors import StorageError
from calve.catalog.outages import guard


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(time, "sleep", taken.append)
    return taken


def failing_catalog(*errors):
    """Its reads and its commits raise these errors in turn, and then answer."""
    waiting, catalog = list(errors), NoopCatalog("lake")

    def call(*_):
        if waiting:
            raise waiting.pop(0)
        return "answer"

    catalog.load_table = catalog.commit_table = call
    return guard(catalog)


def test_a_read_outlasts_a_short_outage(pauses):
    assert failing_catalog(*[ServiceUnavailableError("busy")] * 5).load_table("web.documents") == "answer"
    assert pauses == [0.5, 1, 2, 4, 8]


def test_a_longer_outage_is_reported_without_the_password(pauses):
    catalog = failing_catalog(*[ServiceUnavailableError("postgresql://ann:secret@db is down")] * 6)
    with pytest.raises(StorageError, match=r"Catalog 'lake' does not answer \(postgresql://ann:\*\*\*@db is down\)"):
        catalog.load_table("web.documents")


def test_neither_a_commit_nor_a_plain_refusal_is_tried_again(pauses):
    with pytest.raises(StorageError):
        failing_catalog(ServiceUnavailableError("busy")).commit_table()
    with pytest.raises(NoSuchTableError):
        failing_catalog(NoSuchTableError()).load_table("web.documents")
    assert pauses == []
