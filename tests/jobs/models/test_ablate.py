"""Real proxy models, with a tokenizer that is learned."""

import math
import random
from dataclasses import replace

import numpy as np
import pytest

from calve.jobs.ablation.presets import PRESETS
from calve.transforms.models.proxy import UNSCORED, Exam, Windows, bits_per_byte, new_model, train_proxy

pytestmark = pytest.mark.models
WORDS = ["who", "saw", "near", "the", "old", "mill", "on", "that", "cold", "day"]


def sentences(seed, count=6):
    """Each place in a sentence has words of its own, so their order can be learned in a few steps."""
    generator = random.Random(seed)
    return " ".join(word + generator.choice("abcd") for _ in range(count) for word in WORDS)


def test_shuffled_words_lose(project):
    texts = [sentences(seed) for seed in range(600)]
    project.records("held.jsonl", [sentences(-seed) for seed in range(1, 20)])
    project.records("data/pairs.jsonl", [{"prompt": "Which?", "chosen": "This.", "rejected": "That."}])
    for version in (texts, [" ".join(random.Random(text).sample(text.split(), 60)) for text in texts]):
        project.records("data/a.jsonl", version)
        project.run()
    options = {"eval": "held.jsonl", "preset": "cpu", "tokens": "20k", "seeds": 3, "workers": 1}
    whole, shuffled = (f"{version} where text_format = 'text'" for version in ("v1", "v2"))
    result = project.corpus.ablate(shuffled, whole, **options)
    assert result.winner == whole and result.arms[1].curves["held"][0] > result.arms[1].curves["held"][-1]
    # Each word is one of four, and has 5.3 bytes on average.
    assert 2 / 5.3 < result.arms[1].score.mean < 0.6 < result.arms[0].score.mean
    assert project.corpus.ablate(whole, shuffled, **options).runs_trained == 0


def test_a_model_that_knows_nothing_needs_all_of_a_tokens_bits():
    model = new_model(replace(PRESETS["cpu"], initial_spread=1e-6), 64)
    labels = np.full((300, 32), 5)
    labels[:, :16] = UNSCORED
    found = bits_per_byte(model, Windows(np.ones_like(labels), labels, 300 * 16 * 2), PRESETS["cpu"], "cpu")
    assert found == pytest.approx(math.log2(64) / 2, rel=1e-4)


def test_the_gpu_preset_has_the_published_size():
    preset = PRESETS["gpu"]
    assert 10e6 <= new_model(preset, preset.vocabulary).num_parameters() <= 30e6 and preset.tokens >= 1e9


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_seed_decides_the_model(device):
    preset, sequences = replace(PRESETS["cpu"], tokens=8192), np.arange(8192).reshape(-1, 32) % 7
    exams = {"own": Exam(*[Windows(sequences[:4], (sequences[:4] + 1) % 7, 128)] * 2)}
    first, again, other = (
        train_proxy(sequences, exams, preset, 7, seed, device, lambda _: None).bits_per_byte["own"]
        for seed in (0, 0, 1)
    )
    assert first == pytest.approx(again, rel=0.05 if device == "cuda" else 0) and other != first < 1
