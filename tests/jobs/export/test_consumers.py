"""The programs that customers train with read every sample back as the snapshot has it."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from exported import CHATS, EOS, PAIRS, byte_tokenizer, samples
from helpers import ROOT
from services import consumer_python, free_ports

import calve

pytestmark = pytest.mark.heavy
TEXTS = "source IN ('web', 'code')"
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "OMP_NUM_THREADS": "1"}


def start(*arguments, **environment):
    command = [consumer_python(), *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=os.environ | OFFLINE | environment, **pipes)


def output(process):
    try:
        out, err = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == 0, err[-3000:]
    return out


def read(*arguments, ranks=1):
    """What each rank got."""
    group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_ports(1)[0]), "GLOO_SOCKET_IFNAME": "lo"}
    group |= dict.fromkeys(["WORLD_SIZE", "LOCAL_WORLD_SIZE"], str(ranks))
    script = ROOT / "tests/support/consumers/read_export.py"
    processes = [
        start(script, f"{rank}.json", *arguments, **group, RANK=str(rank), LOCAL_RANK=str(rank))
        for rank in range(ranks)
    ]
    list(map(output, processes))
    return [json.loads(Path(f"{rank}.json").read_text()) for rank in range(ranks)]


def texts(project, where=TEXTS):
    return dict(project.rows(f"SELECT id, text FROM documents WHERE is_valid AND {where}"))


def tokens(project, where=TEXTS):
    return {id: [*text.encode(), EOS] for id, text in texts(project, where).items()}


def test_mosaic_streaming_with_two_ranks_and_resumed(shared, tokenizer):
    even = f"{TEXTS} AND n IS NOT NULL"  # It would repeat a sample to give the ranks as many each.
    shared.corpus.export("out", format="mds", tokenizer=tokenizer, where=even, readers=4, columns="weight")
    first, second = read("mosaic", "out", ranks=2)
    assert len(first) == len(second) == 180
    assert {sample["id"]: sample["input_ids"] for sample in first + second} == tokens(shared, even)
    weights = dict(shared.rows(f"SELECT id, weight FROM documents WHERE is_valid AND {even}"))
    assert {sample["id"]: sample["weight"] for sample in first + second} == weights
    assert read("mosaic", "out", 70, ranks=2) == [first, second]
    calve.verify("out")


def test_mosaic_streaming_reads_text_and_one_nodes_share(shared):
    shared.corpus.export("out", format="mds", readers=2)
    found = {}
    for node in ("0/2", "1/2"):
        calve.stage_export("out", f"node{node[0]}", node=node)
        found |= {sample["id"]: sample["text"] for sample in read("mosaic", f"node{node[0]}/data")[0]}
    assert found == texts(shared, "true")


def test_webdataset(shared, tokenizer):
    shared.corpus.export("text", format="webdataset", where=TEXTS, readers=2)
    assert {sample["json"]["id"]: sample["txt"] for sample in read("tars", "text/data")[0]} == texts(shared)
    shared.corpus.export("ids", format="webdataset", where=TEXTS, readers=2, tokenizer=tokenizer)
    assert {sample["json"]["id"]: sample["input_ids.npy"] for sample in read("tars", "ids/data")[0]} == tokens(shared)


@pytest.mark.parametrize("added", [0, 70_000])
def test_megatron(shared, tmp_path, added):
    shared.corpus.export(
        "out", format="megatron", where=TEXTS, readers=3, tokenizer=byte_tokenizer(tmp_path / "t", added)
    )
    ids = [row["id"] for row in samples("out", "index")]
    assert dict(zip(ids, read("megatron", "out/data")[0], strict=True)) == tokens(shared)


@pytest.mark.parametrize("format", ["parquet", "jsonl"])
def test_hugging_face_datasets(shared, format):
    shared.corpus.export("out", format=format, readers=2)
    (rows,) = read("hub_datasets", "out")
    assert {row["id"]: row["text"] for row in rows} == texts(shared, "true")
    for source, expected in (("chat", CHATS), ("pairs", PAIRS)):
        found = [{key: row[key] for key in expected[0]} for row in rows if row["source"] == source]
        assert sorted(found, key=json.dumps) == expected


@pytest.mark.parametrize("format", ["parquet", "mds"])
def test_croissant(shared, format):
    about = {"license": "CC0-1.0", "url": "https://example.org/corpus", "creator": "Example"}
    shared.corpus.export("out", format=format, where=TEXTS, readers=2, **about)
    if format == "parquet":
        assert {row["data/id"]: row["data/text"] for row in read("croissant", "out", "data")[0]} == texts(shared)
    else:
        assert {row["index/id"] for row in read("croissant", "out", "index")[0]} == set(texts(shared))


def test_the_training_example_resumes_at_the_exact_sample(shared, tokenizer):
    shared.corpus.export("out", format="mds", tokenizer=tokenizer, where=TEXTS, sequence_length=64, readers=2)
    config = "GPT2Config(vocab_size=259, n_positions=64, n_embd=32, n_layer=1, n_head=2)"
    output(start("-c", f"from transformers import GPT2Config, GPT2LMHeadModel as M; M({config}).save_pretrained('m')"))

    def train(steps, checkpoint):
        arguments = ["out", "--model", "m", "--steps", steps, "--checkpoint", checkpoint]
        return output(start(ROOT / "examples/train/train.py", *arguments)).splitlines()

    whole = train(12, "whole.pt")
    assert train(5, "stopped.pt") + train(9, "stopped.pt") + train(12, "stopped.pt") == whole
    assert len({line.partition("sums")[2] for line in whole}) == 12
