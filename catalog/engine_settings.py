"""The settings that lead Spark and Trino to a catalog."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any, cast

from pyiceberg.exceptions import NoSuchTableError
from pyiceberg.table import Table

from calve.catalog.connection import Connection
from calve.catalog.errors import AccessRefused, UsageError
from calve.catalog.storage import is_in_s3

ICEBERG_VERSION = "1.12.0"
RUNTIME_JAR = f"org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:{ICEBERG_VERSION}"
AWS_JAR = f"org.apache.iceberg:iceberg-aws-bundle:{ICEBERG_VERSION}"
DRIVER_JARS = {"postgresql": "org.postgresql:postgresql:42.7.8", "sqlite": "org.xerial:sqlite-jdbc:3.50.3.0"}
_VARIABLES = {
    "password": "PGPASSWORD",
    "token": "ICEBERG_TOKEN",
    "credential": "ICEBERG_CREDENTIAL",
    "s3.access-key-id": "AWS_ACCESS_KEY_ID",
    "s3.secret-access-key": "AWS_SECRET_ACCESS_KEY",
    "s3.session-token": "AWS_SESSION_TOKEN",
}
"""Each secret, and the environment variable that printed settings name in its place."""
_PATH_STYLE, _VENDED = "s3.path-style-access", "vended"


def engine_name(connection: Connection) -> str:
    """What the engines call the catalog. A SQL catalog files its tables under this name."""
    return connection.catalog.name


def spark_settings(connection: Connection, *, with_secrets: bool) -> dict[str, str]:
    """Without secrets, each stands as `${VARIABLE}`."""
    kind, given = _describe(connection, None if with_secrets else "${%s}")
    same = (*_VARIABLES, "uri", "warehouse", "prefix", "scope", "oauth2-server-uri", "audience", "resource")
    names = {name: name for name in (*same, "glue.id", "glue.endpoint", "s3.endpoint", _PATH_STYLE)}
    names |= {"user": "jdbc.user", "password": "jdbc.password", "s3.region": "client.region"}
    own = {"type": _catalog_type(kind), **_renamed(given, names)}
    own |= _renamed(given, {"glue.region": "client.region"})  # Iceberg has one region for Glue and S3.
    own |= {"header.X-Iceberg-Access-Delegation": "vended-credentials"} if _VENDED in given else {}
    if is_s3 := "s3.region" in given:
        own["io-impl"] = "org.apache.iceberg.aws.s3.S3FileIO"
    if given.get("rest.sigv4-enabled", "").lower() == "true":
        own |= {"rest.auth.type": "sigv4", "rest.signing-region": given.get("rest.signing-region", "us-east-1")}
        own |= {key: given[key] for key in ("rest.signing-name",) if key in given}
        own |= {key.replace("s3.", "rest."): given[key] for key in _VARIABLES if key.startswith("s3.") and key in given}
    prefix = f"spark.sql.catalog.{engine_name(connection)}"
    return {
        "spark.jars.packages": ",".join([RUNTIME_JAR, *[AWS_JAR] * is_s3, *filter(None, [DRIVER_JARS.get(kind)])]),
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.session.timeZone": "UTC",
        prefix: "org.apache.iceberg.spark.SparkCatalog",
        **{f"{prefix}.{key}": value for key, value in own.items()},
    }


def trino_settings(connection: Connection) -> dict[str, str]:
    """Each secret stands as `${ENV:VARIABLE}`, which Trino fills in itself."""
    kind, given = _describe(connection, "${ENV:%s}")
    if kind == "sqlite":
        raise UsageError(
            "Trino cannot read a SQLite catalog. Use a PostgreSQL, REST or Glue catalog, with --catalog NAME."
        )
    if kind == "rest":
        prefix, own = "iceberg.rest-catalog.", {}
        if "credential" in given:  # Trino takes either, and a scope only with a credential.
            names = {"credential": "oauth2.credential", "scope": "oauth2.scope"}
            own = {"security": "OAUTH2", **_renamed(given, names | {"oauth2-server-uri": "oauth2.server-uri"})}
        elif "token" in given:
            own = {"security": "OAUTH2", "oauth2.token": given["token"]}
        own |= {"sigv4-enabled": "true"} if given.get("rest.sigv4-enabled", "").lower() == "true" else {}
        names = {"uri": "uri", "warehouse": "warehouse", "prefix": "prefix", "rest.signing-name": "signing-name"}
        names[_VENDED] = "vended-credentials-enabled"
    elif kind == "glue":
        prefix, own = "hive.metastore.glue.", {}
        names = {"glue.id": "catalogid", "glue.region": "region", "glue.endpoint": "endpoint-url"}
        names["warehouse"] = "default-warehouse-dir"
    else:
        prefix = "iceberg.jdbc-catalog."
        own = {"catalog-name": engine_name(connection), "driver-class": "org.postgresql.Driver"}
        names = {"uri": "connection-url", "user": "connection-user", "password": "connection-password"}
        names["warehouse"] = "default-warehouse-dir"
    settings = {"connector.name": "iceberg", "iceberg.catalog.type": _catalog_type(kind)}
    settings |= {prefix + key: value for key, value in (own | _renamed(given, names)).items()}
    if "s3.region" in given:
        names = {"s3.access-key-id": "s3.aws-access-key", "s3.secret-access-key": "s3.aws-secret-key"}
        names = {} if "s3.session-token" in given else names  # Trino takes temporary keys only from its environment.
        names |= {name: name for name in ("s3.region", "s3.endpoint", _PATH_STYLE)}
        settings |= {"fs.native-s3.enabled": "true", **_renamed(given, names)}
    return settings


def _catalog_type(kind: str) -> str:
    return "jdbc" if kind in DRIVER_JARS else kind


def _renamed(given: Mapping[str, str], names: Mapping[str, str]) -> dict[str, str]:
    return {name: given[key] for key, name in names.items() if key in given}


def _describe(connection: Connection, placeholder: str | None) -> tuple[str, dict[str, str]]:
    """The kind of catalog, and PyIceberg's properties in one spelling. They have `s3.region` if S3 is needed."""
    properties = connection.catalog.properties
    given = {key: str(value) for key, value in properties.items()}
    given = {key.replace("client.", "s3."): value for key, value in given.items() if key.startswith("client.")} | given
    uri = given.get("uri", "")
    kind = "rest" if uri.startswith("http") else uri.partition(":")[0].partition("+")[0]
    if given.get("type", "").lower() == "glue":
        kind, given["glue.region"] = "glue", cast(Any, connection.catalog).glue.meta.region_name
    elif kind in DRIVER_JARS:
        given |= _in_jdbc_terms(kind, uri)
    elif kind != "rest":
        raise UsageError(
            f"calve writes settings for SQLite, PostgreSQL, REST and Glue catalogs, and {connection} is none."
        )
    elif oauth := properties.get("auth", {}).get("oauth2"):
        given |= {"credential": f"{oauth['client_id']}:{oauth['client_secret']}"}
        given |= _renamed(oauth, {"token_url": "oauth2-server-uri", "scope": "scope"})
    given |= _store(connection, given)
    hidden = {key: placeholder % variable for key, variable in _VARIABLES.items() if placeholder and key in given}
    return kind, given | hidden


def _in_jdbc_terms(kind: str, uri: str) -> dict[str, str]:
    from sqlalchemy.engine import make_url

    url = make_url(uri)
    host = f"//{url.host or 'localhost'}:{url.port or 5432}/" if kind == "postgresql" else ""
    ssl = f"?sslmode={url.query['sslmode']}" if "sslmode" in url.query else ""
    login = {"user": url.username, "password": url.password or url.query.get("password")}
    return {"uri": f"jdbc:{kind}:{host}{url.database}{ssl}"} | {
        key: str(value) for key, value in login.items() if value
    }


def _store(connection: Connection, given: Mapping[str, str]) -> dict[str, str]:
    """How calve itself reaches a corpus in S3, of which a REST catalog may tell only when it gives a table."""
    from calve.catalog.credentials import client_options, is_vended

    found = _renamed(given, {"s3.endpoint": "s3.endpoint"})
    tables = _documents_tables(connection)
    first = next(tables, None)
    if table := next((each for each in chain([first], tables) if each and is_in_s3(each.location())), None):
        options = client_options(table)
        found |= {"s3.region": options["region"] or "us-east-1"} | ({_VENDED: "true"} if is_vended(table) else {})
        found |= {"s3.endpoint": options["endpoint_override"]} if options["endpoint_override"] else {}
    elif "s3.endpoint" in given or (first is None and not given.get("warehouse", "").startswith(("file:", "/"))):
        found["s3.region"] = given.get("s3.region") or given.get("glue.region") or "us-east-1"
    if "s3.endpoint" in found:
        found[_PATH_STYLE] = str(given.get("s3.force-virtual-addressing", "").lower() != "true").lower()
    return found


def _documents_tables(connection: Connection) -> Iterator[Table]:
    for namespace in () if connection.warehouse else connection.catalog.list_namespaces():
        with suppress(NoSuchTableError, AccessRefused):
            yield connection.catalog.load_table((*namespace, "documents"))
