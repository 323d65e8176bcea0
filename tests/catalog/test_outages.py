import time
from contextlib import nullcontext

import pytest
import requests
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.exceptions import NoSuchTableError, ServiceUnavailableError, TooManyRequestsError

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


def test_a_throttled_commit_waits_as_long_as_it_is_asked_to_but_not_for_ever(pauses):
    throttled, response = TooManyRequestsError("slow down"), requests.Response()
    response.headers["Retry-After"] = "20"
    throttled.__cause__ = requests.HTTPError(response=response)
    assert failing_catalog(throttled).commit_table() == "answer"
    assert 20 <= pauses.pop() <= 30
    with pytest.raises(StorageError, match="slow down"):
        failing_catalog(*[TooManyRequestsError("slow down")] * 50).commit_table()
    assert 120 <= sum(pauses) < 170


@pytest.mark.parametrize(
    ("kind", "passes"),
    [
        ("NETWORK_CONNECTION", True),
        ("SLOW_DOWN", True),
        ("UNKNOWN (HTTP status 429)", True),
        ("UNKNOWN (HTTP status 502)", True),
        ("ACCESS_DENIED", False),
        ("NO_SUCH_BUCKET", False),
        ("UNKNOWN (HTTP status 301)", False),
        ("UNKNOWN (HTTP status 400)", False),
    ],
)
def test_only_the_stores_passing_errors_are_tried_again(pauses, kind, passes):
    catalog = failing_catalog(OSError(f"When reading key 'a': AWS Error {kind} during HeadObject operation: No body."))
    with nullcontext() if passes else pytest.raises(StorageError, match="The object store refused"):
        catalog.load_table("web.documents")
    assert len(pauses) == passes
