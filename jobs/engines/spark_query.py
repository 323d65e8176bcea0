"""Runs plain SQL on Spark, with Iceberg's runtime.

It takes a process of its own, since a JVM that is running already cannot take on the runtime.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Generator, Mapping
from pathlib import Path

import pyarrow as pa

from calve.catalog.errors import CalveError
from calve.jobs.engines.spark_session import start_spark, summary
from calve.tables.columns import cast_column
from calve.transforms.extras import require_installed


def spark_batches(
    sql: str, schema: pa.Schema, master: str | None, settings: Mapping[str, str]
) -> Generator[pa.RecordBatch, None, None]:
    require_installed("pyspark", extra="spark", purpose="Spark")
    with tempfile.TemporaryDirectory(prefix="scratch-") as folder:
        # On stdin, because the settings hold secrets.
        request = json.dumps({"sql": sql, "master": master, "settings": settings, "folder": folder})
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__], input=request, capture_output=True, text=True, env=environment
        )
        if done.returncode:
            problem = Path(folder, "error")
            unresolved = "".join(f" {line.strip(': ')}" for line in done.stderr.splitlines() if ": not found" in line)
            raise CalveError(
                problem.read_text() + unresolved if problem.exists() else f"Spark failed: {done.stderr[-500:]}"
            )
        with pa.ipc.open_stream(Path(folder, "rows")) as rows:
            for batch in rows:
                yield pa.RecordBatch.from_arrays(list(map(cast_column, batch.columns, schema.types)), schema=schema)


def _serve(sql: str, master: str | None, settings: dict[str, str], folder: str) -> int:
    # Spark puts its first settings on Java's command line, where other users could read a secret.
    later = {key: settings.pop(key) for key in list(settings) if key.startswith("spark.sql.catalog.")}
    try:
        spark = start_spark(master, None, settings)
        for key, value in later.items():
            spark.conf.set(key, value)
        frame = spark.sql(sql)
        rows = frame.toDF(*map(str, range(len(frame.columns)))).toArrow()
    except Exception as error:  # Java's errors come in several wrappers.
        Path(folder, "error").write_text(
            str(error) if isinstance(error, CalveError) else f"Spark failed: {summary(error)}"
        )
        return 1
    with pa.ipc.new_stream(Path(folder, "rows"), rows.schema) as file:
        file.write_table(rows)
    return 0


if __name__ == "__main__":
    sys.exit(_serve(**json.load(sys.stdin)))
