"""A purge in a bucket that keeps the old versions of objects, on a real S3 server."""

import os
import sys

import pytest
from decoded import decoded
from helpers import numbered
from lakehouse import read_configuration

import calve

pytestmark = pytest.mark.heavy
SECRET, BUCKET = b"Xanthippe", "versioned"


@pytest.fixture
def s3(s3_server):
    from botocore.session import get_session

    return get_session().create_client("s3", "us-east-1", endpoint_url=os.environ["AWS_ENDPOINT_URL"])


@pytest.fixture
def corpus(s3, project, monkeypatch):
    s3.create_bucket(Bucket=BUCKET, ObjectLockEnabledForBucket=True)  # Which turns versioning on.
    settings = {"TYPE": "sql", "URI": f"sqlite:///{project.folder}/catalog.db", "WAREHOUSE": f"s3://{BUCKET}/lake"}
    settings |= {"S3__ENDPOINT": os.environ["AWS_ENDPOINT_URL"], "S3__REGION": "us-east-1"}
    with monkeypatch.context() as patch:
        for key, value in settings.items():
            patch.setenv(f"PYICEBERG_CATALOG__VERSIONED__{key}", value)
        read_configuration()
        yield calve.Corpus("test", catalog="versioned")
    read_configuration()


def test_old_versions_go_or_the_purge_says_that_they_remain(s3, corpus, project, monkeypatch):
    def with_secret():
        listed = s3.list_object_versions(Bucket=BUCKET)["Versions"]
        own = (
            {"Bucket": BUCKET, "Key": each["Key"], "VersionId": each["VersionId"]} for each in listed if each["Size"]
        )
        return [
            each for each in own if SECRET in decoded(project.write("object", s3.get_object(**each)["Body"].read()))
        ]

    def fails(why):
        with pytest.raises(calve.CalveError, match=f"erased files remain under s3://{BUCKET}/lake.*{why}"):
            corpus.purge("sealed", yes=True)

    project.records("data/a.jsonl", [{"id": "sealed", "text": f"{SECRET.decode()} v. Doe."}, *numbered(3)])
    corpus.run(project.job(), workers=1)
    for body in (b"first", b"second"):
        s3.put_object(Bucket=BUCKET, Key="neighbour", Body=body)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "botocore.exceptions", None)
        fails("the extra `s3`")
    (held,) = with_secret()
    s3.put_object_legal_hold(**held, LegalHold={"Status": "ON"})
    fails("The store said")
    assert with_secret() == [held]

    s3.put_object_legal_hold(**held, LegalHold={"Status": "OFF"})
    corpus.purge("sealed", yes=True)
    assert with_secret() == []
    texts = corpus.sql("SELECT text FROM documents ORDER BY text")["text"].to_pylist()
    assert texts == [each["text"] for each in numbered(3)]
    assert len(s3.list_object_versions(Bucket=BUCKET, Prefix="neighbour")["Versions"]) == 2
