"""What an export makes of chats: masks, what a template cannot write, and the shapes for trainers."""

import json
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path

import pytest
from exported import TEMPLATE, byte_tokenizer, said, samples

import calve
from calve.jobs.export import shapes
from calve.jobs.export.chat_tokens import ChatEncoder
from calve.jobs.export.tokens import load_encoder
from calve.transforms.text.chat_templates import rendering
from calve.transforms.text.chat_templates.rendering import Unwritable

NAMES = {256: "$", 257: "^", 258: "#", 259: "@"}
CALLS = "{% for c in m.tool_calls %}[{{ c.function.name }} {{ c.function.arguments | tojson }}]{% endfor %}"
WITH_CALLS = TEMPLATE.replace("<|end|>", CALLS + "<|end|>")
THINKING = WITH_CALLS.replace(
    "{{ m.content",
    "{% if loop.last and m.role == 'assistant' %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content",
)
CALL = {"role": "assistant", "content": "", "tool_calls": [{"function": {"name": "tide", "arguments": {"day": 2}}}]}
TOOL_CHAT = [*said("When?"), CALL, {"role": "tool", "content": "6"}, *said("", "6", "Sure?", "6")[1:]]


def shown(ids, mask):
    """What counts in the loss is between « and »."""
    runs = groupby(zip(ids, mask, strict=True), lambda pair: pair[1])
    return "".join(("«{}»" if on else "{}").format("".join(NAMES.get(i, chr(i)) for i, _ in run)) for on, run in runs)


def encode(folder, template, messages):
    encoder = ChatEncoder(load_encoder(byte_tokenizer(folder, chat_template=template), None, None), folder)
    return encoder.encode({"messages": messages})


@pytest.mark.parametrize(
    ("template", "messages", "expected"),
    [
        (
            THINKING,
            TOOL_CHAT,
            '^user\nWhen?#^assistant\n«[tide {"day": 2}]#»^tool\n6#^assistant\n«6#»^user\nSure?#'
            "^assistant\n«<think></think>6#»",
        ),
        (
            THINKING.replace("assistant\n{% endif %}", "assistant\n<think>{% endif %}"),
            said("A", "<b>", "assistant", "?"),
            "^user\nA#^assistant\n«<b>#»^user\nassistant#^assistant\n<think>«</think>?#»",
        ),
        (TEMPLATE, said("", "Hi", "A", "B")[1:], "^assistant\n«Hi#»^user\nA#^assistant\n«B#»"),
        (TEMPLATE, [*said("A", "B"), *said("", "C", "D")[1:]], "^user\nA#^assistant\n«B#»^assistant\n«C#»^user\nD#"),
        (
            TEMPLATE,
            [*said("A"), {"role": "assistant", "content": "B", "weight": 0}, *said("C", "D")],
            "^user\nA#^assistant\nB#^user\nC#^assistant\n«D#»",
        ),
        (
            TEMPLATE.partition("{% if add")[0],
            said("A", "B", "", "D"),
            "^user\nA#^assistant\n«B#»^user\n#^assistant\n«D#»",
        ),
        (
            TEMPLATE.replace("<|end|>", "{{ '<|eos|>' if loop.last and m.role == 'assistant' else '<|end|>' }}"),
            said("A", "B", "C", "D"),
            "^user\nA#^assistant\n«B#»^user\nC#^assistant\n«D$»",
        ),
        (
            "{% for m in messages %}"
            "{{ '[' ~ m.content ~ ']' if m.role == 'user' else m.content ~ eos_token }}{% endfor %}",
            said("A", "B", "C", "D"),
            "[A]«B$»[C]«D$»",
        ),
        (
            WITH_CALLS.replace("c.function.arguments | tojson", "'' + c.function.arguments"),
            TOOL_CHAT[:2],
            '^user\nWhen?#^assistant\n«[tide {"day": 2}]#»',
        ),
        (
            WITH_CALLS,
            [*said("When?"), CALL | {"tool_calls": [{"function": {"name": "tide", "arguments": '{"day":2}'}}]}],
            '^user\nWhen?#^assistant\n«[tide {"day": 2}]#»',
        ),
    ],
)
def test_masks(tmp_path, template, messages, expected):
    encoded = encode(tmp_path, template, messages)
    assert shown(encoded.ids, encoded.marks) == expected


@pytest.mark.parametrize(
    ("template", "messages", "reason"),
    [
        (TEMPLATE, TOOL_CHAT, "template_omits_tool_call"),
        (WITH_CALLS.replace("in messages", "in messages if m.role != 'tool'"), TOOL_CHAT, "template_omits_tool_result"),
        (TEMPLATE.replace("| trim", ".split('.')[0]"), said("A", "B. C"), "template_omits_message"),
        (TEMPLATE.replace("| trim", "~ m.content | length"), said("A", "B"), "mask_unknown"),
        (TEMPLATE.replace("add_generation_prompt", "true"), said("A", "B"), "mask_unknown"),
        (TEMPLATE, said("A", " "), "empty_answer"),
        (TEMPLATE, said("A"), "no_answer"),
        (TEMPLATE, said([{"type": "image"}], "B"), "not_text"),
        (WITH_CALLS, [*said("A"), CALL | {"tool_calls": [{"name": "tide", "arguments": "{"}]}], "malformed_tool_call"),
    ],
)
def test_no_guess_is_encoded(tmp_path, template, messages, reason):
    with pytest.raises(Unwritable) as raised:
        encode(tmp_path, template, messages)
    assert raised.value.reason == reason


def test_what_a_mask_cannot_hold_is_counted(tmp_path):
    halved = [*said("A"), {"role": "assistant", "content": "B", "weight": 0.5}]
    assert encode(tmp_path, TEMPLATE, halved).omissions == {"weights"}
    assert encode(tmp_path, TEMPLATE.replace("<|end|>", ""), said("A", "B")).omissions == {"no_end_token"}


def test_a_long_chat_is_rendered_a_few_times_over(tmp_path, monkeypatch):
    rendered, given = [], rendering._given
    monkeypatch.setattr(rendering, "_given", lambda *arguments: rendered.append(1) or given(*arguments))
    assert encode(tmp_path, THINKING, TOOL_CHAT * 100).marks.any() and len(rendered) < 6 * 600


@pytest.mark.slow
def test_an_export_counts_what_the_template_cannot_write(project):
    thought = {"role": "assistant", "content": "B", "reasoning_content": "Hm."}
    chats = [said("A", "B"), TOOL_CHAT, [*said("C"), thought], [*said("D"), thought]]
    project.records("data/a.jsonl", [{"id": f"chat{n}", "messages": each} for n, each in enumerate(chats)])
    project.run()
    byte_tokenizer(Path("bytes"), chat_template=TEMPLATE)
    outcome = project.cli("export", "out", "--tokenizer", "bytes")
    manifest = calve.verify("out").manifest
    assert manifest["chats_left_out"] == {"template_omits_tool_call": 1} and manifest["documents_without_tokens"] == 0
    assert manifest["chats_written_in_part"] == {"reasoning": 2} and manifest["documents"] == 3
    (left_out,) = project.values("SELECT id FROM documents WHERE source_id = 'chat1'")
    assert left_out in outcome.err and "reasoning" in outcome.err
    card = Path("out/README.md").read_text()
    assert "1 of the chats, because the chat template leaves out a tool call" in card and left_out not in card
    assert project.cli("verify", "out", "--reproduce").status == 0
    assert project.corpus.export("text", tokenizer="bytes", as_text=True).documents == 4


@pytest.mark.slow
def test_a_template_gets_a_recorded_date_and_each_chat_s_variables(project):
    project.records("data/a.jsonl", [{"messages": said("A", "B"), "chat_template_kwargs": {"mode": "<|end|>"}}])
    project.run()
    byte_tokenizer(Path("bytes"), chat_template="{{ strftime_now('%F') }} {{ mode }}" + TEMPLATE)
    published = datetime.fromtimestamp(project.corpus.log()[0].published_at.timestamp(), UTC).date()
    for folder, given, day in (("default", None, str(published)), ("fixed", "2024-02-29", "2024-02-29")):
        export = project.corpus.export(folder, tokenizer="bytes", template_date=given)
        (row,) = samples(folder)
        assert shown(row["input_ids"], row["assistant_masks"]) == f"{day} <|end|>^user\nA#^assistant\n«B#»"
        assert export.manifest["options"]["template_date"] == day and project.corpus.reproduce(folder)


def test_a_control_token_is_a_token_where_it_opens_an_answer(project):
    project.records("data/a.jsonl", [{"messages": said("[NO]", "[NO] B [NO]", "C", "<|start|>")}])
    project.run()
    byte_tokenizer(Path("bytes"), chat_template=TEMPLATE)
    project.corpus.export("out", tokenizer="bytes", special_tokens=["[NO]", "<|start|>"])
    (row,) = samples("out")
    expected = "^user\n[NO]#^assistant\n«@ B [NO]#»^user\nC#^assistant\n«<|start|>#»"
    assert shown(row["input_ids"], row["assistant_masks"]) == expected


@pytest.mark.slow
@pytest.mark.parametrize("format", ["parquet", "jsonl", "mds", "webdataset", "iceberg"])
def test_labelled_chats_and_pairs_leave_as_trl_reads_them(project, format):
    records = [
        {"messages": said("A", "B", "C", "D"), "label": False, "chat_template_kwargs": {"mode": 1}},
        {"messages": said("E", "F"), "label": True},
        {"prompt": "A", "chosen": "B", "rejected": "C"},
    ]
    project.records("data/a.jsonl", records)
    project.run()
    for folder, tokenizer in (("text", None), ("tokens", byte_tokenizer(Path("bytes"), chat_template=TEMPLATE))):
        assert project.corpus.export(
            folder, format=format, tokenizer=tokenizer, where="category = 'kto'"
        ) == calve.verify(folder)
        if format == "parquet":
            rows = sorted(samples(folder), key=lambda row: row["label"])
            assert [(row["prompt"], row["completion"], json.loads(row["chat_template_kwargs"])) for row in rows] == [
                (said("A", "B", "C"), said("", "D")[1:], {"mode": 1}),
                (said("E"), said("", "F")[1:], {}),
            ]
    project.corpus.export("pairs", tokenizer="bytes", where="category = 'dpo'")
    (pair,) = samples("pairs")
    assert pair["rejected"] == said("", "C")[1:] and pair["rejected_ids"] == [*b"C", 258]


def test_an_export_with_fewer_columns_than_today_s_reproduces(project, monkeypatch):
    project.records("data/a.jsonl", [{"messages": said("A", "B"), "label": False}])
    project.run()
    with monkeypatch.context() as earlier:
        for name in ("prompt", "completion"):
            earlier.setitem(shapes._MESSAGES, name, (shapes.Shape.PAIR, ""))
        project.corpus.export("out", workers=1)
    assert "completion" not in samples("out")[0] and project.corpus.reproduce("out") == calve.verify("out")


@pytest.mark.slow
def test_a_bad_answer_never_leaves_as_a_good_one(project):
    weighted = [*said("A"), {"role": "assistant", "content": "B", "weight": 0}, *said("C", "D")]
    project.records("data/a.jsonl", [{"messages": said("A", "B"), "label": False}, {"messages": weighted}])
    project.run()
    byte_tokenizer(Path("bytes"), chat_template=TEMPLATE)
    for options in ({}, {"by": "category", "sequence_length": 8}, {"by": "category", "format": "megatron"}):
        with pytest.raises(calve.UsageError, match="labelled false") as raised:
            project.corpus.export("out", tokenizer="bytes", **options)
    advised = str(raised.value).split('"')[1]
    assert project.corpus.export("out", tokenizer="bytes", where=advised).documents == 1
    warnings = project.cli("export", "text").err
    assert "--by category" in warnings and "weight" in warnings
    assert project.run("use: chat_template", accept_loss=True).stages[-1].dropped == {"answer_not_to_be_learned": 2}
