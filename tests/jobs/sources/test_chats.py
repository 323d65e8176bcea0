import gzip
import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import prose

import calve
from calve.transforms.readers.mapping import FieldMapping, map_records
from calve.transforms.readers.raw import RawRecord


def say(role, content, **more):
    return {"role": role, "content": content, **more}


S, Q, A, B = say("system", "S"), say("user", "Q"), say("assistant", "A"), say("assistant", "B")
CHAT, PAIR = {"messages": [Q, A]}, {"prompt": [Q], "chosen": [A], "rejected": [B]}
SEND = {"name": "send", "arguments": {"name": "Q"}}
CALL = say("assistant", "", tool_calls=[{"id": "1", "type": "function", "function": SEND}])
BARE_CALL = say("assistant", "", tool_calls=[{"type": "function", "function": SEND}])
RESULT = say("tool", "sent", tool_call_id="1")
TWO_CALLS = CALL | {"tool_calls": [CALL["tool_calls"][0] | {"id": id} for id in "12"]}
SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "send", "parameters": SCHEMA}}]
LISTED = say("user", "Q\n\nA. otter\nB. cod")


def exchange(question, answer):
    return {"messages": [say("user", question) if isinstance(question, str) else question, say("assistant", answer)]}


def read(record):
    notes = Counter()
    (row,) = map_records([RawRecord("1", 0, record)], FieldMapping(), notes)
    return row, notes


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
        ({"prompt": "Q", "completion": "A", "label": "FALSE"}, CHAT | {"label": False}),
        ({"messages": [Q, A], "label": 1}, CHAT | {"label": True}),
        ({"instruction": "Q", "output": "A", "kto_tag": "0"}, CHAT | {"label": False}),
        ({"prompt": [Q, A, Q], "completion": [B]}, {"messages": [Q, A | {"weight": 0}, Q, B]}),
        (
            {"messages": [Q | {"loss_weight": 0.0}, A | {"train": False}, Q, B | {"weight": "1"}]},
            {"messages": [Q, A | {"weight": 0}, Q, B]},
        ),
        ({"messages": [say("developer", "S"), say("Human", "Q"), say("model", "A")]}, {"messages": [S, Q, A]}),
        ({"messages": [Q, A], "system": [{"type": "text", "text": "S"}]}, {"messages": [S, Q, A]}),
        ({"messages": [Q, A | {"tool_calls": [], "refusal": None}], "tools": "[]"}, CHAT),
        ({"messages": [Q, say("assistant", None, refusal="A")]}, CHAT),
        ({"messages": [Q], "response": "A"}, CHAT),
        ({"messages": [Q, A | {"thinking": "R"}]}, {"messages": [Q, A | {"reasoning_content": "R"}]}),
        ({"question": "Q", "reasoning": "R", "answer": "A"}, {"messages": [Q, A | {"reasoning_content": "R"}]}),
        (
            {"messages": [Q, A], "chat_template_kwargs": "{'enable_thinking': False, 'effort': None}"},
            CHAT | {"chat_template_kwargs": {"enable_thinking": False}},
        ),
        ({"messages": str([Q, A | {"name": None}])}, CHAT),
        (
            {"messages": str(np.array([Q, CALL | {"tool_calls": np.array(CALL["tool_calls"])}]))},
            {"messages": [Q, CALL]},
        ),
        ({"messages": [json.dumps(Q), json.dumps(A)]}, CHAT),
        ({"instruction": "Q", "output": "B", "history": "[('Q', 'A')]"}, {"messages": [Q, A, Q, B]}),
        *(
            ({"prompt": text, "completion": text}, exchange(text, text))
            for text in ('{"from": "USD", "value": 100}', '{"role": "cook", "content": "Soup"}', json.dumps([S]))
        ),
        ({"instruction": "Q", "output": json.dumps([Q, A])}, exchange("Q", json.dumps([Q, A]))),
        ({"prompt": str([Q]), "completion": str([A])}, CHAT),
        ({"prompt": "Q", "chosen": str([Q, A]), "rejected": json.dumps([Q, B])}, PAIR),
        ({"messages": [Q], "response": {"choices": [{"message": A}]}}, CHAT),
        ({"messages": [Q, A | {"weight": float("nan")}]}, CHAT),
        *(
            ({"messages": [Q, CALL, RESULT | {"content": found}]}, {"messages": [Q, CALL, RESULT | {"content": text}]})
            for found, text in (([], "[]"), ({}, "{}"), (["a", "b"], '["a", "b"]'))
        ),
        ({"messages": [Q, A | {"loss": False}]}, {"messages": [Q, A | {"weight": 0}]}),
        ({"messages": [Q, say("assistant", ["It is ", "blue", ".", "Next"])]}, exchange("Q", "It is blue.\nNext")),
        (
            {"messages": [Q, TWO_CALLS, RESULT | {"tool_call_id": "2"}, RESULT]},
            {"messages": [Q, TWO_CALLS, RESULT, RESULT | {"tool_call_id": "2"}]},
        ),
        ({"problem": "Q", "solution": "Divide by 2.", "answer": "2"}, exchange("Q", "Divide by 2.\n\n2")),
        ({"instruction": "Q", "output": "['a', 'b']"}, exchange("Q", "['a', 'b']")),
        ({"instruction": "Q", "output": '{"role": "admin"}'}, exchange("Q", '{"role": "admin"}')),
        (
            {
                "conversations": [
                    Q,
                    {"from": "function_call", "value": json.dumps(SEND)},
                    {"from": "observation", "value": {"ok": 1}},
                ],
                "tools": json.dumps([TOOLS[0]["function"]]),
            },
            {"messages": [Q, BARE_CALL, say("tool", '{"ok": 1}')], "tools": TOOLS},
        ),
        (
            {
                "messages": [Q, say("assistant", None, function_call=SEND | {"arguments": '{"name": "Q"}'})],
                "functions": [TOOLS[0]["function"]],
            },
            {"messages": [Q, BARE_CALL], "tools": TOOLS},
        ),
        (
            {
                "messages": [
                    Q,
                    say(
                        "assistant",
                        [
                            {"type": "thinking", "thinking": "R"},
                            {"type": "tool_use", "id": "1", "name": "send", "input": {"name": "Q"}},
                        ],
                    ),
                    say("user", [{"type": "tool_result", "tool_use_id": "1", "content": "sent"}]),
                ],
                "tools": [{"name": "send", "input_schema": SCHEMA}],
            },
            {"messages": [Q, CALL | {"reasoning_content": "R"}, RESULT], "tools": TOOLS},
        ),
        (
            {
                "messages": [
                    Q,
                    {"type": "function_call", "call_id": "1", "name": "send", "arguments": '{"name": "Q"}'},
                    {"type": "function_call_output", "call_id": "1", "output": "sent"},
                ]
            },
            {"messages": [Q, CALL, RESULT]},
        ),
        ({"question": "Q", "choices": ["otter", "cod"], "answer": "b"}, exchange(LISTED, "B. cod")),
        ({"question": "Q", "options": "['A) otter' 'B) cod']", "answer": "Cod"}, exchange(LISTED, "B. cod")),
        ({"Question": "Q", "A": "otter", "B": "cod", "C": "", "Answer": "(B)"}, exchange(LISTED, "B. cod")),
        (
            {"question": "Q", "choices": {"label": ["1", "2"], "text": ["otter", "cod"]}, "answerKey": "2"},
            exchange("Q\n\n1. otter\n2. cod", "2. cod"),
        ),
        (
            {"question": "Q", "options": {"A": "otter", "B": "cod"}, "explanation": "Gills.", "answer": ["B"]},
            exchange(LISTED, "Gills.\n\nB. cod"),
        ),
        ({"question": "Q", "context": "C", "answers": {"text": ["A", "A"]}}, exchange("Q\n\nC", "A")),
        ({"instruction": "I", "question": "Q", "response": "A"}, exchange("I\n\nQ", "A")),
        ({"prompt": "Answer: Q", "question": "Q", "response": "A"}, exchange("Answer: Q", "A")),
        ({"problem": "Q", "solution": "6 times 4 is 24.", "answer": 24}, exchange("Q", "6 times 4 is 24.")),
        ({"problem": "Q", "solution": "Halve 24.", "answer": "2"}, exchange("Q", "Halve 24.\n\n2")),
        (
            {"system": "S", "history": [["Q", "A"]], "prompt": "Q", "chosen": "A", "rejected": "B"},
            PAIR | {"prompt": [S, Q, A, Q]},
        ),
        ({"prompt": [S, Q], "chosen": [Q, A], "rejected": [Q, B]}, PAIR | {"prompt": [S, Q]}),
        ({"prompt": "Q", "messages": [Q, A], "chosen": "A", "rejected": "B"}, PAIR),
        ({"chosen": ["Q", "A"], "rejected": ["Q", "B"]}, PAIR),
        ({"prompt": "\n\nHuman: Q\n\nAssistant:", "chosen": "A", "rejected": "B"}, PAIR),
        (
            {"prompt": [Q], "chosen": [CALL, RESULT, A], "rejected": [CALL, RESULT, B]},
            PAIR | {"prompt": [Q, CALL, RESULT]},
        ),
        (
            {"input": {"messages": [Q], "tools": TOOLS}, "preferred_output": [A], "non_preferred_output": [B]},
            PAIR | {"tools": TOOLS},
        ),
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
    row, notes = read(record | {"topic": "t"})
    assert json.loads(row["structure"]) == structure
    category = "dpo" if "chosen" in structure else "kto" if "label" in structure else "sft"
    assert (row["category"], row["text_format"]) == (category, "chat")
    assert row["metadata"] == '{"topic":"t"}' and notes["chats with the field 'topic' left in metadata"] == 1
    assert read(json.loads(row["structure"]))[0]["structure"] == row["structure"]


@pytest.mark.parametrize(
    ("record", "left"),
    [
        ({"question": "Q", "answer": ["A", "a"]}, "answer"),
        ({"question": "Q", "answer": {"value": "A", "aliases": ["a"]}}, "answer"),
        ({"question": "Q", "response": "A", "answer": "gold"}, "answer"),
        ({"question": "Q", "answer": "A", "label": 1}, "label"),
    ],
)
def test_what_the_chat_does_not_take_is_kept_and_counted(record, left):
    row, notes = read(record)
    assert json.loads(row["structure"]) == CHAT and json.loads(row["metadata"]) == {left: record[left]}
    assert notes[f"chats with the field '{left}' left in metadata"] == 1


def test_a_table_gives_the_same_chats_as_json(project):
    def record(name, arguments):
        tool = {"name": name, "parameters": {"properties": {key: {"type": "string"} for key in arguments}}}
        call = {"type": "function", "function": {"name": name, "arguments": arguments}}
        return {
            "messages": [Q, say("assistant", "", tool_calls=[call])],
            "tools": [{"type": "function", "function": tool}],
        }

    records = [record("light", {"place": "porch"}), record("wake", {"hour": "six"})]
    padded = pa.Table.from_pylist(records).to_pylist()
    assert padded[0]["messages"][1]["tool_calls"][0]["function"]["arguments"] == {"place": "porch", "hour": None}
    for saved in (padded, [{key: str(value) for key, value in each.items()} for each in padded]):
        assert [json.loads(read(each)[0]["structure"]) for each in saved] == records
    meant = record("light", {"place": None})
    assert json.loads(read(meant)[0]["structure"]) == meant


def test_lists_in_cells_and_json_inside_parquet_are_read(project):
    project.write("data/a.csv", "question,answer\nQ,\"['A', 'a']\"\n")
    properties = pa.array([json.dumps(SCHEMA["properties"])], pa.json_())
    tool = pa.StructArray.from_arrays([["object"], properties], ["type", "properties"])
    tool = pa.StructArray.from_arrays([["send"], tool], ["name", "parameters"])
    table = pa.table({"messages": [[Q, A]], "tools": pa.ListArray.from_arrays([0, 1], tool)})
    pq.write_table(table, "data/b.parquet")
    project.run()
    assert structures(project) == [CHAT, CHAT | {"tools": TOOLS}]


def test_the_tool_calls_of_a_real_set_stay_tool_calls(project, real_data):
    path = real_data / "domains/chat/glaive_toolcall_en_demo.json.gz"
    turns = [turn for record in json.loads(gzip.decompress(path.read_bytes())) for turn in record["conversations"]]
    expected = [json.loads(turn["value"]) for turn in turns if turn["from"] == "function_call"]
    project.corpus.run(project.write("job.yaml", "stages: []"), inputs=[path], workers=1)
    messages = [message for chat in structures(project) for message in chat["messages"]]
    found = [call["function"] for message in messages for call in message.get("tool_calls", ())]
    assert len(found) == 211 and sorted(map(json.dumps, found)) == sorted(map(json.dumps, expected))


@pytest.mark.parametrize(
    ("record", "outcome"),
    [
        ({"text": "t", "question": "Q", "answer": "A"}, "t"),
        ({"text": "t", "messages": 5}, "t"),
        ({"messages": [{"role": "user"}]}, "invalid_chat"),
        ({"messages": []}, "invalid_chat"),
        ({"messages": [Q, {"from": "function_call", "value": "send it"}]}, "invalid_chat"),
        ({"messages": [Q, A | {"weight": "heavy"}]}, "invalid_chat"),
        ({"question": "Q", "choices": ["otter", "cod"], "answer": 1}, "ambiguous_answer"),
        ({"question": "Q", "choices": ["B", "O"], "answer": "B"}, "ambiguous_answer"),
        ({"prompt": "Q", "response": ["A", "B"]}, "ambiguous_answer"),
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


def test_a_mapping_names_options_and_labels_and_keeps_the_tools(project):
    project.records("data/a.jsonl", [{"q": "Q", "picks": ["otter", "cod"], "n": 1, "good": 0, "tools": TOOLS}])
    project.run(source='fields: {prompt: q, options: picks, response: "chr(65 + n::INTEGER)", label: good}')
    assert structures(project) == [exchange(LISTED, "B. cod") | {"tools": TOOLS, "label": False}]


def test_near_copies_of_chats_agree_in_their_instructions_turns_and_answers(project):
    rules, passage, answer = (prose(seed, 6) for seed in range(3))
    chats = {
        "first": [say("system", rules), say("user", "Why?"), say("assistant", answer)],
        "first, copied": [say("system", rules), say("user", "WHY"), say("assistant", f"{answer} Thanks.")],
        "other rules": [say("system", passage), say("user", "Why?"), say("assistant", answer)],
        "short": [say("system", rules), say("user", "Red?"), say("assistant", "No.")],
        "short, copied": [say("system", rules), say("user", "red"), say("assistant", "no")],
        "short, other": [say("system", rules), say("user", "Blue?"), say("assistant", "No.")],
        "passage": [say("user", f"{passage} Who?"), say("assistant", "The miller.")],
        "passage, same answer": [say("user", f"{passage} Whose?"), say("assistant", "The miller.")],
        "passage, other": [say("user", f"{passage} Where?"), say("assistant", "By the weir.")],
    }
    others = [{"messages": chats["first"], **each} for each in ({"label": True}, {"label": False}, {"tools": TOOLS})]
    project.records("data/a.jsonl", [*({"id": name, "messages": each} for name, each in chats.items()), *others])
    project.run("{use: near_dedup, with: {prefer: source_id}}")
    dropped = project.values("SELECT source_id FROM documents WHERE NOT is_valid ORDER BY 1")
    assert dropped == ["first, copied", "short, copied"]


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
