"""The settings that lead Spark and Trino to a catalog."""

from collections.abc import Mapping

from calve.catalog.connection import Connection
from calve.catalog.errors import UsageError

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


def engine_name(connection: Connection) -> str:
    """What the engines call the catalog. A SQL catalog files its tables under this name."""
    return connection.catalog.name


def spark_settings(connection: Connection, *, with_secrets: bool) -> dict[str, str]:
    """Without secrets, each stands as `${VARIABLE}`."""
    kind, given = _describe(connection, None if with_secrets else "${%s}")
    names = {"uri": "uri", "warehouse": "warehouse", "user": "jdbc.user", "password": "jdbc.password"}
    names |= {
        name: name for name in (*_VARIABLES, "prefix", "scope", "oauth2-server-uri", "s3.endpoint") if name not in names
    }
    own = {"type": "rest" if kind == "rest" else "jdbc", **{names[key]: given[key] for key in names if key in given}}
    if is_s3 := _uses_s3(given):
        own |= {"io-impl": "org.apache.iceberg.aws.s3.S3FileIO", "client.region": given.get("s3.region", "us-east-1")}
        own |= {"s3.path-style-access": "true"} if "s3.endpoint" in given else {}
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
        raise UsageError("Trino cannot read a SQLite catalog. Use a PostgreSQL or REST catalog, with --catalog NAME.")
    if kind == "rest":
        prefix, names = "iceberg.rest-catalog.", {"token": "oauth2.token", "credential": "oauth2.credential"}
        own = {"security": "OAUTH2"} if names.keys() & given.keys() else {}
        own |= {"sigv4-enabled": "true"} if given.get("rest.sigv4-enabled", "").lower() == "true" else {}
        names |= {"uri": "uri", "warehouse": "warehouse", "prefix": "prefix", "rest.signing-name": "signing-name"}
    else:
        prefix, own = (
            "iceberg.jdbc-catalog.",
            {"catalog-name": engine_name(connection), "driver-class": "org.postgresql.Driver"},
        )
        names = {"uri": "connection-url", "user": "connection-user", "password": "connection-password"}
        names |= {"warehouse": "default-warehouse-dir"}
    own |= {names[key]: given[key] for key in names if key in given}
    settings = {"connector.name": "iceberg", "iceberg.catalog.type": "rest" if kind == "rest" else "jdbc"}
    settings |= {prefix + key: value for key, value in own.items()}
    if _uses_s3(given):
        names = {
            "s3.endpoint": "s3.endpoint",
            "s3.access-key-id": "s3.aws-access-key",
            "s3.secret-access-key": "s3.aws-secret-key",
        }
        settings |= {"fs.native-s3.enabled": "true", "s3.region": given.get("s3.region", "us-east-1")}
        settings |= {names[key]: given[key] for key in names if key in given}
        settings |= {"s3.path-style-access": "true"} if "s3.endpoint" in given else {}
    return settings


def _uses_s3(given: Mapping[str, str]) -> bool:
    return given.get("warehouse", "").startswith("s3") or not {"s3.endpoint", "s3.region"}.isdisjoint(given)


def _describe(connection: Connection, placeholder: str | None) -> tuple[str, dict[str, str]]:
    """The kind of catalog, and PyIceberg's properties, with a database's address in JDBC's terms."""
    from sqlalchemy.engine import make_url

    given = {key: str(value) for key, value in connection.catalog.properties.items()}
    given = {key.replace("client.", "s3."): value for key, value in given.items() if key.startswith("client.")} | given
    uri = given.get("uri", "")
    kind = "rest" if uri.startswith("http") else uri.partition(":")[0].partition("+")[0]
    if kind not in ("rest", *DRIVER_JARS):
        raise UsageError(f"calve writes settings for SQLite, PostgreSQL and REST catalogs, and {connection} is none.")
    if kind != "rest":
        url = make_url(uri)
        host = f"//{url.host or 'localhost'}:{url.port or 5432}/" if kind == "postgresql" else ""
        ssl = f"?sslmode={url.query['sslmode']}" if "sslmode" in url.query else ""
        given["uri"] = f"jdbc:{kind}:{host}{url.database}{ssl}"
        login = {"user": url.username, "password": url.password or url.query.get("password")}
        given |= {key: str(value) for key, value in login.items() if value}
    hidden = {key: placeholder % variable for key, variable in _VARIABLES.items() if placeholder and key in given}
    return kind, given | hidden
