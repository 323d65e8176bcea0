import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from exported import END, EOS, START, TEMPLATE, byte_tokenizer, samples
from tokenizer_files import write_tokenizer

import calve
from calve.jobs.export.chat_tokens import ChatEncoder
from calve.jobs.export.tokens import encode_documents, encode_templated, load_encoder

TEXTS = "category = 'pretrain'"


def texts(shared):
    return dict(shared.rows(f"SELECT id, text FROM documents WHERE is_valid AND {TEXTS}"))


def turn(role, content):
    return [START, *f"{role}\n{content}".encode(), END]


def test_special_strings_stay_text_between_bos_and_eos(shared, tokenizer):
    options = {"special_tokens": ["<|doc|>", "Page"], "bos": "<|doc|>", "columns": "weight"}
    export = shared.corpus.export("out", tokenizer=tokenizer, where=TEXTS, **options)
    rows = samples("out")
    assert {row["id"]: row["input_ids"] for row in rows} == {
        id: [259, *text.encode(), EOS] for id, text in texts(shared).items()
    }
    assert list(rows[0]) == ["input_ids", "id", "weight"]
    assert export.manifest["tokenizer"].items() >= {"dtype": "uint16", "vocab_size": 261, "name": None}.items()
    assert b'"<|doc|>"' in Path("out/tokenizer/tokenizer.json").read_bytes()


@pytest.mark.slow
def test_a_large_vocabulary_gets_wide_tokens(shared, tmp_path):
    wide = byte_tokenizer(tmp_path / "wide", extra=65_300)
    shared.corpus.export("out", format="megatron", tokenizer=wide, where="n = 1", bos="unused65299", eos="none")
    stream = np.fromfile("out/data/shard-00000.bin", "<i4").tolist()
    assert stream[0] == 65_558 and EOS not in stream and Path("out/data/shard-00000.idx").read_bytes()[17] == 4


@pytest.mark.slow
def test_packed_samples_are_the_documents_end_to_end(shared, tokenizer, monkeypatch):
    monkeypatch.setattr("calve.jobs.export.write.SLAB_BYTES", 9000)
    options = {"where": TEXTS, "sequence_length": 100, "readers": 4, "columns": ["n"]}
    export = shared.corpus.export("out", tokenizer=tokenizer, **options)
    rows, pieces, documents = samples("out"), defaultdict(list), defaultdict(list)
    for piece in samples("out", "index"):
        pieces[piece["sample"]].append(piece)
    numbers = dict(shared.rows("SELECT id, n FROM documents"))
    for number, row in enumerate(rows):
        assert len(row["input_ids"]) == sum(row["seq_lengths"]) == 100
        assert row["n"] == [numbers[piece["id"]] for piece in pieces[number]]
        rest = row["input_ids"]
        for piece in pieces[number]:
            assert piece["start"] == len(documents[piece["id"]])
            documents[piece["id"]] += rest[: piece["length"]]
            rest = rest[piece["length"] :]
        assert rest == [EOS] * (-export.manifest["tokens"] % 100 if number == len(rows) - 1 else 0)
    assert documents == {id: [*text.encode(), EOS] for id, text in texts(shared).items()}
    assert calve.verify("out").manifest["samples"] == len(rows)


def test_chats_get_a_loss_mask_and_pairs_three_parts(shared, tokenizer):
    shared.corpus.export("out", tokenizer=tokenizer, by=["category"])
    chat = min(samples("out", "data/sft"), key=lambda row: row["input_ids"])
    turns = [
        ("user", "Question 0 <|end|>?"),
        ("assistant", "Answer 0."),
        ("user", "More?"),
        ("assistant", "No <|eos|>."),
    ]
    assert chat["input_ids"] == [id for each in turns for id in turn(*each)]
    counted = [id for id, counts in zip(chat["input_ids"], chat["assistant_masks"], strict=True) if counts]
    assert counted == [*b"Answer 0.", END, *b"No <|eos|>.", END]
    pair = min(samples("out", "data/dpo"), key=lambda row: row["prompt_ids"])
    assert pair["prompt_ids"] == [*turn("user", "Pick 0"), START, *b"assistant\n"]
    assert (pair["chosen_ids"], pair["rejected_ids"]) == ([*b"Good", END], [*b"Bad", END])


@pytest.mark.parametrize("format", ["jsonl", "mds", "webdataset", "megatron"])
def test_each_format_gives_back_the_digest(shared, tokenizer, format):
    export = shared.corpus.export("out", format=format, tokenizer=tokenizer, by="category", columns="weight,day")
    assert calve.verify("out") == export


def test_packed_chats_and_texts_share_a_mask(shared, tokenizer):
    shared.corpus.export("out", tokenizer=tokenizer, where="category = 'sft' OR n = 1", sequence_length=64)
    plain = sum(shared.values("SELECT length(text) + 1 FROM documents WHERE n = 1"))
    assert sum(sum(row["assistant_masks"]) for row in samples("out")) == plain + 4 * len("Answer 0.$No <|eos|>.$")


def test_a_tokenizer_without_a_template_gets_a_plain_one(shared, tmp_path):
    bare = byte_tokenizer(tmp_path / "bare")
    outcome = shared.cli("export", "out", "--tokenizer", bare, "--where", "category = 'sft'")
    assert "no chat template" in outcome.err and Path("out/tokenizer/chat_template.jinja").exists()
    chat = min(samples("out"), key=lambda row: row["input_ids"])
    assert chat["input_ids"][:48] == [*b"user: Question 0 <|end|>?\nassistant: Answer 0.", EOS, 10]
    assert chat["assistant_masks"][:49] == [0] * 36 + [1] * 12 + [0]
    assert shared.cli("verify", "out", "--reproduce").status == 0


def test_a_template_that_rewrites_earlier_turns(tmp_path):
    template = TEMPLATE.replace("m.content | trim", "m.content if loop.last else m.content.split('</think>')[-1]")
    encoder = load_encoder(byte_tokenizer(tmp_path, chat_template=template), None, None)
    turns = [("user", "A"), ("assistant", "Hm</think>A"), ("user", "B"), ("assistant", "So</think>B")]
    encoded = ChatEncoder(encoder, tmp_path).encode({"messages": [{"role": r, "content": c} for r, c in turns]})
    ids, mask = encoded.ids, encoded.marks
    assert ids[mask == 1].tolist() == [*b"A", END, *b"So</think>B", END] and mask[6] == 0
    assert encode_templated(encoder, "<|start|>a<|end|>").tolist() == [START, 97, END, EOS]


def test_a_unigram_model_cannot_find_a_special_token_in_text(tmp_path):
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    pieces = [["<unk>", 0.0], ["</s>", 0.0], *([char, -5.0] for char in "a</s>")]
    model = {
        "version": "1.0",
        "added_tokens": [{"id": n, "content": pieces[n][0], "special": True, **flags} for n in (0, 1)],
        "model": {"type": "Unigram", "unk_id": 0, "vocab": pieces},
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(model))
    ids, lengths = encode_documents(load_encoder(tmp_path, None, None), ["a</s>z", ""])
    assert (ids.tolist(), lengths.tolist()) == ([2, 3, 4, 5, 6, 0, 1], [7, 0])


def letter_tokenizer(folder):
    """As T5's does, it makes one unknown token of a whole run of what it cannot spell."""
    pieces = [["<unk>", 0.0], ["</s>", 0.0], *([char, -5.0] for char in "abcdefghijklmnopqrstuvwxyz ")]
    folder.mkdir()
    model = {"version": "1.0", "model": {"type": "Unigram", "unk_id": 0, "vocab": pieces}}
    (folder / "tokenizer.json").write_text(json.dumps(model))
    return {"tokenizer": folder, "eos": "</s>"}


def test_text_lost_to_the_unknown_token_is_counted_and_much_of_it_refused(project):
    letters, plain = letter_tokenizer(project.folder / "letters"), "the river runs over the stones"
    project.records("data/a.jsonl", [plain, f"{plain} é and é", f"{plain} {'川は石の上を流れる' * 3}"])
    project.run()
    (garbled,) = project.values("SELECT id FROM documents WHERE text LIKE '%川%'")
    with pytest.raises(calve.CalveError, match=rf"(?s)In 1 of those.*{garbled}.*--allow-unknown-tokens"):
        project.corpus.export("out", **letters)
    assert not Path("out").exists()

    flags = ["--tokenizer", "letters", "--eos", "</s>"]
    outcome = project.cli("export", "out", *flags, "--allow-unknown-tokens", "--repeat", "2")
    assert calve.verify("out").manifest["unknown_tokens"] == {"tokens": 6, "documents": 2, "garbled": 1}
    assert sum(row["input_ids"].count(0) for row in samples("out")) == 6
    assert "that 6 times" in outcome.err and "that 6 times" in Path("out/README.md").read_text()
    assert project.cli("verify", "out", "--reproduce").status == 0

    little = project.corpus.export("little", where="text NOT LIKE '%川%'", **letters)
    assert little.manifest["unknown_tokens"] == {"tokens": 2, "documents": 1, "garbled": 0}
    assert "unknown_tokens" not in project.corpus.export("none", where=f"text = '{plain}'", **letters).manifest
    assert "unknown_tokens" not in project.corpus.export("text", as_text=True, **letters).manifest
    assert (
        "unknown_tokens" not in project.corpus.export("end", where=f"text = '{plain}'", bos="<unk>", **letters).manifest
    )


def test_a_manifest_that_does_not_count_its_unknown_tokens_reproduces(project, monkeypatch):
    letters = letter_tokenizer(project.folder / "letters")
    project.records("data/a.jsonl", ["川は流れる"])
    project.run()
    with monkeypatch.context() as patch:
        patch.setattr("calve.jobs.export.unknown_tokens.totals", lambda _: ({}, None))
        assert "unknown_tokens" not in project.corpus.export("out", workers=1, **letters).manifest
    assert project.cli("verify", "out", "--reproduce").status == 0


def test_documents_with_no_tokens_are_counted(project):
    model = write_tokenizer(project.folder / "words") / "tokenizer.json"
    erases = {"type": "Replace", "pattern": {"String": "x"}, "content": ""}
    model.write_text(json.dumps(json.loads(model.read_text()) | {"normalizer": erases}))
    project.records("data/a.jsonl", ["the river", "xx"])
    project.run()
    outcome = project.cli("export", "out", "--tokenizer", "words")
    assert [row["input_ids"] for row in samples("out")] == [[2, 3, 1]] and "1 of the documents" in outcome.err
    assert calve.verify("out").manifest["documents_without_tokens"] == 1
    with pytest.raises(calve.CalveError, match="no tokens for the"):
        project.corpus.export("none", tokenizer="words", where="text = 'xx'")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--by category"),
        ({"where": "category = 'dpo'", "sequence_length": 8}, "cannot be packed"),
        ({"eos": "<nope>"}, "no token '<nope>' for --eos"),
        (
            {"chat_template": "refuses.jinja", "where": "category = 'sft'"},
            "refuses them. One is document .*: Roles must alternate",
        ),
    ],
)
def test_what_cannot_be_tokenised_is_refused(shared, tokenizer, options, message):
    Path("refuses.jinja").write_text("{{ raise_exception('Roles must alternate') }}")
    with pytest.raises(calve.CalveError, match=message):
        shared.corpus.export("out", tokenizer=tokenizer, **options)
    assert not Path("out").exists()
