"""`pii` in a job: its modes, and what is stored of its options."""

import json
import socket

import pytest

import calve

TEXTS = ["Write to jane@example.com or help@example.com about Zebulon.", "Nothing to see here."]
KEY = "correct horse battery"


def stored_outside_the_texts(project):
    """Every table but `content`, the catalog's files, and an export's manifest."""
    import pyarrow.parquet as pq

    project.corpus.export(project.folder / "out", format="jsonl")
    files = [path for path in project.warehouse.rglob("*") if path.is_file() and "content" not in path.parts]
    return (project.folder / "out" / "manifest.json").read_text() + "".join(
        str(pq.read_table(path).to_pylist()) if path.suffix == ".parquet" else path.read_text("latin-1")
        for path in files
    )


@pytest.mark.slow
def test_keys_lists_and_values_are_not_stored(project, monkeypatch):
    monkeypatch.setenv("PII_KEY", KEY)
    project.records("data/a.jsonl", TEXTS)
    project.write("clients.txt", "Zebulon\n\n")
    options = 'key: "${PII_KEY}", allow: [help@example.com], recognizers: [{kind: client, deny: clients.txt}]'
    stage = "{use: pii, with: {" + options + "}}"
    project.run(stage)
    ((text, emails, clients),) = project.rows(
        "SELECT text, pii_email_address, pii_client FROM documents WHERE pii_count > 0"
    )
    assert (emails, clients) == (1, 1)
    assert text.startswith("Write to <EMAIL_ADDRESS_") and "or help@example.com about <CLIENT_" in text
    stored = stored_outside_the_texts(project)
    assert "${PII_KEY}" in stored and "scrypt" in stored
    assert not [value for value in (KEY, "jane@", "Zebulon", "clients.txt") if value in stored]
    assert "help@" not in str(project.iceberg("definitions").scan().to_arrow().to_pylist())

    assert project.run(stage).stages[-1].documents_computed == 0
    project.write("clients.txt", "Nothing\n")
    assert project.run(stage).stages[-1].documents_computed == 2


def test_count_drop_and_redact(project):
    project.records("data/a.jsonl", TEXTS)
    project.run(
        "{use: pii, name: count, with: {mode: mark}}",
        "{use: pii, name: drop, with: {mode: drop, kinds: [], recognizers: [{kind: SIGHT, pattern: see}]}}",
        "{use: pii, name: redact}",
    )
    assert project.rows("SELECT text, pii_count FROM documents ORDER BY 2", at="v1/count") == [
        (TEXTS[1], 0),
        (TEXTS[0], 2),
    ]
    assert project.rows("SELECT text, filter_reason FROM documents ORDER BY 1") == [
        (TEXTS[1], "pii"),
        ("Write to <EMAIL_ADDRESS> or <EMAIL_ADDRESS> about Zebulon.", None),
    ]


def test_the_email_check_needs_no_network(monkeypatch):
    from calve.transforms.pii import kinds

    attempts = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: attempts.append(address) or [])
    assert kinds.emails()("a@example.org a@example.nosuchsuffix") == [(0, 13, 1.0)]
    assert attempts == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("key: Zebulon-Zebulon", "'key' is a secret"),
        ('key: "Zebulon${SHORT}"', "'key' is a secret"),
        ('key: "${SHORT}"', "at least 8 characters"),
        ("mode: pseudonymize", "need a `key`"),
        ("kinds: [email]", "no kind 'EMAIL'. Did you mean 'EMAIL_ADDRESS'"),
        ("kinds: [person]", "PERSON needs a `model`"),
        ("model: nothing_here", "There is no model 'nothing_here'"),
        ("model: data", "neither a spaCy pipeline nor a transformers model"),
        ("kinds: []", "`kinds` is empty"),
        ("allow: missing.txt", "missing.txt"),
        ("allow: data", "Is a directory"),
        ("recognizers: [{kind: X, pattern: 'Zebulon('}]", "pattern for X is not a regular expression"),
        ("recognizers: [{kind: X}]", "finds nothing"),
        ("recognizers: [{kind: X, denied: [Zebulon]}]", "not permitted: 'denied'"),
        ("recognizers: [{deny: [Zebulon]}]", "required: 'kind'"),
    ],
)
def test_mistakes_are_found_before_any_work(project, monkeypatch, options, message):
    monkeypatch.setenv("SHORT", "xq7")
    project.records("data/a.jsonl", TEXTS)
    with pytest.raises(calve.UsageError, match=r"job\.yaml:4") as raised:
        project.run("{use: pii, with: {" + options + "}}")
    assert message in str(raised.value)
    assert "Zebulon" not in str(raised.value)


def test_chats_and_pairs_are_redacted_message_by_message(project):
    def chat(address):
        call = {"type": "function", "function": {"name": "send", "arguments": {"to": address}}}
        return [
            {"role": "user", "content": f"I am {address}"},
            {"role": "assistant", "content": "Sent.", "tool_calls": [call]},
        ]

    pair = {"prompt": "Who?", "chosen": "Nobody.", "rejected": "It is jane@example.com"}
    project.records("data/a.jsonl", [{"messages": chat("jane@example.com")}, pair])
    project.run("use: pii")
    first, second = project.rows("SELECT structure, pii_count, text FROM documents ORDER BY origin")
    assert (json.loads(first[0]), first[1]) == ({"messages": chat("<EMAIL_ADDRESS>")}, 2)
    assert json.loads(second[0])["rejected"] == [{"role": "assistant", "content": "It is <EMAIL_ADDRESS>"}]
    assert "jane" not in first[2] + second[2]
