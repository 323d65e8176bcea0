"""An export's croissant.json: its metadata in MLCommons' Croissant 1.1."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from calve.jobs.export.card import summary, title
from calve.jobs.export.formats import find_format
from calve.tables.export_manifest import Manifest

CROISSANT = "croissant.json"
_CROISSANT_TERMS = """
    citeAs column extract field fileObject fileProperty fileSet format includes isArray arrayShape isLiveDataset
    jsonPath key md5 parentField path recordSet references regex repeated replace samplingRate separator source subField
    transform containedIn equivalentProperty
"""
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "prov": "http://www.w3.org/ns/prov#",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    **{term: f"cr:{term}" for term in _CROISSANT_TERMS.split()},
}
_TYPES = {"string": "sc:Text", "boolean": "sc:Boolean", "float": "sc:Float", "double": "sc:Float"}
_TYPES |= dict.fromkeys(["long", "uint8", "uint16", "int32"], "sc:Integer")
_WITH_COLUMNS = ("parquet", "jsonl", "iceberg")


def croissant_text(manifest: Manifest, published: datetime) -> bytes:
    """A licence, URL or creator that nobody gave is left out, not made up."""
    options, format = manifest["options"], manifest["format"]
    hashes = {file["path"]: file for file in manifest["files"]}
    distribution, record_sets = [], []
    for folder in manifest["folders"]:
        data = [path for shard in folder["shards"] for path in shard["files"]]
        indexes = [shard["index"] for shard in folder["shards"]]
        for paths, kind, columns, is_readable in (
            (data, find_format(format).media_type, folder["columns"], format in _WITH_COLUMNS),
            (indexes, find_format("parquet").media_type, folder["index_columns"], True),
        ):
            distribution += [_file(hashes[path], kind) for path in paths]
            if is_readable:
                home = paths[0].rpartition("/")[0]
                files = {"@id": f"{home}-files", "name": f"{home}-files"}
                distribution.append({"@type": "cr:FileSet", **files, "encodingFormat": kind, "includes": f"{home}/*"})
                fields = [field for column in columns if (field := _field(home, column))]
                record_sets.append({"@type": "cr:RecordSet", "@id": home, "name": home, "field": fields})
    dataset = {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.1",
        "name": title(manifest),
        "description": summary(manifest),
        "identifier": f"sha256:{manifest['digest']}",
        "version": manifest["version"] and f"{manifest['version'][1:]}.0.0",
        "datePublished": published.date().isoformat(),
        "license": options.get("license") or [each["license"] for each in manifest["licenses"] if each["license"]],
        "url": options.get("url"),
        "creator": options.get("creator") and {"@type": "sc:Organization", "name": options["creator"]},
        "prov:wasDerivedFrom": {"@id": f"urn:uuid:{manifest['table_uuid']}#snapshot-{manifest['snapshot_id']}"},
        "distribution": distribution,
        "recordSet": record_sets,
    }
    return (json.dumps({key: value for key, value in dataset.items() if value}, indent=2) + "\n").encode()


def _file(file: Mapping[str, Any], kind: str) -> dict[str, Any]:
    names = dict.fromkeys(["@id", "name", "contentUrl"], file["path"])
    size = f"{file['bytes']} B"
    return {"@type": "cr:FileObject", **names, "contentSize": size, "encodingFormat": kind, "sha256": file["sha256"]}


def _field(home: str, column: Mapping[str, str]) -> dict[str, Any] | None:
    """None for a type that Croissant has no name for."""
    is_array = column["type"].startswith("list<")
    kind = _TYPES.get(column["type"][5:-1] if is_array else column["type"])
    if kind is None:
        return None
    return {
        "@type": "cr:Field",
        "@id": f"{home}/{column['name']}",
        "name": column["name"],
        "description": column["description"],
        "dataType": kind,
        **({"isArray": True, "arrayShape": "-1"} if is_array else {}),
        "source": {"fileSet": {"@id": f"{home}-files"}, "extract": {"column": column["name"]}},
    }
