"""A tiny tokenizer on disk: one token for each word or run of marks."""

import json

VOCABULARY = {"[UNK]": 0, "<eos>": 1, "the": 2, "river": 3, "stone": 4, "eos": 5}


def write_tokenizer(folder, **config):
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    model = {
        "version": "1.0",
        "truncation": {"max_length": 2, "strategy": "LongestFirst", "stride": 0, "direction": "Right"},
        "added_tokens": [{"id": 1, "content": "<eos>", "special": True, **flags}],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": VOCABULARY, "unk_token": "[UNK]"},
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(model))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": {"content": "<eos>"}, **config}))
    return folder
