"""Ed25519 keys, and the signature of an export's checksums."""

import os
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from calve.catalog.errors import UsageError
from calve.catalog.storage import user_path
from calve.tables.export_manifest import SIGNATURE, Manifest

PASSWORD_VARIABLE = "CALVE_KEY_PASSWORD"


def generate_keys(path: Path) -> tuple[Path, Path]:
    """Writes a private key that only its owner can read, and its public key beside it."""
    key, pem, password = Ed25519PrivateKey.generate(), serialization.Encoding.PEM, _password()
    cipher = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
    public = path.with_name(f"{path.name}.pub")
    if taken := next((each for each in (path, public) if os.path.lexists(each)), None):
        raise UsageError(f"{taken} exists, and calve never overwrites a key. Choose another name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, cipher))
    public.write_bytes(key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo))
    return path, public


def private_key(path: Path) -> Ed25519PrivateKey:
    data = _read(path)
    load = serialization.load_ssh_private_key if b"OPENSSH" in data else serialization.load_pem_private_key
    try:
        try:
            key: object = load(data, None)
        except TypeError:
            if not _password():
                raise UsageError(f"{path} is encrypted. Put its password in ${PASSWORD_VARIABLE}.") from None
            key = load(data, _password())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise UsageError(f"{path} is not an Ed25519 private key, or its password is wrong. `calve keygen` makes one.")
    return key


def public_key(path: Path) -> str:
    """The key in a file, as the hex that manifests hold."""
    data = _read(path)
    load = serialization.load_ssh_public_key if data.startswith(b"ssh-") else serialization.load_pem_public_key
    try:
        key: object = load(data)
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise UsageError(f"{path} is not an Ed25519 public key. Give the .pub file that the export's maker sent you.")
    return key.public_bytes_raw().hex()


def signature_problems(manifest: Manifest, checksums: bytes, signature: bytes | None, trusted: str | None) -> list[str]:
    """The manifest's own key shows only that nothing was damaged. Who signed is shown by a `trusted` one."""
    claimed = manifest.get("public_key")
    if claimed is None:
        return ["the export is not signed"] if trusted else []
    if trusted not in (None, claimed):
        return ["the export was signed with another key"]
    if signature is None:
        return [f"{SIGNATURE} is missing"]
    try:
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(claimed)).verify(signature, checksums)
    except (InvalidSignature, ValueError, TypeError):
        return [f"{SIGNATURE} is not this key's signature of these files"]
    return []


def _password() -> bytes | None:
    return os.environ.get(PASSWORD_VARIABLE, "").encode() or None


def _read(path: Path) -> bytes:
    try:
        return user_path(path).read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read the key {path}: {error.strerror}.") from None
