"""In a bucket with versioning, deleting an object only hides it. This deletes what is hidden, which pyarrow cannot."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from calve.catalog.errors import StorageError
from calve.catalog.s3 import S3Path, reaching
from calve.catalog.storage import StoredPath, json_path, remove, write_json

_MOST_IN_A_REQUEST = 1000


def delete_old_versions(folders: Sequence[S3Path], scratch: StoredPath) -> None:
    """Raises if any may remain. A probe is written in `scratch`, to ask a store that will not list versions."""
    if not folders or not isinstance(scratch, S3Path):
        return
    is_versioned = _keeps_versions(scratch)
    try:
        from botocore.exceptions import BotoCoreError, ClientError
    except ImportError:
        if is_versioned:
            raise _remaining(
                folders, 'Deleting them needs the extra `s3`: in calve\'s folder, pip install ".[s3]".'
            ) from None
        return
    has_seen_any = False
    try:
        for folder in folders:
            client = _client(folder)
            # Markers go last, or the versions under them would come back.
            for kind in ("Versions", "DeleteMarkers"):
                hidden = _hidden(client, folder, kind)
                has_seen_any |= bool(hidden)
                _delete(client, folder, hidden, folders)
    except (BotoCoreError, ClientError) as error:
        if is_versioned or has_seen_any:
            raise _remaining(folders, f"The store said: {error}.") from None


def _keeps_versions(scratch: S3Path) -> bool:
    probe = json_path(scratch, "versioning")
    assert isinstance(probe, S3Path)
    write_json(probe, {})
    with reaching(), probe.file_system.open_input_stream(probe.key, compression=None) as stream:
        is_versioned = bool(stream.metadata().get("VersionId"))
    remove(probe)
    return is_versioned


def _hidden(client: Any, folder: S3Path, kind: str) -> list[dict[str, str]]:
    prefix = folder.key.partition("/")[2] + "/"
    pages = client.get_paginator("list_object_versions").paginate(Bucket=folder.bucket, Prefix=prefix)
    listed = (each for page in pages for each in page.get(kind, ()) if kind != "Versions" or not each["IsLatest"])
    return [{"Key": each["Key"], "VersionId": each["VersionId"]} for each in listed]


def _delete(client: Any, folder: S3Path, versions: Sequence[dict[str, str]], folders: Sequence[S3Path]) -> None:
    waiting = iter(versions)
    while batch := list(islice(waiting, _MOST_IN_A_REQUEST)):
        answer = client.delete_objects(Bucket=folder.bucket, Delete={"Objects": batch, "Quiet": True})
        for error in answer.get("Errors", ()):
            raise _remaining(folders, f"The store said: {error.get('Code')}, {error.get('Message')}.")


def _remaining(folders: Sequence[S3Path], why: str) -> StorageError:
    places = ", ".join(dict.fromkeys(str(folder.parent) for folder in folders))
    return StorageError(
        f"The bucket keeps old versions of objects, and those of the erased files remain under {places}. {why} "
        "It takes s3:ListBucketVersions and s3:DeleteObjectVersion, and no object lock. Then run the command again."
    )


def _client(folder: S3Path) -> Any:
    """With the settings of pyarrow's client for the bucket."""
    from botocore.config import Config
    from botocore.session import get_session

    options, session = folder.client_options, get_session()
    keys = {
        "aws_access_key_id": options.get("access_key") or None,
        "aws_secret_access_key": options.get("secret_key") or None,
        "aws_session_token": options.get("session_token") or None,
    }
    region = options.get("region") or None
    if role := options.get("role_arn"):
        request = {"RoleArn": role, "RoleSessionName": options.get("session_name") or "calve"}
        external = {"ExternalId": options["external_id"]} if options.get("external_id") else {}
        given = session.create_client("sts", region, **keys).assume_role(**request, **external)["Credentials"]
        keys = dict(
            zip(keys, (given[name] for name in ("AccessKeyId", "SecretAccessKey", "SessionToken")), strict=True)
        )
    endpoint = options.get("endpoint_override") or None
    if endpoint and "://" not in endpoint:
        endpoint = f"{options.get('scheme') or 'https'}://{endpoint}"
    style = "path" if endpoint and not options.get("force_virtual_addressing") else "virtual" if endpoint else "auto"
    return session.create_client(
        "s3", region, endpoint_url=endpoint, config=Config(s3={"addressing_style": style}), **keys
    )
