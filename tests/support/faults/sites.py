"""Where a trial's corpora are kept, and how that is put back as it was."""

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from helpers import Project
from lakehouse import read_configuration, running_lakehouse

import calve
from faults import board
from faults.servers import WAREHOUSE

DISK, S3, REST = "disk", "S3", "REST"
"""The last two have the same tables in S3, through a SQL catalog and through one that vends keys."""
_BUCKET = "lake"


class Disk:
    def __init__(self, folder):
        self.project = Project(folder / "project")
        self.destination = {"warehouse": self.project.warehouse}
        self.project.folder.mkdir(exist_ok=True)

    def corpus(self, name="test"):
        return calve.Corpus(name, **self.destination)

    def save(self):
        saved = Path(tempfile.mkdtemp(dir=self.project.folder.parent))
        return shutil.copytree(self.project.folder, saved, dirs_exist_ok=True)

    def restore(self, saved):
        """Without a saved state, it is emptied."""
        os.chdir(self.project.folder.parent)
        shutil.rmtree(self.project.folder)
        shutil.copytree(saved, self.project.folder) if saved else self.project.folder.mkdir()
        os.chdir(self.project.folder)

    def stored(self):
        """A folder that holds every stored file."""
        return self.project.warehouse

    def let_leases_lapse(self):
        """A disk has locks, which end with their processes."""


class Lake(Disk):
    def __init__(self, folder, catalog, client):
        super().__init__(folder)
        self.destination, self._client = {"catalog": catalog}, client
        self._database, self._mirror, self._bodies = folder / "served.db", folder / "mirror", {}

    def save(self):
        folder = super().save()
        _copy_database(self._database, f"{folder}.db")
        tags = self._listed()
        self._bodies |= {tag: self._body(key, tag) for key, tag in tags.items()}
        return folder, {key: (tag, self._bodies[tag]) for key, tag in tags.items()}

    def restore(self, saved):
        folder, objects = saved or (None, {})
        super().restore(folder)
        _copy_database(f"{folder}.db" if folder else self._database.with_name("empty.db"), self._database)
        found = self._listed()
        if spare := [{"Key": key} for key in found if key not in objects]:
            self._client.delete_objects(Bucket=_BUCKET, Delete={"Objects": spare, "Quiet": True})
        for key, (tag, body) in objects.items():
            self._bodies[tag] = body
            if found.get(key) != tag:
                self._client.put_object(Bucket=_BUCKET, Key=key, Body=body)

    def stored(self):
        shutil.rmtree(self._mirror, ignore_errors=True)
        for key, tag in self._listed().items():
            (path := self._mirror / key).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self._body(key, tag))
        return self._mirror / "warehouse"

    def let_leases_lapse(self):
        board.LEASE_CLOCK.skip(3600)
        for key in self._listed():
            if "/_lock/" in key:
                board.add("lapsed", f"s3://{_BUCKET}/{key}")

    def _listed(self):
        pages = self._client.get_paginator("list_objects_v2").paginate(Bucket=_BUCKET)
        found = (each for page in pages for each in page.get("Contents", ()))
        return {each["Key"]: each["ETag"] for each in found if not each["Key"].endswith("/")}

    def _body(self, key, tag):
        if tag not in self._bodies:
            self._bodies[tag] = self._client.get_object(Bucket=_BUCKET, Key=key)["Body"].read()
        return self._bodies[tag]


def _copy_database(source, target):
    """The catalog's server has it open."""
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


@contextmanager
def lakes(folder, servers):
    """The sites `S3` and `REST`."""
    from botocore.session import Session

    with running_lakehouse(folder / "seaweed", "s3") as lake:
        names = "AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"
        endpoint, key, secret = (lake.environment[name] for name in names)
        store = {"s3.endpoint": endpoint, "s3.access-key-id": key, "s3.secret-access-key": secret}
        store["s3.region"] = "us-east-1"
        proxy, catalog = servers.start_lake(folder, store)
        _copy_database(folder / "served.db", folder / "empty.db")
        impatient = {"s3.retry-strategy-impl": "pyarrow.fs.AwsDefaultS3RetryStrategy"}
        direct = {"type": "sql", "uri": f"sqlite:///{folder}/served.db", "warehouse": WAREHOUSE, **store}
        catalogs = {"served": direct | {"s3.endpoint": proxy}, "mock": {"uri": catalog}}
        for name, settings in catalogs.items():
            for option, value in (settings | impatient).items():
                os.environ[f"PYICEBERG_CATALOG__{name}__{option}".upper().replace(".", "__").replace("-", "_")] = value
        read_configuration()
        client = Session().create_client("s3", "us-east-1", None, False, None, endpoint, key, secret)
        yield {S3: Lake(folder, "served", client), REST: Lake(folder, "mock", client)}
