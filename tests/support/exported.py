"""A small corpus to export, a tokenizer that loses nothing, and plain readers of exports."""

import json
import random
from pathlib import Path

import pyarrow.parquet as pq
from helpers import Project, prose

EOS, START, END = 256, 257, 258
TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content | trim }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
ODD_TEXT = 'é\u2028\x85\0"\n😀 <|eos|> <|end|>'
AS_CHATS = """
    SELECT id, CASE WHEN text LIKE '{%' THEN text END AS structure,
        CASE source WHEN 'chat' THEN 'sft' WHEN 'pairs' THEN 'dpo' ELSE 'pretrain' END AS category
    FROM documents
"""


def said(*turns):
    return [{"role": ("user", "assistant")[n % 2], "content": turn} for n, turn in enumerate(turns)]


CHATS = [{"messages": said(f"Question {n} <|end|>?", f"Answer {n}.", "More?", "No <|eos|>.")} for n in range(4)]
PAIRS = [
    {"prompt": said(f"Pick {n}"), "chosen": said("", "Good")[1:], "rejected": said("", "Bad")[1:]} for n in range(4)
]


def byte_tokenizer(folder, extra=0, **config):
    """A byte's id is its value."""
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in shown]
    vocabulary = {chr(byte if byte in shown else 256 + hidden.index(byte)): byte for byte in range(256)}
    special = {"<|eos|>": EOS, "<|start|>": START, "<|end|>": END}
    vocabulary |= special | {f"unused{n}": 259 + n for n in range(extra)}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    model = {
        "version": "1.0",
        "added_tokens": [{"id": id, "content": token, "special": True, **flags} for token, id in special.items()],
        "pre_tokenizer": level,
        "decoder": level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(model))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<|eos|>", **config}))
    return folder


def make_corpus(folder):
    """Sources web, code, chat and pairs, in several shards. The last stage drops ten documents."""
    project, sizes = Project(folder), random.Random(0)
    web = [{"text": f"Page {n}. {prose(n, int(sizes.paretovariate(1.5)))}", "n": n} for n in range(310)]
    for part in range(3):
        project.records(f"web/{part}.jsonl", web[part::3])
    project.records("code/a.jsonl", [{"text": f"x = {n}; " * (1 + n % 9), "n": n} for n in range(60)] + [ODD_TEXT])
    project.records("chat/a.jsonl", map(json.dumps, CHATS))
    project.records("pairs/a.jsonl", map(json.dumps, PAIRS))
    project.write("chats.sql", AS_CHATS)
    columns = "{n: n, weight: n / 7, day: \"CAST('2020-01-02' AS TIMESTAMPTZ)\"}"
    job = f"""
        corpus: test
        sources:
          - {{name: web, path: web, license: CC0-1.0, columns: {columns}}}
          - {{name: code, path: code, license: MIT, columns: {columns}}}
          - {{name: chat, path: chat}}
          - {{name: pairs, path: pairs}}
        stages:
          - sql: chats.sql
          - drop: n >= 300
    """
    project.corpus.run(project.write("job.yaml", job), workers=1)
    byte_tokenizer(folder / "tokenizer", chat_template=TEMPLATE)
    return project


def samples(folder, part="data"):
    paths = sorted(path for path in Path(folder, part).iterdir() if path.is_file())
    if paths[0].suffix == ".parquet":
        return [row for path in paths for row in pq.read_table(path).to_pylist()]
    return [json.loads(line) for path in paths for line in path.read_text().splitlines()]


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def flip(path, position=None):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 if position is None else position] ^= 1
    path.write_bytes(data)
