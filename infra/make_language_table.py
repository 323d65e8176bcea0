"""Writes the default table of languages: `python infra/make_language_table.py DATA`.

DATA has FineWeb 2's published figures, the Universal Declaration of Human Rights, and Lingua's sentences from the
Leipzig corpora. The web pages that benchmarks/multilingual.py measures on take no part.
"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa

from calve.jobs.models.language_fitting import as_csv
from calve.jobs.models.language_limits import LIMITS, TAIL, common_words, fitted_limits, least_score, looser
from calve.transforms.stages.language_and_script import known_languages, language_and_script
from calve.transforms.text.language_codes import language_code

TABLE = Path(__file__).parents[1] / "jobs" / "recipes" / "languages.csv"
TEXT_BYTES = 600
"""About the shortest text that the rules keep. Short texts vary most, and score least."""
MOST_LOOSENING = 1.5
"""Beyond this factor, a published limit says more about its word splitter or its Wikipedia than about the language."""
LEAST_SCORE = 0.3
CHINESE = "zh", "Hani"
"""It shares its probability with Wu and Cantonese, so good texts may score low. Its stop words drop garbled ones."""
ROOM = 0.85
"""These texts are purer than good web pages, and so score higher."""


def records(path):
    with pa.input_stream(path) as file:
        return [json.loads(line) for line in file.read().splitlines()]


def joined(lines, gap):
    texts = [""]
    for line in lines:
        if len(texts[-1].encode()) >= TEXT_BYTES and len(texts[-1]) >= TEXT_BYTES / 2:
            texts.append("")
        texts[-1] += gap * bool(texts[-1]) + line
    return texts[:-1]


def reference_texts(data):
    """By language and script: the text, the default identifier's score if it is right, and whether it is news."""
    known, sentences, texts = known_languages(), defaultdict(list), []
    for each in records(data / "domains/multilingual/udhr.jsonl.zst"):
        language = language_code(f"{each['iso6393']}_Zyyy")
        texts += [(language, text, False) for text in joined(each["text"].splitlines(), "\n") if language in known]
    for each in records(data / "labelled/lingua_sentences.jsonl.zst"):
        sentences[{"nb": "no"}.get(each["lang"], each["lang"])].append(each["text"])
    texts += [(language, text, True) for language in known for text in joined(sentences[language], " ")]
    found = pa.table(language_and_script(pa.table({"text": [text for _, text, _ in texts]}))).to_pylist()
    grouped = defaultdict(list)
    for (language, text, is_news), guess in zip(texts, found, strict=True):
        score = guess["language_score"] if guess["language"] == language else None
        grouped[language, guess["script"]].append((text, score, is_news))
    # Some translations are filed under a language that they are only akin to.
    agreed = {key: [each for each in texts if each[1] is not None] for key, texts in grouped.items()}
    return {key: texts for key, texts in agreed.items() if len(texts) >= 8}


def carried_over(figures):
    """The published limits that do not hang on the length of words."""
    limits = {f"max_top_{n}gram": limit for n, limit in figures["top_n_grams"]}
    limits |= {f"max_duplicate_{n}grams": limit for n, limit in figures["dup_n_grams"]}
    limits["max_duplicate_lines"] = figures["dup_line_frac"]
    limits = {name: round(min(limit, MOST_LOOSENING * LIMITS[name].strictest), 3) for name, limit in limits.items()}
    return limits | {"min_punctuated_lines": max(figures["line_punct_thr"], 0)}


def row(key, figures, reference):
    words = [word.lower() for word in figures.get("stopwords", ()) if word != "the" and re.search(r"[^\W\d]", word)]
    words = [word for word in words if not re.search(r"[ .]", word)]
    news = [text for text, _, is_news in reference if is_news]
    if news:  # The declaration's commonest words are "right" and "everyone".
        words += common_words(pa.array(news))
    words = list(dict.fromkeys(word.strip("'’་") for word in words))
    if reference:
        limits = fitted_limits(pa.array([text for text, _, _ in reference]), words)
        # The declaration repeats its own phrases and ends its lines in semicolons, as other good texts do not.
        limits |= {name: limit.strictest for name, limit in LIMITS.items() if re.search("gram|_lines", name)}
    else:
        limits = {name: limit.strictest for name, limit in LIMITS.items()} | {"stop_words": " ".join(words)}
    for name, limit in carried_over(figures).items() if figures else ():
        limits[name] = looser(name)(limits[name], limit)
    scores = np.array([score for _, score, _ in reference])
    basis = {"FineWeb 2": figures, "UDHR": len(news) < len(reference), "Leipzig": news}
    return limits | {
        "language": key[0],
        "script": key[1],
        "min_score": round(max(min(least_score(scores), ROOM * np.quantile(scores, TAIL)), LEAST_SCORE), 3)
        if reference and key != CHINESE
        else LEAST_SCORE,
        "min_model_score": figures.get("language_score", LEAST_SCORE),
        "basis": " + ".join(name for name, is_used in basis.items() if is_used),
    }


def main(data):
    known, references = known_languages(), reference_texts(data)
    published = {
        (language_code(each["language"]), each["language"][-4:]): each
        for each in records(data / "labelled/fineweb2_thresholds.jsonl.zst")
    }
    keys = sorted({key for key in published if key[0] in known} | {key for key in references if key[0] == "en"})
    assert {language for language, _ in keys} == known
    TABLE.write_text(as_csv(row(key, published.get(key, {}), references.get(key, [])) for key in keys), "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
