"""Reads an export with a real consumer, in the consumers' environment, and saves the samples as JSON."""

import itertools
import json
import sys
from pathlib import Path


def mosaic(folder, stop_after=None):
    from streaming import StreamingDataLoader, StreamingDataset

    def new_loader():
        dataset = StreamingDataset(local=folder, shuffle=True, batch_size=1, num_canonical_nodes=2)
        return StreamingDataLoader(dataset, batch_size=1, collate_fn=lambda samples: {"samples": samples})

    loader, batches = new_loader(), []
    if stop_after:
        batches = list(itertools.islice(loader, int(stop_after)))
        state = loader.state_dict()
        del loader
        loader = new_loader()
        loader.load_state_dict(state)
    return [batch["samples"][0] for batch in (*batches, *loader)]


def tars(folder):
    import webdataset

    return list(webdataset.WebDataset(sorted(map(str, Path(folder).glob("*.tar"))), shardshuffle=False).decode())


def megatron(folder):
    from megatron.core.datasets.indexed_dataset import IndexedDataset

    shards = [IndexedDataset(str(path.with_suffix(""))) for path in sorted(Path(folder).glob("shard-?????.bin"))]
    assert all(shard.document_indices.tolist() == list(range(len(shard) + 1)) for shard in shards)
    return [shard[at].copy() for shard in shards for at in range(len(shard))]


def hub_datasets(folder):
    import datasets

    return list(datasets.load_dataset(folder, split="train", cache_dir="datasets-cache"))


def croissant(folder, record_set):
    import mlcroissant

    dataset = mlcroissant.Dataset(Path(folder, "croissant.json").resolve())
    assert not dataset.metadata.issues.errors
    return list(dataset.records(record_set))


def plain(value):
    return value.decode() if isinstance(value, bytes) else value.tolist()


if __name__ == "__main__":
    out, reader, *arguments = sys.argv[1:]
    Path(out).write_text(json.dumps(globals()[reader](*arguments), default=plain))
