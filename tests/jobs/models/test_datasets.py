"""A snapshot in Hugging Face's datasets, and an export in torch's DataLoader."""

import pytest
from exported import flip, make_corpus, samples

import calve

pytestmark = [pytest.mark.models, pytest.mark.filterwarnings("ignore:This DataLoader will create")]
PAGES = {"where": "source IN ('web', 'code')", "readers": 3}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return make_corpus(tmp_path_factory.mktemp("datasets"))


def loaded(dataset, workers=0, **options):
    import torch

    return list(torch.utils.data.DataLoader(dataset, num_workers=workers, **{"batch_size": None, **options}))


def plain(sample):
    return {name: value.tolist() if hasattr(value, "tolist") else value for name, value in sample.items()}


def test_a_snapshot_streams_into_hugging_face(made):
    import datasets

    dataset = made.corpus.to_huggingface(columns=["weight", "day"])
    wanted = made.corpus.sql("SELECT id, text, source, url, license, weight, day FROM documents WHERE is_valid")
    wanted = wanted.sort_by("id").to_pylist()
    assert isinstance(dataset, datasets.IterableDataset) and dataset.num_shards > 3
    assert sorted(dataset, key=lambda row: row["id"]) == wanted
    ids = loaded(dataset.select_columns("id").shuffle(seed=0), workers=2)
    assert sorted(row["id"] for row in ids) == [row["id"] for row in wanted]


@pytest.mark.parametrize(
    ("kind", "formats"),
    [("text", ["jsonl", "parquet", "webdataset"]), ("tokens", ["jsonl", "mds", "megatron", "iceberg"])],
)
def test_each_sample_goes_to_one_rank_in_every_format(made, tmp_path, monkeypatch, kind, formats):
    for module in ("jsonl", "mds", "webdataset", "megatron"):  # So that a shard is read in several batches.
        monkeypatch.setattr(f"calve.jobs.export.formats.{module}.ROW_GROUP_BYTES", 3000)
    options = {"columns": ["n"]} if kind == "text" else {"tokenizer": made.folder / "tokenizer", "sequence_length": 64}
    for format in formats:
        made.corpus.export(tmp_path / format, format=format, **PAGES, **options)
        wanted = [row | ({"url": ""} if "url" in row else {}) for row in samples(tmp_path / "jsonl")]
        for ranks in (1, 3, 7):
            parts = [calve.torch_dataset(tmp_path / format, rank=n, world_size=ranks) for n in range(ranks)]
            found = [list(map(plain, each)) for each in parts]
            assert [sample for own in found for sample in own] == wanted
            assert list(map(len, parts)) == list(map(len, found)) and len(found[-1]) - len(found[0]) <= 1


def test_best_fit_samples_stack_and_have_no_label_on_padding_or_across_documents(made, tmp_path):
    options = {"tokenizer": made.folder / "tokenizer", "where": "source IN ('chat', 'code')"}
    made.corpus.export(tmp_path / "out", sequence_length=200, packing="best-fit", **options)
    rows, index = samples(tmp_path / "out"), samples(tmp_path / "out", "index")
    (batch,) = map(plain, loaded(calve.torch_dataset(tmp_path / "out"), batch_size=len(rows)))
    for number, row in enumerate(rows):
        places = [place for piece in index if piece["sample"] == number for place in range(piece["length"])]
        tokens = zip(row["input_ids"], row["assistant_masks"], places, strict=False)
        labels = [id if counts and place else -100 for id, counts, place in tokens]
        assert batch["labels"][number] == labels + [-100] * (200 - len(places))
        assert batch["position_ids"][number][: len(places)] == places
    assert sum(piece["length"] for piece in index) < 200 * len(rows)


def test_workers_share_a_rank_and_ranks_can_be_made_even(made, tmp_path, monkeypatch, capsys):
    made.corpus.export(tmp_path / "out", **PAGES)
    ids, found, even = [row["id"] for row in samples(tmp_path / "out")], [], []
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank in "01":
        monkeypatch.setenv("RANK", rank)
        even.append(loaded(calve.torch_dataset(tmp_path / "out", drop_last=True), workers=2, batch_size=9))
        found.append(loaded(calve.torch_dataset(tmp_path / "out"), workers=2, batch_size=9))
    assert sorted(each for own in found for batch in own for each in batch["id"]) == sorted(ids) and len(ids) == 361
    assert [len(own) for own in found] == [20, 21] and [len(own) for own in even] == [20, 20]
    assert sorted(each for own in even for batch in own for each in batch["id"]) == sorted(ids[:-1])
    assert capsys.readouterr().err.count("2 ranks cannot share 361 samples evenly") == 1


def test_mistakes_and_damage_are_errors(made, tmp_path):
    import torch

    out = made.corpus.export(tmp_path / "out", by="category", tokenizer=made.folder / "tokenizer").path
    with pytest.raises(calve.UsageError, match=r"several parts.*sft"):
        calve.torch_dataset(out)
    for ranks in ({"rank": 1}, {"rank": 2, "world_size": 2}):
        with pytest.raises(calve.UsageError, match="Give both"):
            calve.torch_dataset(out, part="sft", **ranks)
    chats = calve.torch_dataset(out, part="sft")
    assert [(each["input_ids"].dtype, each["assistant_masks"].max()) for each in chats] == [(torch.int64, 1)] * 4
    flip(next((out / "data/sft").iterdir()))
    with pytest.raises(calve.VerificationError, match="was changed"):
        list(chats)


def test_inputs_are_read_as_their_libraries_show_them(project):
    import datasets
    import pandas as pd

    def chat(value):
        call = {"type": "function", "function": {"name": "f", "arguments": {"a": value}}}
        return [{"role": "user", "content": "Go."}, {"role": "assistant", "content": "", "tool_calls": [call]}]

    values, secret = [1, 2.5, "x"], datasets.Dataset.from_dict({"text": ["Jane lives here."], "secret": ["s"]})
    chats = {"id": [10, 11, 12], "messages": list(map(chat, values)), "more": [{"n": 1}, None, {"n": "x"}]}
    inputs = {
        "chats": pd.DataFrame(chats).set_index("id"),
        "shown": secret.with_format(columns=["text"]),
        "changed": secret.with_transform(lambda batch: {"text": ["Redacted."] * len(batch["text"])}),
    }
    project.corpus.run({}, inputs=inputs, workers=1)
    query = "SELECT source_id, structure -> '$.messages[1].tool_calls[0].function.arguments.a', metadata -> '$.more.n'"
    found = project.rows(f"{query} FROM documents WHERE source = 'chats' ORDER BY 1")
    assert found == [("10", "1", "1"), ("11", "2.5", None), ("12", '"x"', '"x"')]
    found = project.rows("SELECT text, metadata FROM documents WHERE source <> 'chats' ORDER BY 1")
    assert found == [("Jane lives here.", "{}"), ("Redacted.", "{}")]
