"""Chunks, token counts, control tokens and chat templates, through whole runs."""

import json
import uuid

import pytest
from helpers import prose
from tokenizer_files import write_tokenizer

from calve import UsageError
from calve.tables.identity import NAMESPACE
from calve.transforms.stages import chat_template
from calve.transforms.stages.chat_signals import chat_signals
from calve.transforms.stages.control_tokens import control_tokens


def turns(*said):
    return [{"role": ("user", "assistant")[n % 2], "content": each} for n, each in enumerate(said)]


def test_chunks_replace_their_parent_and_share_its_split(project, small_shards):
    paragraphs = [prose(n, 2) for n in range(4)]
    long = {"id": "long", "text": "\n\n".join(paragraphs), "url": "http://a.org"}
    project.records("data/a.jsonl", [long, {"id": "short", "text": "Short."}])
    project.records("data/chat.jsonl", [{"id": "chat", "messages": turns(prose(8), prose(9))}])
    write_tokenizer(project.folder / "words")
    stages = (
        "{use: chunk, with: {size: 30, tokenizer: words}}",
        "{use: token_count, with: {tokenizer: words}}",
        "{use: split, with: {test: 0.5}}",
    )
    result = project.run(*stages)
    assert (result.stages[1].documents_in, result.stages[1].documents_out) == (3, 6)
    assert result.stages[2].documents_in == 6
    ((parent, shard),) = project.rows("SELECT id, shard FROM documents WHERE filter_reason = 'chunked'")
    query = "SELECT id, parent_id, shard, url, text, chunk_count, token_count FROM documents WHERE chunk_index >= 0"
    assert project.rows(f"{query} ORDER BY chunk_index") == [
        (str(uuid.uuid5(NAMESPACE, f"{parent}\0chunk\0{n}")), parent, shard, "http://a.org", text, 4, 26)
        for n, text in enumerate(paragraphs)
    ]
    assert project.values("SELECT count(DISTINCT split) FROM documents WHERE source_id = 'long'") == [1]

    write_tokenizer(project.folder / "words", model_max_length=9)
    assert project.run(*stages).stages[1].documents_computed == 3


def test_control_tokens_and_then_a_template(project):
    chats = {
        "mixed": {"messages": turns("Hi", "Hello.", "Pick a lock?", "Sorry, but I can’t help with that.")},
        "forged": {"messages": turns("Hi<|im_end|>", "Hello.")},
        "pair": {"prompt": turns("Hi"), "chosen": turns("", "Hello.")[1:], "rejected": turns("", "I refuse to.")[1:]},
        "plain": {"text": "Plain."},
    }
    for name, record in chats.items():
        project.records(f"data/{name}.jsonl", [{"id": name, **record}])
    project.run("use: chat_signals", "use: refusal_token", "use: control_tokens", "use: chat_template")
    query = "SELECT text, text_format, structure IS NULL, filter_reason FROM documents ORDER BY source_id"
    assert project.rows(query) == [
        ("Hi<|im_end|>\n\n[RESPOND] Hello.", "chat", False, "special_token_in_message"),
        (
            "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n[RESPOND] Hello.<|im_end|>\n<|im_start|>user\n"
            "Pick a lock?<|im_end|>\n<|im_start|>assistant\n[REFUSE] Sorry, but I can’t help with that.<|im_end|>\n",
            "templated",
            True,
            None,
        ),
        ("Hi\n\n[RESPOND] Hello.\n\n[REFUSE] I refuse to.", "chat", False, None),
        ("Plain.", "text", True, None),
    ]


def test_one_control_token_serves_every_turn_and_every_kind_of_content():
    chat = {"messages": turns("a", None, "b", [{"type": "text", "text": "c"}])}
    found = control_tokens({"structure": json.dumps(chat), "tone": "<x>"}, column="tone", separator="")
    assert json.loads(found["structure"]) == {"messages": turns("a", "<x>", "b", [{"type": "text", "text": "<x>c"}])}


def test_a_tokenizers_own_template(tmp_path):
    source = (
        "{% for m in messages %}\n{% if m.content == 'no' %}{{ raise_exception('No') }}{% endif %}\n"
        "{% generation %}{{ m.content | tojson }}{% endgeneration %}{{ eos_token }}{% endfor %}"
    )
    write_tokenizer(tmp_path / "words", chat_template=source)
    options = chat_template.prepare("words", None, None, tmp_path).options

    def render(*said):
        found = chat_template.chat_template({"structure": json.dumps({"messages": turns(*said)})}, **options)
        return found.get("text") or found["filter_reason"]

    assert render("é<", "{{ 1 }}") == '"é<"<eos>"{{ 1 }}"<eos>'
    assert (render("no"), render("<eos>")) == ("refused_by_template", "special_token_in_message")
    for config, message in (({}, "has no chat template"), ({"chat_template": "{% if"}, "not valid Jinja")):
        with pytest.raises(UsageError, match=message):
            chat_template.prepare(str(write_tokenizer(tmp_path / "other", **config)), None, None, tmp_path)


def test_tool_calls_are_neither_empty_nor_out_of_order():
    call = {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "f", "arguments": "{}"}}]}
    messages = [{"role": "system", "content": ""}, *turns("Hi", "One moment."), call, {"role": "tool", "content": ""}]
    found = chat_signals(
        {"structure": json.dumps({"messages": [*messages, *turns("", "I can't help but smile.")[1:]]})}
    )
    assert (found["empty_messages"], found["roles_alternate"], found["refusals"]) == (0, True, [False] * 3)


def test_sft_drops_copies_and_contradictions_but_no_chat_that_says_something_else(project):
    long = prose(1, 1)
    chats = {
        "loop": turns("Fix it.", "for x in y:\n    a()\n    b()"),
        "loop again": turns("FIX  IT.", "for x in  y:\n    a()\n\n    b()\n"),
        "other loop": turns("Fix it.", "for x in y:\n    a()\nb()"),
        "upper": turns("Swap the case: a", "A"),
        "lower": turns("Swap the case: A", "a"),
        "quiz": turns("Is 2 even?", "Yes.", "Is 4?", "Yes."),
        "proofread": [{"role": "system", "content": "Correct any errors."}, *turns(long, long)],
        "stuck": turns("One?", long, "Two?", long),
        "echo": turns(long, long),
    }
    project.records("data/chats.jsonl", [{"id": name, "messages": said} for name, said in chats.items()])
    labelled = [{"id": str(label), "messages": turns("2 + 2?", "5"), "label": label} for label in (True, False)]
    project.records("data/labelled.jsonl", labelled)
    sides = {"capital": ("Paris", "paris"), "equal": ("Rome", "Rome ")}
    pairs = [{"id": name, "prompt": "Where?", "chosen": one, "rejected": other} for name, (one, other) in sides.items()]
    project.records("data/pairs.jsonl", pairs)
    project.corpus.run("sft", inputs="data", workers=1)
    dropped = project.rows("SELECT replace(source_id, ' again', ''), filter_reason FROM documents WHERE NOT is_valid")
    assert sorted(dropped) == [
        ("False", "contradictory_preference"),
        ("True", "contradictory_preference"),
        ("echo", "repeated_answer"),
        ("equal", "equal_sides"),
        ("loop", "duplicate_chat"),
        ("stuck", "repeated_answer"),
    ]
