"""What a file's name says about it."""

import re

_COMPRESSED = re.compile(r"(\.(gz|gzip|zst|zstd|bz2|xz))+$")
_CODE = """
    asm bash bat c cc cfg clj cmake coffee cpp cs css cu cxx dart el erl ex exs f90 go gradle groovy h hpp hs ini java
    jl js jsx kt kts lean lisp lua m mjs mk ml mm nim php pl pm proto ps1 py pyi pyx r rb rs sass scala scss sh sol
    sql svelte swift tf toml ts tsx v vb vue xml yaml yml zig zsh
"""
_SUFFIXES = {
    "jsonl": "jsonl ndjson jsonlines",
    "json": "json",
    "csv": "csv",
    "tsv": "tsv tab",
    "xlsx": "xlsx xlsm xls ods",
    "parquet": "parquet parq",
    "arrow": "arrow arrows feather",
    "warc": "warc wet wat",
    "html": "html htm xhtml",
    "text": "txt text rst",
    "markdown": "md markdown mdx",
    "latex": "tex latex",
    "code": _CODE,
    "pdf": "pdf",
    "docx": "docx",
}
FORMATS = tuple(_SUFFIXES)
"""What a source's `format` may be."""
_BY_SUFFIX = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_BY_SUFFIX |= {"zip": "zip", "tar": "tar", "tgz": "tar", "makefile": "code", "dockerfile": "code"}
_STRAYS = {"_success", "_metadata", "_common_metadata", "thumbs.db", "desktop.ini", "__macosx", "__pycache__"}
_ABOUT_A_DATASET = re.compile(
    r"(readme|licen[cs]e|notice|citation|changelog)(\.(md|txt|rst|cff))?|dataset_(infos?|dict)\.json|state\.json"
    r"|(sha\d*|md5|check)sums(\.txt)?|.*\.(crc|md5|sha\d+|cdx|cdxj|idx)"
)


def format_by_name(path: str) -> str | None:
    name = _COMPRESSED.sub("", path.rpartition("/")[2].lower())
    return _BY_SUFFIX.get(name.rpartition(".")[2]) if "." in name or name.endswith("file") else None


def is_stray(name: str) -> bool:
    """Whether a file or folder was left by a program, and not put there by anyone."""
    return name.startswith((".", "~$")) or name.lower() in _STRAYS


def is_about_a_dataset(path: str) -> bool:
    return _ABOUT_A_DATASET.fullmatch(path.rpartition("/")[2].lower()) is not None


def estimated_text_bytes(path: str, size: int) -> int:
    is_packed = _COMPRESSED.search(path.lower()) or format_by_name(path) in ("parquet", "xlsx", "zip", "tar")
    if not is_packed:
        return size
    is_markup = _COMPRESSED.sub("", path.lower()).endswith(".warc")
    return size * (5 if is_markup else 3)  # Markup packs tighter than prose.
