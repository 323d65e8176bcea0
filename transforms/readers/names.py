"""What a file's name says about it."""

import re
from urllib.parse import unquote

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
    "epub": "epub",
    "mail": "eml emlx mbox mht mhtml",
    "wiki": "",
    "jats": "nxml",
    "notebook": "ipynb",
    "rtf": "rtf",
    "subtitles": "srt vtt",
}
BUILT_IN_FORMATS = tuple(_SUFFIXES)
DOCUMENT_FORMATS = ("html", "text", "markdown", "latex", "code", "pdf", "docx")
_BY_SUFFIX = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_BY_SUFFIX |= {"zip": "zip", "tar": "tar", "tgz": "tar", "makefile": "code", "dockerfile": "code"}
UNSUPPORTED = "unsupported"
# Their bytes are text, but no prose.
_MARKUP = "ass eps fb2 fodt gpx ics kml obj pem ply ps rdf rss sbv ssa stl sub svg ttml vcf"
_BY_SUFFIX |= dict.fromkeys(_MARKUP.split(), UNSUPPORTED)
_LEFTOVER = re.compile(
    r"(.*/)?(_temporary/.*|_spark_metadata/.*|_(started|committed)_\w+|cache-[0-9a-f]{16}[^/]*\.arrow|#[^/]*#)"
    r"|.*(~|\.(bak|backup|old|orig|swp|tmp|temp|part|partial|crdownload|download|incomplete|inprogress))",
    re.DOTALL,
)
_PARTITION = re.compile(r"([^\W\d]\w*)=([^=]*)")
_STRAYS = {"_success", "_metadata", "_common_metadata", "thumbs.db", "desktop.ini", "__macosx", "__pycache__"}
_ABOUT_A_DATASET = re.compile(
    r"(readme|licen[cs]e|notice|citation|changelog)(\.(md|txt|rst|cff))?|dataset_(infos?|dict)\.json|state\.json"
    r"|(sha\d*|md5|check)sums(\.txt)?|.*\.(crc|md5|sha\d+|cdx|cdxj|idx)"
)


def plain_name(path: str) -> str:
    """In lower case, without folders and the suffixes of compression."""
    return _COMPRESSED.sub("", path.rpartition("/")[2].lower())


def format_by_name(path: str) -> str | None:
    name = plain_name(path)
    return _BY_SUFFIX.get(name.rpartition(".")[2]) if "." in name or name.endswith("file") else None


def is_stray(name: str) -> bool:
    """Whether a file or folder was left by a program, and not put there by anyone."""
    return name.startswith((".", "~$")) or name.lower() in _STRAYS


def is_leftover(path: str) -> bool:
    """Whether a file is a cache, a backup, or what a download or a writer did not finish."""
    return _LEFTOVER.fullmatch(path.lower()) is not None


def partition_of(folders: str) -> dict[str, str | None]:
    """The fields that Hive's layout keeps in folders' names."""
    named = filter(None, map(_PARTITION.fullmatch, folders.split("/")))
    return {each[1]: None if each[2] == "__HIVE_DEFAULT_PARTITION__" else unquote(each[2]) for each in named}


def suffix_of(path: str) -> str:
    """Only a usual one, since others could be any part of a name."""
    found = re.search(r"\.[a-z][a-z0-9]{0,4}$", plain_name(path))
    return found[0] if found else "other"


def is_about_a_dataset(path: str) -> bool:
    return _ABOUT_A_DATASET.fullmatch(path.rpartition("/")[2].lower()) is not None


def estimated_text_bytes(path: str, size: int) -> int:
    is_packed = _COMPRESSED.search(path.lower()) or format_by_name(path) in ("parquet", "xlsx", "zip", "tar")
    if not is_packed:
        return size
    is_markup = plain_name(path).endswith(".warc")
    return size * (5 if is_markup else 3)  # Markup packs tighter than prose.
