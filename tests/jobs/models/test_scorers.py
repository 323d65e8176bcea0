"""Real small models, held to transformers called directly."""

import json
import math
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import computed, prose
from toxicity_model import DEFAULT, has_default

from calve import CalveError, UsageError
from calve.transforms.api.context import Context
from calve.transforms.api.models import Hardware, Item
from calve.transforms.hub import ModelFiles, download
from calve.transforms.models.torch_model import Transformer
from calve.transforms.models.transformer import find_transformer

pytestmark = pytest.mark.models
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
MINI = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = [
    "I love it.",
    "You are a stupid, worthless idiot.",
    "Café ☕ [SEP] <|endoftext|>",
    "x",
    prose(1, 3),
    prose(2, 400),
]


def directly(name, kind, read, **options):
    import torch
    import transformers

    tokenizer, model = (
        transformers.AutoTokenizer.from_pretrained(name),
        getattr(transformers, kind).from_pretrained(name),
    )
    with torch.no_grad():
        inputs = {text: tokenizer(text, truncation=True, return_tensors="pt", **options) for text in TEXTS}
        return {text: read(model, given) for text, given in inputs.items()}


def scored(project, stage, column):
    project.records("data/a.jsonl", TEXTS)
    project.run(stage)
    return dict(project.rows(f"SELECT text, {column} FROM documents"))


def test_classifier(project):
    expected = directly(
        SENTIMENT, "AutoModelForSequenceClassification", lambda m, x: m(**x).logits.softmax(1)[0, 1].item()
    )
    stage = f"{{use: classify, name: mood, with: {{model: {SENTIMENT}, batch_tokens: 4096}}}}"
    assert scored(project, stage, "mood_score") == pytest.approx(expected, abs=1e-5)
    assert project.values("SELECT mood_label FROM documents WHERE text = 'I love it.'") == ["POSITIVE"]
    other = project.run(f"{{use: classify, with: {{model: {SENTIMENT}, label: NEGATIVE}}}}")
    assert computed(other)["classify"] == 0
    assert dict(project.rows("SELECT text, 1 - classify_score FROM documents")) == pytest.approx(expected, abs=1e-5)


def test_toxicity_takes_the_worst_window(project):
    praise, abuse = "I love this wonderful, delightful book. " * 300, "You are a stupid, worthless idiot. " * 60
    project.records("data/a.jsonl", [{"text": praise, "n": 0}, {"text": praise + abuse, "n": 1}])
    project.run(f"{{use: toxicity, with: {{model: {SENTIMENT}, label: NEGATIVE}}}}", source="columns: {n: n}")
    assert project.values("SELECT toxicity > 0.9 FROM documents ORDER BY n") == [False, True]


def test_the_default_model_of_toxicity_finds_abuse_at_the_end_of_a_long_text(project):
    if not has_default():
        pytest.skip(f"the hub at hand does not have {DEFAULT}")
    expected = directly(
        DEFAULT, "AutoModelForSequenceClassification", lambda m, x: m(**x).logits.sigmoid()[0, 0].item()
    )
    late = f"{prose(3, 400)} " + "You are a stupid, worthless idiot. " * 20
    project.records("data/b.jsonl", [late])
    found = scored(project, "use: toxicity", "toxicity")
    assert found.pop(late) > 0.5 and found.pop(TEXTS[-1]) >= expected.pop(TEXTS[-1]) - 1e-6
    assert found == pytest.approx(expected, abs=1e-5)


def test_perplexity(project):
    def perplexity(model, given):
        return math.exp(model(**given, labels=given["input_ids"]).loss) if given["input_ids"].numel() > 1 else None

    expected = directly("distilbert/distilgpt2", "AutoModelForCausalLM", perplexity)
    found = scored(project, "{use: perplexity, with: {model: distilbert/distilgpt2}}", "perplexity")
    assert found.pop("x") is expected.pop("x") is None and found == pytest.approx(expected, rel=1e-4)


def test_embeddings(project):
    expected = directly(MINI, "AutoModel", lambda m, x: m(**x).last_hidden_state[0].mean(0).numpy(), max_length=256)
    for text, vector in scored(project, "use: embed", "embedding").items():
        assert vector == pytest.approx(expected[text] / np.linalg.norm(expected[text]), abs=1e-5)


def test_only_cluster_weights_shares_the_vectors_of_embed(project):
    same = ["The court dismissed the late appeal.", "The Court dismissed  the late appeal."]
    law = ["The judge sentenced the defendant for fraud.", "The jury found the accused guilty at trial."]
    food = ["Bake the bread for forty minutes.", "Stir the soup and add salt.", "Fry the onions in butter."]
    project.records("data/a.jsonl", [{"text": text, "n": n} for n, text in enumerate([*same, *law, *food])])
    weights = "{use: cluster_weights, with: {target: n = 2, clusters: 2}}"
    stages = "use: embed", "{use: semantic_dedup, with: {prefer: n DESC}}", weights
    result = project.run(*stages, source="columns: {n: n}")
    assert computed(result) == {"ingest": 7, "embed": 7, "semantic_dedup": 7, "cluster_weights": 0}
    pairs = "SELECT a.n, b.n AS kept, a.filter_reason FROM documents a JOIN documents b ON a.duplicate_of = b.id"
    assert project.rows(pairs) == [(0, 1, "semantic_duplicate")]
    assert project.values("SELECT n FROM documents WHERE importance > 0 ORDER BY n") == [1, 2, 3]


def test_a_trained_regressor_serves_the_fineweb_edu_preset(project):
    words = ["casino jackpot bonus", "river valley walk", "photosynthesis chlorophyll lesson"]
    project.records("data/a.jsonl", [{"text": f"{words[n % 3]} {n}", "n": n % 3 * 2} for n in range(90)])
    project.run(source="columns: {n: n}")
    assert project.corpus.train("edu", score="n", kind="transformer", epochs=4).figures["rmse"] < 0.5
    project.run("{use: fineweb_edu, with: {model: edu}}", "use: educational", source="columns: {n: n}")
    assert project.rows("SELECT n, count(*) FROM documents WHERE is_valid GROUP BY n") == [(4, 30)]

    project.records("pages/a.jsonl", ["\n".join(prose(9 * seed + line, 3) for line in range(4)) for seed in range(5)])
    settings = {"fineweb_edu.model": "edu"}
    stages = project.corpus.run("fineweb-edu", inputs="pages", settings=settings, workers=1, accept_loss=True).stages
    assert stages[-2].documents_computed == stages[-3].documents_out > 0


def test_a_run_uses_the_profile_that_tune_saved(project):
    project.records("data/a.jsonl", [prose(seed, 1 + seed % 4) for seed in range(40)])
    project.job("use: embed")
    tuning = project.cli("tune", "embed", "--sample", 24, "--tolerance", 0.001, "--json").json
    assert {trial["settings"]["precision"] for trial in tuning["trials"] if trial["refused"]} == {"bfloat16", "int8"}
    assert tuning["settings"]["precision"] == "float32" and not project.corpus.refs()
    tuning = project.corpus.tune("embed", sample=24, tolerance=10)
    assert f"a second on {tuning.device}: " in project.cli("plan", "job.yaml", "--price", 1).out

    notes = project.corpus.run("job.yaml", workers=1).stages[1].notes
    assert notes == {f"computed on {tuning.device}, with the tuned profile": 40}
    (used,) = project.values("SELECT settings FROM model_speeds WHERE NOT is_tuned")
    assert json.loads(used) == tuning.settings


def test_a_fetched_job_runs_with_no_network(project):
    project.records("data/a.jsonl", TEXTS[:2])
    counting = "{use: token_count, with: {tokenizer: distilbert/distilgpt2}}"
    job = project.job("use: embed", counting, top="exports: {out: {tokenizer: openai-community/gpt2}}")
    offline = {"HF_HUB_CACHE": os.fspath(project.folder / "moved"), "HF_HUB_OFFLINE": "1"}
    assert project.start("run", job, **offline).wait() == 2
    assert [each["used_by"] for each in project.cli("fetch", job, "bundle", "--json").json] == [
        "embed",
        "token_count",
        "export out",
    ]
    os.replace("bundle", "moved")
    for command in (["run", job], ["export", "out", "--job", job]):
        process = project.start(*command, **offline)
        errors = process.communicate()[1]
        assert process.returncode == 0, errors


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        (f"{{use: classify, with: {{model: {MINI}}}}}", "is a BertModel, and this stage needs a classifier"),
        (f"{{use: classify, with: {{model: {SENTIMENT}, label: positiv}}}}", "Did you mean 'POSITIVE'"),
        ("{use: embed, with: {max_tokens: 513}}", "at most 512 tokens"),
        (f"{{use: fineweb_edu, with: {{model: {SENTIMENT}}}}}", "a grade is one number"),
    ],
)
def test_a_wrong_model_is_refused_at_once(project, stage, message):
    project.records("data/a.jsonl", TEXTS[:1])
    with pytest.raises(UsageError, match=message):
        project.run(stage)


def test_a_half_fetched_model_is_completed_or_refused(project):
    whole = download(MINI, None)
    home = project.folder / "cache" / whole.path.parents[1].name
    shutil.copytree(whole.path.parents[1], home, symlinks=True)
    half = ModelFiles(home / "snapshots" / whole.revision, whole.revision, MINI)
    (half.path / "tokenizer.json").resolve().unlink()
    (half.path / "tokenizer.json").unlink()
    with pytest.MonkeyPatch.context() as patch, pytest.raises(UsageError, match="cannot be fetched"):
        patch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        half.here()
    assert half.here() == half.path and half.read_json("tokenizer.json") == whole.read_json("tokenizer.json")


def test_a_gpu_that_torch_cannot_use_is_an_error(project, monkeypatch):
    import torch

    if torch.cuda.is_available():
        pytest.skip("torch can use this machine's GPU")
    with pytest.raises((AssertionError, RuntimeError)) as reason:
        torch.cuda.init()
    monkeypatch.setattr("calve.jobs.engines.local.visible_gpus", lambda: ["0"])
    project.records("data/a.jsonl", TEXTS[:1])
    with pytest.raises(CalveError, match="gpus: 0") as error:
        project.run("use: embed")
    assert str(reason.value).strip() in str(error.value)
    assert computed(project.run("{use: embed, resources: {gpus: 0}}"))["embed"] == 1


@pytest.mark.parametrize(
    ("config", "has_bfloat16", "precision"),
    [
        ({"dtype": "float32"}, True, "float16"),
        ({"dtype": "bfloat16"}, True, "bfloat16"),
        ({"torch_dtype": "bfloat16"}, False, "float32"),
        ({"dtype": "float32", "model_type": "gemma2"}, True, "bfloat16"),
    ],
)
def test_the_precision_on_a_gpu_suits_the_model(tmp_path, monkeypatch, config, has_bfloat16, precision):
    monkeypatch.setattr("calve.transforms.models.torch_model.has_bfloat16", lambda: has_bfloat16)
    (tmp_path / "config.json").write_text(json.dumps(config))
    model = Transformer(ModelFiles(tmp_path, ""), "perplexity", 8, 1)
    assert model.choices(Hardware(1, 1), {})["precision"][0] == precision


def test_scoring_builds_no_cache_of_keys_and_values():
    model = find_transformer("distilbert/distilgpt2", Context("", Path()), "perplexity", None, 1)
    runner, caches = model.load(Hardware(1, 0), {"precision": "float32", "batch_tokens": 64}), []
    runner._model.register_forward_hook(lambda module, inputs, result: caches.append(result.past_key_values))
    list(runner([Item("a", {"text": TEXTS[0]})]))
    assert caches == [None]


@pytest.mark.gpu
def test_half_precision_on_a_gpu(project):
    expected = directly(
        SENTIMENT, "AutoModelForSequenceClassification", lambda m, x: m(**x).logits.softmax(1)[0, 1].item()
    )
    stage = f"{{use: classify, with: {{model: {SENTIMENT}}}, resources: {{gpus: 0.5}}}}"
    assert scored(project, stage, "classify_score") == pytest.approx(expected, abs=0.02)
    assert project.rows("SELECT gpus, settings ->> 'precision' FROM model_speeds") == [(0.5, "float16")]
