"""Clusters are the connected components, however the documents are cut into shards and the rows into parts."""

from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from calve.catalog.errors import CalveError
from calve.jobs.engines.exchanging import run_exchange, scratch_in
from calve.jobs.engines.local import LocalEngine
from calve.jobs.tasks import exchange as ends
from calve.tables.files import read_file, write_shard_file
from calve.transforms.api.operation import performed
from calve.transforms.dedup.clusters import find_clusters
from calve.transforms.dedup.components import EDGES, components
from calve.transforms.dedup.methods import MinHash
from calve.transforms.dedup.rosters import Roster
from calve.transforms.dedup.signatures import signature_schema

NODES = 3000


class InMemory(LocalEngine):
    """Notes the most rows that one part got, against its even share."""

    skew = 0

    def exchange(self, own, tasks):
        parcels = pa.Table.from_batches([each for task in tasks for each in own.send(task)])
        parts = [parcels.filter(parcels["part"].to_numpy() == part) for part in range(own.route.parts)]
        self.skew = max(self.skew, max(part.nbytes for part in parts) * len(parts) / parcels.nbytes)
        return [own.receive(part.to_batches()) for part in parts]


def least_of_components(count, high, low):
    _, labels = connected_components(coo_array((np.ones(len(high)), (high, low)), (count, count)), directed=False)
    return np.unique(labels, return_index=True)[1][labels]


def graph(kind):
    chance = np.random.default_rng(0)
    nodes = chance.permutation(NODES)
    one, other = {
        "star": (nodes[1:], np.full(NODES - 1, nodes[0])),
        "chain": (nodes[1:], nodes[:-1]),
        "falling chain": (np.arange(1, NODES), np.arange(NODES - 1)),
        "sparse": chance.integers(NODES, size=(2, NODES // 2)),
        "dense": chance.integers(NODES, size=(2, 2 * NODES)),
    }[kind]
    return np.maximum(one, other)[one != other], np.minimum(one, other)[one != other]


@pytest.mark.parametrize("parts", [1, 7])
@pytest.mark.parametrize("kind", ["star", "chain", "falling chain", "sparse", "dense"])
def test_components_are_scipys_and_no_part_swells(kind, parts, tmp_path, monkeypatch):
    (high, low), engine = graph(kind), InMemory(1)
    monkeypatch.setattr("calve.transforms.api.exchange.PART_BYTES", -(-len(high) * 32 // parts))
    edges = pa.table([high, low], schema=EDGES)
    with scratch_in(tmp_path) as scratch:
        perform = partial(run_exchange, engine, scratch=scratch, error=CalveError)
        sources = performed(components([lambda: [edges]], len(high)), perform)
        labels = {tuple(row.values()) for source in sources for rows in source() for row in rows.to_pylist()}
    wanted = least_of_components(NODES, high, low)
    assert labels == {(node, wanted[node]) for node in np.union1d(high, low).tolist()}
    assert engine.skew < 3 and bool(engine.skew) == (parts > 1)
    assert not list(tmp_path.iterdir())


def clusters(bands, shards, folder, engine):
    """For each document, the first of its cluster."""
    minhash = MinHash(len(bands), 1, 5, True, 1)
    ids, schema = pa.array(np.arange(len(bands[0]))).cast(pa.string()), signature_schema(minhash)
    rows, step = pa.table([ids, *bands], schema=schema), -(-len(ids) // shards)
    files = [write_shard_file(folder, at, schema, rows.slice(at * step, step)) for at in range(shards)]
    with scratch_in(folder) as scratch:
        steps = find_clusters([Roster(at, None, file) for at, file in enumerate(files)], minhash, None)
        found = performed(steps, partial(run_exchange, engine, scratch=scratch, error=CalveError))
        members = pa.concat_tables(read_file(file.path) for file in found)
    numbers, firsts = members["id"].cast(pa.int64()).to_numpy(), np.arange(len(ids))
    _, places, groups = np.unique(members["calve_key"].cast(pa.int64()), return_index=True, return_inverse=True)
    firsts[numbers] = numbers[places][groups]
    return firsts


@pytest.mark.parametrize(("seed", "shards"), [(0, 1), (1, 3), (2, 8)])
def test_documents_that_share_a_band_are_one_cluster(seed, shards, tmp_path, small_parts):
    bands = np.random.default_rng(seed).integers(700, size=(3, 200)).astype(np.uint64)
    share_one = (bands[:, :, None] == bands[:, None, :]).any(0)
    found = clusters(list(bands), shards, tmp_path, LocalEngine(1))
    assert found.tolist() == least_of_components(200, *np.nonzero(share_one)).tolist()


def test_a_shard_sends_one_row_for_all_its_copies(tmp_path, monkeypatch):
    sent, pack = [], ends._packed
    monkeypatch.setattr(ends, "_packed", lambda *given: sent.append(len(given[2])) or pack(*given))
    found = clusters([np.zeros(200_000, np.uint64)] * 2, 4, tmp_path, LocalEngine(1))
    assert len(found) == 200_000 and not found.any() and 0 < sum(sent) < 20
