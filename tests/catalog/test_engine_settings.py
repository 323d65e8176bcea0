from types import SimpleNamespace

import pytest
from pyiceberg.catalog.noop import NoopCatalog

from calve.catalog.connection import Connection
from calve.catalog.engine_settings import spark_settings, trino_settings

SERVER, SCOPE = "https://login.example/token", "PRINCIPAL_ROLE:ALL"


def settings(properties):
    """Trino's, and those of Spark's catalog."""
    catalog = NoopCatalog("lake", **properties)
    catalog.list_namespaces, catalog.glue = list, SimpleNamespace(meta=SimpleNamespace(region_name="eu-west-1"))
    connection = Connection(catalog, None)
    spark = spark_settings(connection, with_secrets=False)
    return trino_settings(connection), {key.removeprefix("spark.sql.catalog.lake."): spark[key] for key in spark}


@pytest.mark.parametrize(
    "login",
    [
        {"credential": "ann:secret", "scope": SCOPE, "oauth2-server-uri": SERVER},
        {"auth": {"oauth2": {"client_id": "ann", "client_secret": "secret", "token_url": SERVER, "scope": SCOPE}}},
    ],
)
def test_a_rest_catalog_with_oauth_and_a_named_warehouse(login):
    trino, spark = settings({"uri": "https://catalog.example", "warehouse": "corpora", **login})
    oauth = {"credential": "${ENV:ICEBERG_CREDENTIAL}", "scope": SCOPE, "server-uri": SERVER}
    assert {key: trino[f"iceberg.rest-catalog.oauth2.{key}"] for key in oauth} == oauth
    assert (spark["scope"], spark["oauth2-server-uri"], spark["credential"]) == (SCOPE, SERVER, "${ICEBERG_CREDENTIAL}")
    assert trino["fs.native-s3.enabled"] == "true" and spark["io-impl"].endswith("S3FileIO")
    assert "secret" not in f"{trino}{spark}"


def test_glue():
    trino, spark = settings({"type": "glue", "glue.id": "111122223333", "warehouse": "s3://corpora/w"})
    assert trino == {
        "connector.name": "iceberg",
        "iceberg.catalog.type": "glue",
        "hive.metastore.glue.catalogid": "111122223333",
        "hive.metastore.glue.region": "eu-west-1",
        "hive.metastore.glue.default-warehouse-dir": "s3://corpora/w",
        "fs.native-s3.enabled": "true",
        "s3.region": "eu-west-1",
    }
    assert (spark["type"], spark["glue.id"], spark["client.region"]) == ("glue", "111122223333", "eu-west-1")


def test_tables_in_a_folder_need_no_s3():
    trino, spark = settings({"uri": "postgresql+psycopg://ann:secret@db/lake", "warehouse": "file:///lake"})
    assert trino["iceberg.jdbc-catalog.connection-url"] == spark["uri"] == "jdbc:postgresql://db:5432/lake"
    assert "s3" not in f"{trino}{spark}".lower() and "secret" not in f"{trino}{spark}"
