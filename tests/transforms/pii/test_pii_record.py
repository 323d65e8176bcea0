"""`pii` reads and rewrites the whole record: every column, and all of a chat."""

import json
import random
import uuid

import pyarrow as pa
import pytest

from calve.transforms.stages.pii import pii

MAIL, CARD = "<EMAIL_ADDRESS>", "<CREDIT_CARD>"


def one(**fields):
    (row,) = pa.table(pii(pa.Table.from_pylist([{"text": "", **fields}]))).to_pylist()
    return row


def chat(*messages, **more):
    row = one(structure=json.dumps({"messages": list(messages), **more}))
    return json.loads(row["structure"] or "null"), row["pii_count"]


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def call(name, arguments):
    return {"id": name, "type": "function", "function": {"name": "send", "arguments": arguments}}


@pytest.mark.parametrize("mode", ["redact", "drop", "mark"])
def test_every_column_is_searched_in_every_mode(project, mode):
    clean = {"text": "Nothing here.", "id": "17", "url": "https://example.org/a", "ssn": 12, "cc": ["none"]}
    record = {
        "text": "A notice.",
        "id": "a@example.org",
        "url": "https://example.org/?to=b@example.org&page=2",
        "ssn": 536904399,
        "cc": ["c@example.org", "the clerk"],
        "extra": {"cellPhone": 2125550187, "pages": 1.50},
    }
    project.records("data/d@example.org.jsonl", [record])
    project.records("data/plain.jsonl", [clean])
    project.write("copy.sql", "SELECT id, [url, NULL] AS links FROM documents")
    stage = f"{{use: pii, where: length(text) > 0, with: {{mode: {mode}}}}}"
    project.run("sql: copy.sql", stage, source="columns: {ssn: ssn}")
    query = "SELECT source_id, url, ssn, links, origin, metadata, pii_count, is_valid FROM documents ORDER BY pii_count"
    untouched, found = project.corpus.sql(query).to_pylist()
    assert (untouched["source_id"], untouched["ssn"], untouched["pii_count"]) == ("17", 12, 0)
    assert (found.pop("pii_count"), found.pop("is_valid")) == (7, mode != "drop")
    if mode != "redact":
        assert (found["source_id"], found["ssn"]) == ("a@example.org", 536904399)
        return
    url = f"https://example.org/?to={MAIL}&page=2"
    assert json.loads(found.pop("metadata")) == {
        "cc": [MAIL, "the clerk"],
        "extra": {"cellPhone": "<PHONE_NUMBER>", "pages": 1.5},
    }
    assert found.pop("origin").startswith(MAIL)
    assert found == {"source_id": MAIL, "url": url, "ssn": None, "links": [url, None]}


def test_all_of_a_chat_is_redacted_and_counted():
    def whole(mail, card):
        image = {"type": "image_url", "image_url": {"url": f"https://example.org/{mail}/a.png"}}
        messages = [
            said("user", [{"type": "text", "text": f"I am {mail}"}, image], name=mail),
            said("assistant", None, tool_calls=[call("a", {"card": card, "rights": {mail: "read"}})]),
        ]
        return {"messages": messages, "tools": [{"description": f"Writes to {mail}"}], "owner": mail}

    before = whole("jane@example.com", 4111111111111111)
    assert chat(*before.pop("messages"), **before) == (whole(MAIL, CARD), 7)


def test_json_in_a_string_stays_json_and_keeps_its_spelling():
    arguments = '{"card":  4111111111111111, "fee": 1.10, "to": "x\\njane@example.com\\ud83d", "to": "\\u00e9"}'
    after, count = chat(said("assistant", None, tool_calls=[call("a", arguments)]))
    expected = f'{{"card":  "{CARD}", "fee": 1.10, "to": "x\\n{MAIL}\\ud83d", "to": "\\u00e9"}}'
    assert (after["messages"][0]["tool_calls"][0]["function"]["arguments"], count) == (expected, 2)


def test_keys_stay_apart_and_calls_stay_paired_with_their_results():
    ids = ["a@example.org", "b@example.org"]
    calls = [call(ids[0], {MAIL: 0, "c@example.org": 1, "d@example.org": 2}), call(ids[1], {})]
    after, _ = chat(said("assistant", None, tool_calls=calls), *(said("tool", "ok", tool_call_id=i) for i in ids[::-1]))
    first, second = after["messages"][0]["tool_calls"]
    assert "example" not in json.dumps(after)
    assert list(first["function"]["arguments"].values()) == [0, 1, 2]
    assert first["id"] != second["id"]
    assert [message["tool_call_id"] for message in after["messages"][1:]] == [second["id"], first["id"]]


def test_a_label_reaches_into_the_next_turn_on_both_sides_of_a_pair():
    answer = [said("user", [{"type": "text", "text": "536904417"}])]
    row = one(structure=json.dumps({"prompt": [said("assistant", "Your SSN?")], "chosen": answer, "rejected": answer}))
    assert (row["structure"].count("<NATIONAL_ID>"), row["pii_count"]) == (2, 2)
    assert chat(said("user", "Write to jane@example.com"), said("assistant", "536904417"))[1] == 1


def test_a_value_goes_wherever_its_own_record_repeats_it():
    later = "Pay 00123456789, not 100123456789 or 0.00123456789. It is no secret."
    texts = [f"Account No. 00123456789\nPassword: secret\n{later}", later]
    result = pa.table(pii(pa.table({"text": texts, "url": ["https://example.org/00123456789"] * 2})))
    after = "Pay <ACCOUNT_NUMBER>, not 100123456789 or 0.00123456789. It is no secret."
    assert result["text"].to_pylist() == [f"Account No. <ACCOUNT_NUMBER>\nPassword: <SECRET>\n{after}", later]
    assert result["url"].to_pylist() == ["https://example.org/<ACCOUNT_NUMBER>", "https://example.org/00123456789"]
    assert result["pii_count"].to_pylist() == [4, 0]
    turns = said("user", "My password is tr0ub4dor"), said("assistant", "Good."), said("user", "Is tr0ub4dor safe?")
    assert chat(*turns)[0]["messages"][2]["content"] == "Is <SECRET> safe?"


def test_a_deny_list_cannot_take_the_words_that_templates_go_by():
    structure = json.dumps({"messages": [said("user", "The user is content.")]})
    deny = [{"kind": "X", "deny": ["user", "content"]}]
    result = pii(pa.table({"text": [""], "structure": [structure]}), recognizers=deny)
    assert json.loads(result["structure"][0].as_py()) == {"messages": [said("user", "The <X> is <X>.")]}


@pytest.mark.slow
def test_ids_hashes_and_the_numbers_in_links_stay():
    rng, rows = random.Random(1), []
    for _ in range(1500):
        number, digest = rng.randrange(10 ** rng.randint(6, 19)), rng.randbytes(32).hex()
        day = f"20{rng.randint(10, 25)}/{rng.randint(1, 12):02}/{rng.randint(1, 28):02}"
        made = {"uuid": str(uuid.UUID(int=rng.getrandbits(128))), "doi": f"10.1016/0022-{number}", "postId": number}
        rows.append(
            {
                "text": "",
                "source_id": rng.choice([str(number), digest, f"<urn:uuid:{made['uuid']}>", f"post-{number}"]),
                "url": rng.choice([f"https://example.org/{day}/{number}", f"https://example.org/contact?p={number}"]),
                "origin": f"CC-MAIN-20240301{number}-00012.warc.gz:{rng.randrange(10**6)}",
                "metadata": json.dumps({**made, "sha256": digest, "created": 17 * 10**14 + rng.randrange(10**13)}),
            }
        )
    table = pa.Table.from_pylist(rows)
    after = pa.table(pii(table)).select(table.column_names).to_pylist()
    assert [new for old, new in zip(rows, after, strict=True) if old != new] == []


@pytest.mark.slow
def test_why_and_purge_know_a_document_by_the_url_and_source_id_that_it_came_with(project):
    def record(name, text):
        return {"id": f"{name}@example.org", "url": f"https://example.org/?to={name}@example.org", "text": text}

    project.records("data/a.jsonl", [record("ann", "First."), record("bob", "Second."), record("cy", "Third.")])
    project.run("use: pii")
    for name in ("bob@example.org", "https://example.org/?to=bob@example.org"):
        assert [story.text for story in project.corpus.why(name).documents] == ["Second."]
    project.corpus.purge("https://example.org/?to=ann@example.org", "bob@example.org", yes=True)
    project.records("data/b.jsonl", [record("bob", "Second, edited."), record("di", "Fourth.")])
    project.run("use: pii")
    assert project.values("SELECT text FROM documents ORDER BY 1") == ["Fourth.", "Third."]


def test_a_mapped_column_keeps_the_labels_of_its_raw_fields(project):
    record = {"text": "She read out 536904417 and 4830019276.", "ssn": "536904417", "account_number": 4830019276}
    record |= {"date_of_birth": "1982-07-04", "passport": {"value": "X4829103"}, "order": "536904417"}
    project.records("a/a.jsonl", [record])
    project.records("b/b.jsonl", [{"text": "Order 536904417.", "order": "536904417"}])
    columns = "{ref: account_number, day: CAST(date_of_birth AS DATE), paper: passport.value}"
    sources = f"{{name: a, path: a, fields: {{source_id: ssn}}, columns: {columns}}}"
    sources += """, {name: b, path: b, fields: {source_id: '"order"'}}"""
    project.corpus.run(project.write("job.yaml", f"corpus: test\nsources: [{sources}]\nstages: [use: pii]"), workers=1)
    assert project.rows("SELECT text, source_id, ref, day, paper, pii_count FROM documents ORDER BY source") == [
        ("She read out <NATIONAL_ID> and <ACCOUNT_NUMBER>.", "<NATIONAL_ID>", None, None, "<PASSPORT_NUMBER>", 7),
        ("Order 536904417.", "536904417", None, None, None, 0),
    ]


def test_another_raw_field_with_the_same_values_is_judged_anew(project):
    for name, expected in (("ticket", "536904417"), ("ssn", "<NATIONAL_ID>")):
        project.records("data/a.jsonl", [{"text": "A note.", name: "536904417"}])
        project.run("use: pii", source=f"columns: {{ref: {name}}}")
        assert project.values("SELECT ref FROM documents") == [expected]
