#!/usr/bin/env python
"""A real lakehouse on loopback: PostgreSQL, S3 and a REST catalog (SeaweedFS), and Trino.

    eval "$(infra/lakehouse.py up)"    then: calve run fineweb --input crawl --catalog lake
    infra/lakehouse.py down

It has two catalogs: `lake` is PostgreSQL's, and `rest` the REST one. Both keep their tables in S3. Its data stays in
the folder until that is deleted. It needs infra/install-programs, and a Python with calve[postgres].
"""

import argparse
import json
import os
import secrets
import shlex
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import yaml

SERVICES = Path(__file__).resolve().parents[1] / ".services"
WEED_PORTS = [
    *(f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")),
    "s3.port.iceberg",
]
KEY = "calve"
# PostgreSQL refuses to run as root. In a user namespace of its own, it is not.
NOT_ROOT = ["unshare", "--user", "--map-user=1000"] if os.getuid() == 0 else []


def read_state(folder: Path) -> dict[str, Any]:
    """Ports and the password are chosen once, since tables' metadata outlives a restart."""
    if not (folder / "state.json").exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with ExitStack() as stack:
            listeners = {
                name: stack.enter_context(socket.create_server(("127.0.0.1", 0)))
                for name in (*WEED_PORTS, "postgres", "trino")
            }
            ports = {name: listener.getsockname()[1] for name, listener in listeners.items()}
        (folder / "state.json").write_text(json.dumps({"ports": ports, "secret": secrets.token_hex(12)}))
    return json.loads((folder / "state.json").read_text())


def environment(folder: Path, state: dict[str, Any]) -> dict[str, str]:
    return {
        "PYICEBERG_HOME": str(folder),
        "CALVE_TRINO": f"http://127.0.0.1:{state['ports']['trino']}",
        "PGPASSWORD": state["secret"],
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": state["secret"],
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{state['ports']['s3.port']}",
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def write_catalogs(folder: Path, state: dict[str, Any]) -> None:
    ports, secret = state["ports"], state["secret"]
    login = {"access-key-id": KEY, "secret-access-key": secret, "region": "us-east-1"}
    s3 = {"s3.endpoint": os.environ["AWS_ENDPOINT_URL"], **{f"s3.{key}": value for key, value in login.items()}}
    database = f"postgresql+psycopg://calve:{secret}@127.0.0.1:{ports['postgres']}/postgres"
    signing = {"rest.sigv4-enabled": "true", "rest.signing-name": "s3", "rest.signing-region": "us-east-1"}
    signing |= {f"client.{key}": value for key, value in login.items()}
    catalogs = {
        "lake": {"type": "sql", "uri": database, "warehouse": "s3://lake/warehouse", **s3},
        "rest": {
            "type": "rest",
            "uri": f"http://127.0.0.1:{ports['s3.port.iceberg']}",
            "warehouse": "s3://tables/",
            "prefix": "tables",
            **signing,
            **s3,
        },
    }
    (folder / ".pyiceberg.yaml").write_text(yaml.safe_dump({"catalog": catalogs}))


def running(folder: Path, name: str) -> int | None:
    """Its process id. One that the system has given to another program since does not count."""
    with suppress(OSError):
        pid = int((folder / f"{name}.pid").read_text())
        if Path(f"/proc/{pid}/cwd").resolve().is_relative_to(folder):
            return pid
    return None


def start(folder: Path, name: str, command: Sequence[object], is_ready: Callable[[], object], **variables: str) -> None:
    if running(folder, name):
        return
    with (folder / f"{name}.log").open("w") as log:
        own = {**os.environ, "LD_LIBRARY_PATH": "", **variables}
        quiet = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        process = subprocess.Popen(list(map(str, command)), cwd=folder, env=own, start_new_session=True, **quiet)
    (folder / f"{name}.pid").write_text(str(process.pid))
    for _ in range(900):
        with suppress(OSError):
            if is_ready():
                return
        if process.poll() is not None:
            break
        time.sleep(0.2)
    sys.exit(f"{name} did not start:\n{(folder / f'{name}.log').read_text()[-2000:]}")


def start_postgres(folder: Path, state: dict[str, Any]) -> None:
    data, port = folder / "postgres", str(state["ports"]["postgres"])
    if not data.exists():
        (folder / "password").write_text(state["secret"])
        login = [
            "--username=calve",
            "--auth=scram-sha-256",
            f"--pwfile={folder}/password",
            "--no-sync",
            "--encoding=UTF8",
        ]
        subprocess.run([*NOT_ROOT, SERVICES / "bin/initdb", "-D", data, *login], check=True, stdout=subprocess.DEVNULL)
    ready = [SERVICES / "bin/pg_isready", "-q", "-h", "127.0.0.1", "-p", port]
    command = [*NOT_ROOT, SERVICES / "bin/postgres", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", ""]
    start(folder, "postgres", command, lambda: not subprocess.call(ready))


def start_s3(folder: Path, state: dict[str, Any]) -> None:
    ports, weed, is_new = state["ports"], SERVICES / "bin/weed", not (folder / "s3").exists()
    (folder / "s3").mkdir(exist_ok=True)
    identity = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": state["secret"]}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    command = [weed, "server", f"-dir={folder}/s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=1000", "-s3", f"-s3.config={folder}/s3.json"]
    command += [f"-{name}={ports[name]}" for name in WEED_PORTS]
    start(folder, "s3", command, lambda: not socket.create_connection(("127.0.0.1", ports["s3.port.iceberg"])).close())
    if is_new:
        master = f"-master=127.0.0.1:{ports['master.port']}.{ports['master.port.grpc']}"
        buckets = "s3.bucket.create -name lake\ns3tables.bucket -create -name tables -account 000000000000\n"
        subprocess.run([weed, "shell", master], input=buckets, text=True, check=True, capture_output=True)


def start_trino(folder: Path, state: dict[str, Any]) -> None:
    home, url, root = SERVICES / "opt/trino-server", os.environ["CALVE_TRINO"], folder / "trino"
    (root / "etc/catalog").mkdir(parents=True, exist_ok=True)
    if not (root / "plugin").exists():  # With this plugin alone it starts in a third of the time.
        (root / "plugin").mkdir()
        (root / "plugin/iceberg").symlink_to(home / "plugin/iceberg")
    connect = [sys.executable, "-m", "calve", "connect", "trino", "--catalog", "lake"]
    (root / "etc/catalog/lake.properties").write_bytes(subprocess.check_output(connect))
    (root / "etc/config.properties").write_text(
        f"http-server.http.port={state['ports']['trino']}\ndiscovery.uri={url}\n"
    )
    node = {"node.environment": "calve", "node.bind-ip": "127.0.0.1", "node.internal-address": "127.0.0.1"}
    node |= {"plugin.dir": "plugin", "config": "etc/config.properties", "jdk.attach.allowAttachSelf": "true"}
    java = [
        SERVICES / "lib/jvm/bin/java",
        "-Xmx2G",
        "-XX:TieredStopAtLevel=1",
        *(f"-D{key}={value}" for key, value in node.items()),
    ]

    def is_ready() -> bool:
        with urllib.request.urlopen(f"{url}/v1/info") as reply:
            return not json.load(reply)["starting"]

    start(folder, "trino", ["env", "-C", root, *java, "-cp", f"{home}/lib/*", "io.trino.server.TrinoServer"], is_ready)


def stop(folder: Path, name: str) -> None:
    if pid := running(folder, name):
        # The others keep their data safe themselves, and Trino has none.
        os.kill(pid, {"postgres": signal.SIGINT, "s3": signal.SIGTERM, "trino": signal.SIGKILL}[name])
        while running(folder, name):
            time.sleep(0.1)


def main() -> None:
    starts = {"postgres": start_postgres, "s3": start_s3, "trino": start_trino}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["up", "down"])
    parser.add_argument("--only", action="append", choices=list(starts), help="one service; repeatable")
    parser.add_argument("--folder", type=Path, default=SERVICES / "lakehouse")
    options = parser.parse_args()
    folder, names = options.folder.resolve(), options.only or list(starts)
    if options.action == "down":
        for name in reversed(names):
            stop(folder, name)
        return
    if not (SERVICES / "bin/postgres").exists():
        sys.exit("The services are not installed. Run: infra/install-programs")
    state = read_state(folder)
    os.environ.update(environment(folder, state))
    write_catalogs(folder, state)
    for name in names:
        starts[name](folder, state)
    print(*(f"export {key}={shlex.quote(value)}" for key, value in environment(folder, state).items()), sep="\n")


if __name__ == "__main__":
    main()
