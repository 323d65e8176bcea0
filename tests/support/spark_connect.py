"""A real Spark Connect server, on loopback."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

from helpers import wait_for
from services import free_ports


@contextmanager
def running_spark_connect(folder):
    """Gives its address. Its executors work in a folder of their own."""
    import pyspark

    (port,), home = free_ports(1), folder / "spark"
    home.mkdir()
    settings = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": 4,
    }
    command = [f"{pyspark.__path__[0]}/bin/spark-submit", "--master", "local[2,4]"]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    command += [word for name, value in settings.items() for word in ("--conf", f"{name}={value}")]
    own = {"SPARK_HOME": pyspark.__path__[0], "SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    with (
        (home / "log").open("w") as log,
        subprocess.Popen(
            [*command, "spark-internal"], cwd=home, stdout=log, stderr=log, env=os.environ | own, start_new_session=True
        ) as server,
    ):

        def is_ready():
            assert server.poll() is None, (home / "log").read_text()[-2000:]
            with socket.socket() as client:
                return not client.connect_ex(("127.0.0.1", port))

        try:
            wait_for(is_ready, 200)
            yield f"sc://127.0.0.1:{port}"
        finally:
            os.killpg(server.pid, signal.SIGKILL)
