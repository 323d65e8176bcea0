"""Starts Spark, quietly, and on loopback if it is this machine's own."""

import os
import re
import shutil
import socket
import sys
from collections.abc import Mapping
from typing import Any

from calve.catalog.errors import CalveError, UsageError
from calve.catalog.outages import without_passwords
from calve.jobs.engines.protocol import NO_TELEMETRY
from calve.transforms.extras import require
from calve.transforms.operations.user_code import stdout_to_stderr

_ATTEMPTS = 8
"""Of a task. A model's worker needs five to find and mark a fatal document."""
SQL_SETTINGS = {"spark.sql.session.timeZone": "UTC", "spark.sql.ansi.enabled": "true"}
"""What translated SQL counts on."""


def start_spark(master: str | None, workers: int | None, settings: Mapping[str, str]) -> Any:
    """Under spark-submit, the master and the settings given there hold."""
    sql = require("pyspark.sql", extra="spark", purpose="Spark")
    if (
        remote := master
        if master and master.startswith("sc://")
        else None
        if master
        else os.environ.get("SPARK_REMOTE")
    ):
        return _connect(remote, settings)
    is_submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    if not (is_submitted or os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise UsageError("Spark needs Java 17 or later. Install it, or set JAVA_HOME.")
    master = master or (None if is_submitted else f"local[{workers or '*'},{_ATTEMPTS}]")
    options = {
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        "spark.task.maxFailures": str(_ATTEMPTS),
    }
    options |= {f"spark.executorEnv.{name}": value for name, value in NO_TELEMETRY.items()}
    options |= {"spark.cores.max": str(workers)} if workers else {}
    if master and (master.startswith("local") or re.match(r"spark://(127\.0\.0\.1|localhost):", master)):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        options["spark.executorEnv.PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
    if master and master.startswith("local"):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        options |= {"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1", "spark.sql.shuffle.partitions": "16"}
    builder = sql.SparkSession.builder.appName("calve").config(map={**options, **SQL_SETTINGS, **settings})
    try:
        with stdout_to_stderr():
            return (builder.master(master) if master else builder).getOrCreate()
    except Exception as error:  # Java's errors come in several wrappers.
        raise CalveError(f"Spark did not start: {summary(error)}") from None


def _connect(address: str, settings: Mapping[str, str]) -> Any:
    require("grpc_status", extra="spark", purpose="Spark Connect")
    from pyspark.sql.connect.client import DefaultChannelBuilder
    from pyspark.sql.connect.session import SparkSession

    try:
        server = DefaultChannelBuilder(address)
        # The client would go on trying for ten minutes.
        socket.create_connection((server.host.strip("[]"), int(server.endpoint.rpartition(":")[2])), timeout=10).close()
        return SparkSession.builder.remote(address).config(map={**SQL_SETTINGS, **settings}).create()
    except Exception as error:  # The address may hold a token, and so may the error.
        place = address.partition("/;")[0].partition(";")[0]
        raise CalveError(f"Cannot reach Spark Connect at {place}: {summary(error).replace(address, place)}") from None


def is_connect(session: Any) -> bool:
    return type(session).__module__.startswith("pyspark.sql.connect")


def summary(error: BaseException) -> str:
    """A Java error without its stack."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip() and not line.startswith(("\t", "  "))]
    told = [line for line in lines if not line.startswith("An error occurred while calling")]
    causes = [line for line in told[1:] if re.match(r"\w+Error: |Caused by", line)]
    return without_passwords(" ".join([*told[:1], *causes[-1:]]).removeprefix(": ")[:700]) or type(error).__name__
