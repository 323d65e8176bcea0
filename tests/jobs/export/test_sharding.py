import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from calve.jobs.export import sharding
from calve.jobs.export.fitting import first_fit

SIZES = st.lists(st.integers(1, 20) | st.integers(1, 3000), min_size=1, max_size=40)


def batches(sizes, step):
    rows = pa.table({"n": range(len(sizes)), "size": sizes})
    return [rows.slice(start, step) for start in range(0, len(sizes), step)]


def cut(sizes, shards, step):
    largest = sorted(sizes, reverse=True)[:shards]
    cuts = sharding.whole_documents(batches(sizes, step), shards, len(sizes), sum(sizes), largest)
    return [each.rows["n"].to_pylist() for each in cuts]


@settings(max_examples=60)
@given(SIZES, st.integers(-5, 4000))
def test_first_fit_takes_what_a_plain_loop_would(sizes, room):
    expected, left = [], room
    for size in sizes:
        expected.append(size <= left)
        left -= size * expected[-1]
    assert first_fit(np.array(sizes), room).tolist() == expected


@settings(max_examples=60)
@given(SIZES, st.integers(1, 40), st.sampled_from([2, 4096]))
def test_each_document_is_in_one_shard_however_it_was_batched(sizes, shards, lookahead):
    shards = min(shards, len(sizes))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sharding, "_LOOKAHEAD", lookahead)
        found = cut(sizes, shards, 3)
        assert found == cut(sizes, shards, 100)
    assert len(found) == shards and all(found)
    assert sorted(n for shard in found for n in shard) == list(range(len(sizes)))


@pytest.mark.parametrize(("documents", "shards"), [(300, 8), (2000, 64), (20_000, 384)])
def test_shards_are_even_where_cuts_in_order_would_not_be(documents, shards):
    sizes = np.random.default_rng(0).lognormal(6.3, 1.1, documents).astype(int).clip(1, 20_000).tolist()
    totals = [sum(sizes[n] for n in shard) for shard in cut(sizes, shards, 1000)]
    assert max(totals) <= 1.02 * min(totals)


@settings(max_examples=60)
@given(SIZES, st.integers(1, 500), st.integers(1, 9))
def test_packed_shards_cover_the_stream_once(sizes, length, shards):
    sequences = -(-sum(sizes) // length)
    stream = []
    for each in sharding.packed(batches(sizes, 3), min(shards, sequences), sequences, length):
        stream += np.repeat(each.rows["n"], each.rows["size"])[each.skip :][: each.samples * length].tolist()
    assert stream == np.repeat(range(len(sizes)), sizes).tolist()
