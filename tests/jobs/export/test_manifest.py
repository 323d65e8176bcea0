"""A manifest comes from someone else. Whatever it holds, the commands that read it end in words."""

import copy
import shutil
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import calve
from calve.tables.export_manifest import checksums_text, manifest_text

GONE = object()
VALUES = [GONE, None, True, -1, 0, 1.5, float("nan"), 10**400, "", "x", "x" * 300, "\ud800", "data", [], [[]], [{}], {}]


def paths_in(value, path=()):
    items = value.items() if isinstance(value, dict) else enumerate(value[:1]) if isinstance(value, list) else ()
    for key, item in items:
        yield (*path, key)
        yield from paths_in(item, (*path, key))


def seal(manifest, files):
    text = manifest_text(manifest)
    Path("out/manifest.json").write_bytes(text)
    try:
        checksums = checksums_text(manifest["files"], text)
    except (KeyError, TypeError, UnicodeError):
        checksums = checksums_text(files, text)
    Path("out/SHA256SUMS").write_bytes(checksums)


@pytest.mark.slow
@pytest.mark.parametrize("format", ["mds", "megatron", "parquet"])
def test_any_value_anywhere_in_a_manifest(shared, tokenizer, format):
    whole = shared.corpus.export(
        "out", format=format, tokenizer=tokenizer, where="n < 4", readers=2, workers=1
    ).manifest
    commands = [("verify", "out", "--reproduce", "--workers", 1), ("stage", "out", "copy", "--node", "0/2")]

    @settings(max_examples=25)
    @given(st.sampled_from(list(paths_in(whole))), st.sampled_from(VALUES))
    def check(path, value):
        manifest = copy.deepcopy(whole)
        holder = reduce(getitem, path[:-1], manifest)
        if value is GONE:
            del holder[path[-1]]
        else:
            holder[path[-1]] = value
        seal(manifest, whole["files"])
        shutil.rmtree("copy", ignore_errors=True)
        with suppress(calve.CalveError):
            calve.verify("out", node="0/1")
        for command in commands:
            assert "Unexpected" not in shared.cli(*command).err, command

    check()
