"""TRL's trainers take exports of real chats and preferences as they are."""

import math

import pytest
from helpers import Project
from real_templates import random_chat, tokenizer_for

pytestmark = pytest.mark.models

LENGTH = 700
SETS = {"SFT": "chat/*", "DPO": "preference/*dpo*", "KTO": "preference/kto*"}


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizer")
    tokenizer = tokenizer_for("qwen3", folder, vocabulary=2000)
    tokenizer.pad_token = tokenizer.eos_token
    return folder, tokenizer


def own_records(trainer):
    """With tools, reasoning and variables, which the real sets of preferences lack."""
    for seed in range(8):
        chat = random_chat(seed)
        if trainer == "DPO":
            *prompt, chosen = chat.pop("messages")
            chat |= {"prompt": prompt, "chosen": [chosen], "rejected": [chosen | {"content": "No."}]}
        yield chat | ({"label": seed % 2 == 0} if trainer == "KTO" else {})


@pytest.mark.parametrize("source", ["own", "real"])
@pytest.mark.parametrize("trainer", SETS)
def test_two_steps(trainer, source, tokenizer, tmp_path, request):
    import datasets
    import transformers
    import trl

    project, (folder, tokenizer) = Project(tmp_path), tokenizer
    if source == "own":
        project.records("data/a.jsonl", own_records(trainer))
        project.run()
    else:
        inputs = sorted((request.getfixturevalue("real_data") / "domains").glob(SETS[trainer]))
        project.corpus.run(project.write("job.yaml", "stages: []"), inputs=inputs, workers=1)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.Qwen3Config(vocab_size=len(tokenizer), num_key_value_heads=2, head_dim=8, **sizes)
    transformers.Qwen3ForCausalLM(config).save_pretrained(tmp_path / "model")
    prepared = {}
    for name, options in {"text": {}, "lines": {"format": "jsonl"}, "tokens": {"tokenizer": folder}}.items():
        export = project.corpus.export(tmp_path / name, **options)
        assert [export.documents] == project.values("SELECT count(*) FROM documents")
        dataset = datasets.load_dataset(str(tmp_path / name), split="train", cache_dir=str(tmp_path / "cache"))
        if source == "real" and name != "tokens":  # Tokenising all of it three times would only take longer.
            dataset = dataset.take(100)
        settings = {
            "max_steps": 2,
            "per_device_train_batch_size": 2,
            "max_length": LENGTH,
            "use_cpu": True,
            "bf16": False,
        }
        arguments = getattr(trl, f"{trainer}Config")(tmp_path / "run", report_to="none", save_strategy="no", **settings)
        training = getattr(trl, f"{trainer}Trainer")(
            str(tmp_path / "model"), args=arguments, train_dataset=dataset, processing_class=tokenizer
        )
        result = training.train()
        assert result.global_step == 2 and 0 < result.training_loss < math.inf
        prepared[name] = {row["id"]: row for row in training.train_dataset}
    exported = {row["id"]: row for row in dataset}
    for key in {"SFT": ["input_ids"], "DPO": ["prompt_ids", "chosen_ids", "rejected_ids"], "KTO": ["label"]}[trainer]:
        for rows in prepared.values():
            assert rows and all(row[key] == _cut(exported[id][key], key) for id, row in rows.items())
    if trainer == "SFT":
        for id, row in prepared["tokens"].items():
            assert [label != -100 for label in row["labels"]] == list(
                map(bool, exported[id]["assistant_masks"][:LENGTH])
            )


def _cut(value, key):
    return value[:LENGTH] if key == "input_ids" else value
