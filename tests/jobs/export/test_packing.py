from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from exported import EOS, samples

import calve
from calve.jobs.export import packing
from calve.jobs.export.formats import find_format
from calve.tables.columns import Column

BEST_FIT = {"where": "category <> 'dpo'", "sequence_length": 200, "packing": "best-fit", "readers": 3, "workers": 1}


def documents(sizes, batch):
    rows = pa.table({"size": sizes, "bytes": sizes * 0, "spill": sizes * 0, "line": np.arange(len(sizes))})
    return (rows.slice(start, batch) for start in range(0, len(sizes), batch))


@pytest.mark.parametrize("length", [1, 64, 512, 8192])
def test_best_fit_cuts_only_long_documents_and_wastes_little(length):
    sizes = 1 + np.random.default_rng(0).lognormal(6 if length > 64 else 1.5, 1, 9000).astype(np.int64)
    pieces = pa.concat_tables(packing.best_fit(documents(sizes, 9000), length))
    assert pieces == pa.concat_tables(packing.best_fit(documents(sizes, 77), length))
    line, start, size, sample = (pieces[name].to_numpy() for name in ("line", "start", "size", "sample"))
    wanted = [(n, at, min(length, own - at)) for n, own in enumerate(sizes) for at in range(0, own, length)]
    assert sorted(zip(line, start, size, strict=True)) == wanted
    filled = np.bincount(sample, size)
    assert (np.diff(sample) >= 0).all() and 0 < filled.min() <= filled.max() <= length < filled.mean() / 0.99
    places = np.argsort(np.lexsort((start, line)))
    assert (places - np.arange(len(places))).max() < packing.LOOKAHEAD


def test_best_fit_reads_no_further_than_it_looks_ahead():
    batches = documents(np.full(3 * packing.LOOKAHEAD, 3), 100)
    next(packing._sequences(packing._pieces(batches, 10), 10))
    assert next(batches)["line"][0].as_py() < packing.LOOKAHEAD + 200


@pytest.mark.slow
def test_samples_hold_the_documents_with_their_masks_and_padding_has_none(shared, tokenizer, monkeypatch):
    shared.corpus.export("whole", tokenizer=tokenizer, where=BEST_FIT["where"], workers=1)
    whole, numbers = {row["id"]: row for row in samples("whole")}, dict(shared.rows("SELECT id, n FROM documents"))
    monkeypatch.setattr("calve.jobs.export.write.SLAB_BYTES", 9000)
    export = shared.corpus.export("out", tokenizer=tokenizer, columns="n", repeat=2, **BEST_FIT)
    rows, index, pieces = samples("out"), samples("out", "index"), defaultdict(list)
    for piece in index:
        pieces[piece["sample"]].append(piece)
    for number, row in enumerate(rows):
        lengths = [piece["length"] for piece in pieces[number]]
        padding = 200 - sum(lengths)
        for name, pad in (("input_ids", EOS), ("assistant_masks", 0)):
            parts = (whole[each["id"]][name][each["start"] :][: each["length"]] for each in pieces[number])
            assert row[name] == [value for part in parts for value in part] + [pad] * padding
        assert row["seq_lengths"] == [*lengths[:-1], lengths[-1] + padding]
        assert row["n"] == [numbers[piece["id"]] for piece in pieces[number]]
    starts = {(id, start): 2 for id, row in whole.items() for start in range(0, len(row["input_ids"]), 200)}
    assert Counter((piece["id"], piece["start"]) for piece in index) == starts
    assert export.manifest["padding"] == 200 * len(rows) - sum(piece["length"] for piece in index) > 0
    assert np.ptp([shard["samples"] for shard in export.manifest["folders"][0]["shards"]]) <= 1
    assert shared.corpus.reproduce("out", workers=1) == export and "best fit" in Path("out/README.md").read_text()


@pytest.mark.slow
def test_every_format_holds_the_mask_and_the_boundaries(shared, tokenizer):
    found = []
    for format in ("parquet", "jsonl", "mds", "webdataset", "megatron", "iceberg"):
        shared.corpus.export(format, format=format, tokenizer=tokenizer, **BEST_FIT | {"where": "source = 'code'"})
        (folder,) = calve.verify(format, workers=1).manifest["folders"]
        paths = [Path(format, name) for name in folder["shards"][0]["files"]]
        found.append(pa.concat_tables(find_format(format).read(paths, [Column(**each) for each in folder["columns"]])))
    assert found[0].column_names == ["input_ids", "assistant_masks", "seq_lengths"]
    assert all(each.to_pylist() == found[0].to_pylist() for each in found)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"packing": "best-fit"}, "--sequence-length"), ({"packing": "best", "sequence_length": 8}, "'best-fit'")],
)
def test_a_wrong_packing_says_why(shared, tokenizer, options, message):
    with pytest.raises(calve.UsageError, match=message):
        shared.corpus.export("out", tokenizer=tokenizer, **options)
