"""Exports held to transformers, under the chat templates of real models."""

import json
import re
from datetime import date
from itertools import groupby
from pathlib import Path

import pytest
from exported import samples
from helpers import Project
from real_templates import random_chat, tokenizer_for

pytestmark = pytest.mark.models

CHATS = 30
WITH_TOOLS = [
    "qwen3",
    "qwen3_5_think",
    "qwen2_5",
    "llama3_1",
    "gptoss",
    "glm4moe",
    "gemma4",
    "mistral_large_4",
    "olmo3_instruct",
    "deepseekv4_1_flash",
]
WITHOUT_TOOLS = ["phi3", "gemma3"]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("chats"))
    project.records("data/a.jsonl", [random_chat(seed) | {"id": seed} for seed in range(CHATS)])
    project.run()
    return project.corpus


def by_transformers(tokenizer, chat, **options):
    variables = chat.get("chat_template_kwargs", {})
    return tokenizer.apply_chat_template(chat["messages"], tools=chat.get("tools"), **variables, **options)


def masked_texts(tokenizer, ids, mask):
    runs = groupby(zip(ids, mask, strict=True), lambda pair: pair[1])
    return [tokenizer.decode([id for id, _ in run]).strip() for counts, run in runs if counts]


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", [*WITH_TOOLS, *WITHOUT_TOOLS])
def test_ids_are_transformers_and_the_mask_is_the_assistant_s(corpus, tmp_path, name):
    tokenizer, twin = (tokenizer_for(each, tmp_path / each) for each in (name, f"{name}_training"))
    options = {"tokenizer": tmp_path / name, "columns": "source_id", "template_date": date.today()}
    manifest = corpus.export(tmp_path / "out", **options).manifest
    corpus.export(tmp_path / "again", **options)
    assert files_in(tmp_path / "out") == files_in(tmp_path / "again")
    rows = samples(tmp_path / "out")
    assert len(rows) + sum(manifest.get("chats_left_out", {}).values()) == CHATS
    with_calls = compared = 0
    for row in rows:
        chat, ids = random_chat(int(row["source_id"])), row["input_ids"]
        assert ids == by_transformers(tokenizer, chat)["input_ids"]
        turns, text = masked_texts(tokenizer, ids, row["assistant_masks"]), tokenizer.decode(ids)
        assert len(turns) == sum(message["role"] == "assistant" for message in chat["messages"])
        assert re.findall(r"[A-Z]word\d+", " ".join(turns)) == re.findall(r"[ARC]word\d+", text)
        with_calls += "Cword" in text
        # TRL's twin marks the assistant's tokens itself. It may write a chat otherwise, and masks no unasked thought.
        marked = by_transformers(twin, chat, return_assistant_tokens_mask=True)
        written, expected = (
            twin.decode(marked["input_ids"]),
            masked_texts(twin, marked["input_ids"], marked["assistant_masks"]),
        )
        if "Rword" not in text and written.startswith(tokenizer.decode(ids[:-1])):
            count = len(turns) - (written != text)  # Some twins end the last turn with another token.
            compared += count
            # DeepSeek closes a thought that it never opened, and its twin takes that for a part of the heading.
            mine, theirs = ([turn.removeprefix("</think>") for turn in each[:count]] for each in (turns, expected))
            assert mine == theirs
    assert compared >= 5 and (with_calls >= 5 if name in WITH_TOOLS else with_calls == 0)


def test_transformers_loads_the_added_tokens(corpus, tmp_path):
    from transformers import AutoTokenizer

    tokenizer = tokenizer_for("qwen3", tmp_path / "qwen3")
    config = tmp_path / "qwen3/tokenizer_config.json"
    listed = {id: token.__getstate__() for id, token in tokenizer.added_tokens_decoder.items()}
    config.write_text(json.dumps(json.loads(config.read_text()) | {"added_tokens_decoder": listed}))
    corpus.export(tmp_path / "out", tokenizer=tmp_path / "qwen3", special_tokens=["[NO]"])
    assert AutoTokenizer.from_pretrained(tmp_path / "out/tokenizer").encode("[NO]") == [len(tokenizer)]


def test_each_turn_under_qwen3_is_what_the_model_would_generate(corpus, tmp_path):
    tokenizer = tokenizer_for("qwen3", tmp_path / "qwen3")
    corpus.export(tmp_path / "out", tokenizer=tmp_path / "qwen3", columns="source_id")
    rows = samples(tmp_path / "out")
    assert len(rows) == CHATS
    for row in rows:
        text = tokenizer.decode(row["input_ids"])
        expected = re.findall(r"<\|im_start\|>assistant\n(.*?<\|im_end\|>)", text, re.DOTALL)
        if random_chat(int(row["source_id"])).get("chat_template_kwargs") == {"enable_thinking": False}:
            # Its generation prompt then holds an empty thought.
            expected = [re.sub(r"\A<think>\n(\n</think>)?", "", turn) for turn in expected]
        assert masked_texts(tokenizer, row["input_ids"], row["assistant_masks"]) == [e.strip() for e in expected]
    assert Path(tmp_path / "out/tokenizer/chat_template.jinja").read_text() == tokenizer.chat_template
