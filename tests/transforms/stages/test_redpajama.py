import math
import re
import string
import unicodedata
from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import given
from text_strategies import batches

from calve.transforms.kernels.character_classes import LETTER, NUMERAL
from calve.transforms.kernels.characters import class_table
from calve.transforms.kernels.lexicons import STOP_WORDS
from calve.transforms.stages.redpajama_signals import redpajama_signals


def normalised(text):
    kept = "".join(unicodedata.normalize("NFD", each.lower()) for each in text if each not in string.punctuation)
    return " ".join(kept.split())


def twin(text):
    def share(part, whole, otherwise=None):
        return part / whole if whole else otherwise

    normal, lines = normalised(text), re.findall(r"[^\n]*\n|[^\n]+", text)
    raw, words = re.findall(r"\w+|[^\w\s]+", text), normal.split()
    total = sum(map(len, words))
    document = {
        "word_count": len(words),
        "num_sentences": len(re.findall(r"\b[^.!?]+[.!?]*", text)),
        "unigram_entropy": share(sum(n * math.log(len(words) / n) for n in Counter(words).values()), len(words)),
        "mean_word_length": share(total, len(words)),
        "frac_unique_words": share(len(set(words)), len(words)),
        "frac_all_caps_words": share(sum(map(str.isupper, raw)), len(raw)),
        "frac_no_alph_words": share(sum(not re.search("[a-zA-Z]", word) for word in raw), len(raw)),
        "symbol_to_word_ratio": share(sum(map(text.count, ["#", "...", "…"])), len(raw)),
        "stop_word_fraction": share(sum(word in STOP_WORDS for word in raw), len(raw), 0),
        "frac_lines_end_with_ellipsis": share(sum(x.rstrip().endswith(("...", "…")) for x in lines), len(lines)),
        "curly_bracket": share(text.count("{") + text.count("}"), len(text), 0),
        "lorem_ipsum": share(normal.count("lorem ipsum"), len(normal), 0),
    }
    for n in range(2, 11):
        grams = [tuple(words[at : at + n]) for at in range(len(words) - n + 1)]
        counts = Counter(grams)
        if n < 5:
            chars = sum(len("".join(gram)) * count for gram, count in counts.most_common(1) if count > 1)
            document[f"frac_chars_top_{n}gram"] = share(chars, total, 0)
        else:
            covered = {at + offset for at, gram in enumerate(grams) if counts[gram] > 1 for offset in range(n)}
            document[f"frac_chars_dupe_{n}grams"] = share(sum(len(words[at]) for at in covered), total, 0)
    normals = list(map(normalised, lines))
    by_line = {
        "num_words": [len(line.split()) for line in normals],
        "javascript_counts": [line.split().count("javascript") for line in normals],
        "ending_with_terminal_punctution_mark": [line.rstrip().endswith(tuple(".!?”")) for line in lines],
        "start_with_bulletpoint": [line.lstrip().startswith(tuple("•‣▶◀◦■□▪▫–")) for line in lines],
        "uppercase_letter_fraction": [sum(map(str.isupper, line)) / len(line) for line in lines],
        "numerical_chars_fraction": [share(sum(map(str.isnumeric, line)), len(line), 0) for line in normals],
    }
    return {f"rps_doc_{k}": v for k, v in document.items()} | {f"rps_lines_{k}": v for k, v in by_line.items()}


@given(batches)
def test_kernel_equals_its_twin(texts):
    # The twin knows only the characters of this Python's Unicode version.
    texts = [
        "".join(x for x in text if x.isalnum() == bool(class_table()[ord(x)] & (LETTER | NUMERAL))) for text in texts
    ]
    found = pa.table(redpajama_signals(pa.table({"text": texts}), lines=True)).to_pylist()
    for text, row in zip(texts, found, strict=True):
        assert row == {name: pytest.approx(value, abs=1e-8) for name, value in twin(text).items()}
