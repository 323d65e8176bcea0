import json
from collections import Counter

import pytest

import calve
from calve.transforms.readers.mapping import FieldMapping, map_records
from calve.transforms.readers.raw import RawRecord


def say(role, content, **more):
    return {"role": role, "content": content, **more}


S, Q, A, B = say("system", "S"), say("user", "Q"), say("assistant", "A"), say("assistant", "B")
CHAT, PAIR = {"messages": [Q, A]}, {"prompt": [Q], "chosen": [A], "rejected": [B]}
CALL = say("assistant", None, tool_calls=[{"id": "1", "function": {"name": "send", "arguments": {"name": "Q"}}}])


@pytest.mark.parametrize(
    ("record", "structure"),
    [
        (CHAT, CHAT),
        ({"Messages": json.dumps([Q, A])}, CHAT),
        ({"messages": [Q | {"name": None}, say("assistant", [{"type": "text", "text": "A"}])]}, CHAT),
        (
            {"conversations": [{"from": "human", "value": "Q"}, {"from": "gpt", "value": "A"}], "system": "S"},
            {"messages": [S, Q, A]},
        ),
        ({"instruction": "Q", "input": "", "output": "A", "text": "Q A"}, CHAT),
        (
            {"instruction": "I", "input": "i", "output": "B", "history": [["Q", "A"]]},
            {"messages": [Q, A, say("user", "I\n\ni"), B]},
        ),
        ({"instruction": "Q", "instances": [{"input": "", "output": "A"}]}, CHAT),
        ({"prompt": "Q", "completion": "A", "label": False}, CHAT | {"label": False}),
        ({"question": "Q", "answer": "A"}, CHAT),
        ({"messages": [Q, CALL], "tools": '[{"name": "send"}]'}, {"messages": [Q, CALL], "tools": [{"name": "send"}]}),
        (PAIR, PAIR),
        ({"prompt": "Q", "chosen": "A", "rejected": "B"}, PAIR),
        ({"prompt": "Q", "chosen": [Q, A], "rejected": [Q, B]}, PAIR),
        (
            {"conversations": [Q], "chosen": {"from": "gpt", "value": "A"}, "rejected": {"from": "gpt", "value": "B"}},
            PAIR,
        ),
        ({"chosen": "\n\nHuman: Q\n\nAssistant: A", "rejected": "\n\nHuman: Q\n\nAssistant: B"}, PAIR),
    ],
)
def test_shapes(record, structure):
    (row,) = map_records([RawRecord("1", 0, record | {"topic": "t"})], FieldMapping(), Counter())
    assert json.loads(row["structure"]) == structure
    assert (row["category"], row["text_format"]) == ("dpo" if "chosen" in structure else "sft", "chat")
    assert row["metadata"] == '{"topic":"t"}'


@pytest.mark.parametrize(
    ("record", "outcome"),
    [
        ({"text": "t", "question": "Q", "answer": "A"}, "t"),
        ({"text": "t", "messages": 5}, "t"),
        ({"messages": [{"role": "user"}]}, "invalid_chat"),
        ({"messages": []}, "invalid_chat"),
    ],
)
def test_what_is_no_chat(record, outcome):
    (row,) = map_records([RawRecord("1", 0, record)], FieldMapping(), Counter())
    assert (row.get("filter_reason") or row["text"], row.get("structure")) == (outcome, None)


def structures(project):
    return [value and json.loads(value) for value in project.values("SELECT structure FROM documents ORDER BY origin")]


def test_a_mapping_names_the_parts(project):
    project.write("data/a.csv", "ask,good,bad\nQ,A,B\n")
    project.run(source="fields: {prompt: ask, chosen: good, rejected: bad}")
    assert structures(project) == [PAIR]
    assert project.rows("SELECT text, metadata FROM documents") == [("Q\n\nA\n\nB", "{}")]


def test_a_rewrite_reaches_each_message_and_columns_see_the_whole(project):
    project.records("data/a.jsonl", [PAIR, {"messages": [Q, CALL]}, "Q plain"])
    project.write(
        "hide.sql", "SELECT id, '>' || replace(text, 'Q', 'X') AS text, length(text) AS before FROM documents"
    )
    project.run("sql: hide.sql")
    hidden = json.loads(
        json.dumps([PAIR, {"messages": [Q, CALL]}]).replace('"Q"', '">X"').replace('"A"', '">A"').replace('"B"', '">B"')
    )
    assert structures(project) == [*hidden, None]
    assert project.rows("SELECT text, before FROM documents ORDER BY origin") == [
        (">X\n\n>A\n\n>B", 7),
        (">X\n\n>X", 4),
        (">X plain", 7),
    ]


def test_chats_are_duplicates_only_with_the_same_structure(project):
    project.records(
        "data/a.jsonl", [CHAT, {"question": "Q", "answer": "A"}, {"messages": [say("system", "Q"), A]}, "Q\n\nA"]
    )
    assert project.run("use: exact_dedup").stages[-1].dropped == {"exact_duplicate": 1}


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("SELECT id, 'flat' AS text FROM documents", "would replace the messages of .*a.jsonl:1"),
        ("SELECT id, text || count(*) OVER () AS text FROM documents", "would replace the messages"),
        ("SELECT id, '{}' AS structure FROM documents", "wrong `structure`"),
    ],
)
def test_no_stage_loses_a_structure(project, rule, message):
    project.records("data/a.jsonl", [CHAT])
    project.write("rule.sql", rule)
    with pytest.raises(calve.CalveError, match=message):
        project.run("sql: rule.sql")
