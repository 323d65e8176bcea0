"""Fits a fastText classifier.

With two labels, fastText is a linear model of a text's word frequencies. Here that model is fitted exactly, by
regularised logistic regression, which needs far fewer examples than the library's gradient descent.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy import optimize, sparse, special
from threadpoolctl import threadpool_limits

from calve.transforms.models.fasttext_format import END_OF_LINE, pair_buckets, word_hash, write_linear
from calve.transforms.models.fasttext_model import LABEL, tokens_of
from calve.transforms.models.trained import NEGATIVE, POSITIVE, Examples, Floats

MODEL_FILE = "model.bin"
_BUCKETS = 2_000_000
_PENALTIES = (1.0, 0.1, 0.01)
_FOLDS = 5
_MOST_FOR_CHOOSING = 20_000


def train_fasttext(examples: Examples, folder: Path, seed: int) -> dict[str, Any]:
    """Writes the model, and returns what cross-validation chose."""
    words = [END_OF_LINE, *sorted({word for text in examples.texts for word in _words(text)} - {END_OF_LINE})]
    low, high = (float(examples.targets.min()), float(examples.targets.max())) if examples.is_score else (0.0, 1.0)
    targets = (examples.targets - low) / (high - low)
    folds = np.random.default_rng(seed).permutation(len(targets))
    trials = []
    for buckets in (0, _BUCKETS):
        features, used, rarity = _features(examples.texts, {word: at for at, word in enumerate(words)}, buckets)
        for penalty in _PENALTIES:
            trials.append((_held_out_loss(features, targets, penalty, folds), penalty, buckets, features, used, rarity))
    _, penalty, buckets, features, used, rarity = min(trials, key=lambda trial: trial[0])
    fitted = _fit(features, targets, penalty)
    # fastText has no bias, but a constant in every feature's weight is one in their mean.
    weights = np.full(len(words) + buckets, fitted[-1])
    weights[used] += fitted[:-1] * rarity
    write_linear(folder / MODEL_FILE, words, weights, (POSITIVE, NEGATIVE))
    return {"penalty": penalty, "word_pairs": bool(buckets), **({"range": [low, high]} if examples.is_score else {})}


def _words(text: str) -> list[str]:
    return [*(word for word in tokens_of(text) if not word.startswith(LABEL)), END_OF_LINE]


def _features(texts: Sequence[str], rows: Mapping[str, int], buckets: int) -> tuple[Any, Any, Floats]:
    """Frequencies times rarity, of the features that occur; which those are; and their rarity."""
    hashed, counted = lru_cache(maxsize=None)(word_hash), []
    for words in map(_words, texts):
        found = Counter(map(rows.__getitem__, words))
        if buckets:
            found.update((pair_buckets(np.array(list(map(hashed, words))), buckets) + len(rows)).tolist())
        counted.append((np.fromiter(found, np.int64), np.fromiter(found.values(), np.float32) / found.total()))
    used, columns, holders = np.unique(np.concatenate([c for c, _ in counted]), return_inverse=True, return_counts=True)
    rarity = np.log((1 + len(texts)) / (1 + holders)) + 1
    starts = np.cumsum([0, *(len(each) for each, _ in counted)])
    matrix = sparse.csr_array((np.concatenate([each for _, each in counted]) * rarity[columns], columns, starts))
    # So that a penalty means the same for short texts and long ones.
    scale = 1 / np.median(np.sqrt(matrix.power(2).sum(axis=1)))
    return matrix * scale, used, rarity * scale


def _loss(logits: Floats, targets: Floats) -> float:
    return float((np.logaddexp(0, logits) - targets * logits).sum())


def _fit(features: Any, targets: Floats, penalty: float) -> Floats:
    """The features' weights, and last the bias."""

    def cost(fitted: Floats) -> tuple[float, Floats]:
        weights = fitted[:-1]
        logits = features @ weights + fitted[-1]
        errors = special.expit(logits) - targets
        slope = np.append(features.T @ errors + penalty * weights, errors.sum())
        return _loss(logits, targets) + penalty / 2 * float(weights @ weights), slope

    start = np.zeros(features.shape[1] + 1)
    # Its many small products gain nothing from threads, which spin against each other on busy cores.
    with threadpool_limits(1):
        found = optimize.minimize(cost, start, jac=True, method="L-BFGS-B", tol=1e-7, options={"maxiter": 200})
    return np.asarray(found.x)


def _held_out_loss(features: Any, targets: Floats, penalty: float, order: Any) -> float:
    total, picked = 0.0, order[:_MOST_FOR_CHOOSING]
    for fold in range(_FOLDS):
        held = picked[fold::_FOLDS]
        rest = np.setdiff1d(picked, held)
        fitted = _fit(features[rest], targets[rest], penalty)
        total += _loss(features[held] @ fitted[:-1] + fitted[-1], targets[held])
    return total
