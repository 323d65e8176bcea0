"""A purge in a bucket that keeps the old versions of objects, on a real S3 server."""

import os
import sys

import pytest
from decoded import decoded
from helpers import numbered
from lakehouse import read_configuration, s3_proxy

import calve

pytestmark = pytest.mark.heavy
SECRET = "Xanthippe"


@pytest.fixture
def bucket(s3_server, project, monkeypatch, request):
    """The catalog `versioned` keeps a corpus in it, and reaches it through a proxy."""
    name = f"versioned-{abs(hash(request.node.name))}"
    s3_server.mkdir(name)
    s3_server.call_s3("put_bucket_versioning", Bucket=name, VersioningConfiguration={"Status": "Enabled"})
    with s3_proxy(os.environ["AWS_ENDPOINT_URL"]) as proxy, monkeypatch.context() as patch:
        settings = {"TYPE": "sql", "URI": f"sqlite:///{project.folder}/catalog.db", "WAREHOUSE": f"s3://{name}/lake"}
        for key, value in (settings | {"S3__ENDPOINT": proxy.url, "S3__REGION": "us-east-1"}).items():
            patch.setenv(f"PYICEBERG_CATALOG__VERSIONED__{key}", value)
        read_configuration()
        project.records("data/a.jsonl", [{"id": "sealed", "text": f"{SECRET} v. Doe."}, *numbered(3)])
        corpus = calve.Corpus("test", catalog="versioned")
        corpus.run(project.job(), workers=1)
        yield name, corpus, proxy
    read_configuration()


def versions_with_secret(s3, name, scratch):
    from botocore.session import get_session

    client, found = get_session().create_client("s3", "us-east-1", endpoint_url=s3.endpoint_url), []
    for each in client.list_object_versions(Bucket=name)["Versions"]:
        if each["Size"]:
            scratch.write_bytes(
                client.get_object(Bucket=name, Key=each["Key"], VersionId=each["VersionId"])["Body"].read()
            )
            found += [each["Key"]] * (SECRET.encode() in decoded(scratch))
    return found


@pytest.mark.parametrize("obstacle", [None, "no client", "refused"])
def test_old_versions_go_or_the_purge_says_that_they_remain(s3_server, bucket, tmp_path, monkeypatch, obstacle):
    name, corpus, proxy = bucket
    s3_server.pipe(f"{name}/neighbour", b"first")
    s3_server.pipe(f"{name}/neighbour", b"second")
    if obstacle:
        with monkeypatch.context() as patch, pytest.raises(calve.CalveError, match="erased files remain under s3://"):
            if obstacle == "no client":
                patch.setitem(sys.modules, "botocore.exceptions", None)
            else:
                patch.setenv("AWS_MAX_ATTEMPTS", "1")
                patch.setattr(proxy, "fails", lambda method, path: "?delete" in path)
            corpus.purge("sealed", yes=True)
        assert versions_with_secret(s3_server, name, tmp_path / "object")
    corpus.purge("sealed", yes=True)
    assert versions_with_secret(s3_server, name, tmp_path / "object") == []
    assert corpus.sql("SELECT text FROM documents ORDER BY text")[0].to_pylist() == [
        each["text"] for each in numbered(3)
    ]
    assert len(s3_server.call_s3("list_object_versions", Bucket=name, Prefix="neighbour")["Versions"]) == 2
