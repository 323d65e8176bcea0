"""What `pii` finds and what it leaves. Every value here is made up, or published as an example."""

import re
import shutil

import pyarrow as pa
import pytest
from helpers import prose
from hypothesis import given
from hypothesis import strategies as st

import calve
from calve.transforms.kernels.pii_clue_kinds import NUMBER, TOKEN
from calve.transforms.kernels.pii_clues import find_clues
from calve.transforms.pii import kinds
from calve.transforms.pii.search import Search
from calve.transforms.stages.pii import pii

# Joined here, so that no scanner takes this file for a leak.
AWS, GITHUB = "AKIA" + "IOSFODNN7EXAMPLE", "ghp" + "_" + "a1B2c3" * 6
JWT = ".".join(["eyJhbGciOiJIUzI1NiJ9", "eyJzdWIiOiIxMjM0NTY3ODkwIn0", "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk"])
KEY_BODY = (
    "-----BEGIN RSA " + "PRIVATE KEY-----" + "\nMIIEowIBAAKCAQEAx4fm7dngEmOULNmAs1IGZ9Apfzh+BkaQ1dzkmbUgpcog" * 40
)

FOUND = [
    ("Write to {}.", "jane.o'hara+news@mail.example.co.uk", "EMAIL_ADDRESS"),
    ("https://example.com/form?email={}&page=2", "jane@example.com", "EMAIL_ADDRESS"),
    ("请联系{}谢谢", "jane@example.com", "EMAIL_ADDRESS"),
    ("Ask for Jo on {}, or not.", "(212) 555-0187", "PHONE_NUMBER"),
    ("To schedule: {}", "555-123-4567", "PHONE_NUMBER"),
    ("Desk {}", "+1 415.555.2671 ext. 12", "PHONE_NUMBER"),
    ("Desk {}", "212\u2011555\u20110187", "PHONE_NUMBER"),
    ("London {} and so on", "+44 20 7946 0958", "PHONE_NUMBER"),
    ("London {} and so on", "020 7946 0958", "PHONE_NUMBER"),
    ("Paris, {}.", "01.23.45.67.89", "PHONE_NUMBER"),
    ("You can call me on {}", "2125550187", "PHONE_NUMBER"),
    ("Tel. No. {}", "60-56-85-91", "PHONE_NUMBER"),
    ("电话：{}。", "13812345678", "PHONE_NUMBER"),
    ("Paid with {} today", "4111 1111 1111 1111", "CREDIT_CARD"),
    ("7,{},visa", "378282246310005", "CREDIT_CARD"),
    ("{}", "2223-0031-2200-3222", "CREDIT_CARD"),
    ("Email:{}. Or write.", "First.Last@Example", "EMAIL_ADDRESS"),
    ("My card number is {}", "4131034282458809939", "CREDIT_CARD"),
    ("Call about {}", "054-28-6917", "NATIONAL_ID"),
    ("Desk {}", "+44 7700 900123", "PHONE_NUMBER"),
    ("Pay to {} by Monday", "DE89 3704 0044 0532 0130 00", "IBAN_CODE"),
    ("Pay to {}.", "MT84 MALT 0110 0001 2345 MTLC AST0 01S", "IBAN_CODE"),
    ("Pay to {}.", "gb82west12345698765432", "IBAN_CODE"),
    ("He gave {} as his.", "536-90-4399", "NATIONAL_ID"),
    ("Social Security No. {}", "536904399", "NATIONAL_ID"),
    ("NI: {}", "AB 12 34 56 C", "NATIONAL_ID"),
    ("DNI {}", "12345678Z", "NATIONAL_ID"),
    ("CF {}", "RSSMRA85T10A562S", "NATIONAL_ID"),
    ("Hetu {}", "131052-308T", "NATIONAL_ID"),
    ("Posted from {}.", "93.184.216.34", "IP_ADDRESS"),
    ("ping {}", "8.8.8.8", "IP_ADDRESS"),
    ("at [{}]:80", "2001:db8:85a3::8a2e:370:7334", "IP_ADDRESS"),
    ("id = {}", AWS, "SECRET"),
    ("Use {} to push.", GITHUB, "SECRET"),
    ("Cookie: s={};", JWT, "SECRET"),
    ("Authorization: Bearer {}", "mF9xB5f41JqM0aZk38sLq2", "SECRET"),
    ('{{"api_key": "{}"}}', "9f8e7d6c5b4a39281706f5e4", "SECRET"),
    ("DB_PASSWORD={}\nDB_PORT=5432", "hunter2!x", "SECRET"),
    ("postgres://app:{}@db.example.com/app", "s3cr3t", "SECRET"),
    ("Key:\n{}\nDone.", KEY_BODY + "\n-----END RSA PRIVATE KEY-----", "SECRET"),
    ("Key:\n{}\n(cut short)", KEY_BODY, "SECRET"),
]
LOOKALIKES = [
    "See 42 U.S.C. § 1681(a), 105 Stat. 1642, Pub. L. 112-29, Ga. Code Ann. § 16-8-40 and 29 C.F.R. § 1910.1200.",
    "Brown v. Board of Education, 347 U.S. 483, 494-495 (1954); 2019 WL 2125550187; 78 Harv. L. Rev. 143, 169-175.",
    "Case No. 201-555-0123, Docket No. 536-90-4399 and U.S. Patent No. 2125550187. Order number 2125550187.",
    "Call on 03-07-2015, 2019-12-31 or 07-27-2005 09:14 PM. The number rose in 1647-1719 and 2003 2004 2005 2008.",
    "The number is $2125550187, 376.000 francs, 0.4111111111111111, 4111111111111111 EUR or +1 200 000.",
    "Version 4.22.103.7, v1.2.3.4, lib==2.31.0.20, Chrome/120.0.0.0, tool-3.42.0.1.jar and Section 12.31.2.4.",
    "2.1.3.4 The Supplier shall deliver.",
    "ISBN 0-306-40615-2, ISBN: 0306406152, ISBN-13 978-0-306-40615-7; its number is 0-19-852663-6.",
    "Face::add(values[1::2]) at 10:20:30, and example.com/@jane.name",
    'password = input("Password: "); token = tokenizer_for_gpt2_model(text); password: ${DB_PASSWORD_1}',
    "TEDDY 4111111 111111111 CARSON",
    "me@localhost, @handle, image@2x.png, card 4111 1111 1111 1112, sk-learn-is-a-library-for-python-3",
]


def run(texts, **options):
    result = pii(pa.table({"text": pa.array(texts, pa.string())}), **options)
    return pa.table(result).to_pylist()


def redacted(text, **options):
    return run([text], **options)[0]["text"]


@pytest.mark.slow
@pytest.mark.parametrize(("around", "value", "kind"), FOUND, ids=range(len(FOUND)))
def test_a_value_is_replaced_and_counted_and_nothing_else_changes(around, value, kind):
    (row,) = run([around.format(value)])
    assert row.pop("text") == around.format(f"<{kind}>")
    assert {name: count for name, count in row.items() if count} == {"pii_count": 1, f"pii_{kind.lower()}": 1}


@pytest.mark.parametrize("score", [0.5, 0.4])
@pytest.mark.parametrize("text", LOOKALIKES, ids=range(len(LOOKALIKES)))
def test_lookalikes_survive(text, score):
    assert redacted(text, min_score=0.5 if "494-495" in text else score) == text


def test_lookalikes_can_be_taken_too():
    assert redacted("Version 4.22.103.7", spare_lookalikes=False) == "Version <IP_ADDRESS>"


def test_a_lower_score_takes_bare_numbers():
    assert redacted("Try 2125550187.") == "Try 2125550187."
    assert redacted("Try 2125550187.", min_score=0.4) == "Try <PHONE_NUMBER>."
    assert redacted("jane@example.com 212-555-0187", min_score=1) == "<EMAIL_ADDRESS> 212-555-0187"


@pytest.mark.parametrize("key", [None, "a long enough key"])
def test_a_second_pass_finds_nothing(key):
    once = [row["text"] for row in run([around.format(value) for around, value, _ in FOUND], key=key)]
    assert [row["pii_count"] for row in run(once)] == [0] * len(FOUND)


def test_fineweb_takes_emails_and_public_addresses_only():
    text = "jane@example.com, 93.184.216.34, 192.168.1.20, 127.0.0.1, 212-555-0187"
    (row,) = run([text], kinds=["EMAIL_ADDRESS", "IP_ADDRESS"], private_ips=False)
    assert row == {
        "text": "<EMAIL_ADDRESS>, <IP_ADDRESS>, 192.168.1.20, 127.0.0.1, 212-555-0187",
        "pii_count": 2,
        "pii_email_address": 1,
        "pii_ip_address": 1,
    }


def test_any_pattern_recognizer_of_presidio_can_be_named():
    text = f"{prose(1, 60)} Wallet 16Yeky6GMjeNkAiNcBY7ZhrLoMSgg1BoyZ, account 12345678 {prose(2)} 87654321"
    expected = re.sub("16Yeky\\w+", "<CRYPTO>", text).replace("12345678", "<US_BANK_NUMBER>")
    assert redacted(text, kinds=["CRYPTO", "US_BANK_NUMBER"]) == expected


def test_pseudonyms_follow_the_value_and_the_key():
    texts = ["Jane@Example.com, (212) 555-0187", "jane@example.com, +1 212 555 0187", "joe@example.com, 312-555-0187"]
    first, same, other = (row["text"].split(", ") for row in run(texts, key="the first key"))
    assert first == same
    assert not set(first) & set(other)
    # Users join on these, so they must not drift.
    assert first == ["<EMAIL_ADDRESS_zdhespbqh6cy>", "<PHONE_NUMBER_57bmpt54jzzq>"]
    assert not set(first) & set(redacted(texts[0], key="the second key").split(", "))
    assert redacted("+44 20 7946 0958", key="the first key") == redacted("020 7946 0958", key="the first key")


def test_allowed_values_stay_however_they_are_written():
    allow = ["Help@example.com", "@example.org", "1-800-555-0199"]
    kept = "help@example.com, any@example.org, (800) 555-0199, "
    text = kept + "jo@example.com, jo@notexample.org, ftp://jo:s3cr3t@example.org"
    assert redacted(text, allow=allow) == kept + "<EMAIL_ADDRESS>, <EMAIL_ADDRESS>, ftp://jo:<SECRET>@example.org"


def test_users_recognizers():
    recognizers = [
        {"kind": "BADGE", "pattern": r"\bB\d{4}\b", "context": ["badge"]},
        {"kind": "CLIENT", "deny": ["Ann Lee", "Ann Lee-Smith", "Acme", "张三"]},
    ]
    text = "B1234 is a vitamin. Badge B5678: ANN\nLEE-Smith, Ann Leeds, Ann Ann Lee and 是张三的 at acme."
    (row,) = run([text], kinds=[], recognizers=recognizers)
    assert row == {
        "text": "B1234 is a vitamin. Badge <BADGE>: <CLIENT>, Ann Leeds, Ann <CLIENT> and 是<CLIENT>的 at <CLIENT>.",
        "pii_count": 5,
        "pii_badge": 1,
        "pii_client": 4,
    }


@pytest.fixture(scope="module")
def small_pipeline(tmp_path_factory):
    """A spaCy pipeline that tags a few fixed names."""
    import spacy

    folder, pipeline = tmp_path_factory.mktemp("model"), spacy.blank("en")
    names = {"Ann Lee": "PERSON", "Lee": "PERSON", "Lee jane@example.com": "PERSON", "Ohio": "GPE", "Acme": "ORG"}
    pipeline.add_pipe("entity_ruler").add_patterns([{"label": label, "pattern": name} for name, label in names.items()])
    pipeline.to_disk(folder)
    return str(folder)


def test_a_model_finds_names_and_places_but_not_case_names(small_pipeline):
    cases = " See Ann Lee v. State of Ohio, 1 U.S. 2; In re Lee."
    (row,) = run([f"Ann Lee of Acme, in Ohio. Ask Lee jane@example.com{cases}"], model=small_pipeline)
    assert row["text"] == f"<PERSON> of Acme, in <LOCATION>. Ask <PERSON> <EMAIL_ADDRESS>{cases}"
    assert (row["pii_person"], row["pii_location"], row["pii_count"]) == (2, 1, 4)
    assert redacted("Lee of Acme", model=small_pipeline, kinds=["ORGANIZATION"]) == "Lee of <ORGANIZATION>"
    assert redacted("Ann Lee went home. " * 400, model=small_pipeline) == "<PERSON> went home. " * 400


@pytest.mark.slow
def test_a_models_files_are_its_revision(small_pipeline, project):
    shutil.copytree(small_pipeline, project.folder / "ner")
    project.records("data/a.jsonl", ["Ann Lee met Bob."])
    stage = "{use: pii, with: {model: ner}}"
    project.run(stage)
    with (project.folder / "ner" / "entity_ruler" / "patterns.jsonl").open("a") as patterns:
        patterns.write('{"label": "PERSON", "pattern": "Bob"}\n')
    project.run(stage)
    assert project.values("SELECT text FROM documents", at="v1") == ["<PERSON> met Bob."]
    assert project.values("SELECT text FROM documents", at="v2") == ["<PERSON> met <PERSON>."]
    with pytest.raises(calve.UsageError, match="would find none of the `kinds`"):
        project.run("{use: pii, with: {model: ner, kinds: [SECRET]}}")


@pytest.mark.models
def test_a_transformers_model_from_the_hub(project):
    filler = "a - " * 350  # More tokens than the model takes at once.
    project.records("data/a.jsonl", [f"{filler} My name is Wolfgang Meier and I live in Berlin.", "🙂" * 50])
    project.run("{use: pii, with: {model: dslim/bert-base-NER}}")
    (text,) = project.values("SELECT text FROM documents WHERE pii_count > 0")
    assert text.endswith(" My name is <PERSON> and I live in <LOCATION>.")
    assert re.search(r'"model_revision": "[0-9a-f]{40}"', str(project.values("SELECT definition FROM definitions")))


def test_empty_texts_and_batches():
    assert run([]) == []
    assert [(row["text"], row["pii_count"]) for row in run(["", None, "@"])] == [("", 0), (None, 0), ("@", 0)]


@pytest.mark.slow
def test_every_value_of_a_long_list_is_found():
    for value in ("u{}@example.com", "93.184.{}.34", "212-555-0{:03}", "536-90-4{:03}"):
        for gap in (" ", ", ", "\n"):
            (row,) = run([gap.join(value.format(number % 256) for number in range(600))])
            assert row["pii_count"] == 600
            assert not re.search(r"\d", row["text"])


def test_windows_find_what_presidio_finds_in_whole_real_texts(real_data):
    from calve.transforms.readers.records import read_records

    texts = [record.fields["text"] for record in read_records(real_data / "web" / "pile_cc.jsonl.zst")][:300]
    known = kinds.presidio()
    recognizers = [kinds.emails(), *map(kinds.matches_of, [known.IpRecognizer(), known.CreditCardRecognizer()])]
    expected = [
        (row, stop)
        for row, text in enumerate(texts)
        for recognizer in recognizers
        for _, stop, score in recognizer(text)
        if score >= 0.5
    ]
    found = Search(spare_lookalikes=False).spans(pa.array(texts))
    assert len(expected) >= 10
    assert set(expected) <= {(row, span.stop) for row, spans in found.items() for span in spans}


@given(st.lists(st.lists(st.sampled_from([*"12 .-(aB_é:", "34567", "abcdefgh"]), max_size=40).map("".join), max_size=4))
def test_the_scan_agrees_with_expressions(texts):
    def is_number(run):
        digits = len(re.findall(r"\d", run))
        return digits >= 6 or (digits >= 4 and run.count(".") >= 3)

    clues = find_clues(pa.array(texts, pa.string())).tolist()
    for row, text in enumerate(texts):
        numbers = [m.span() for m in re.finditer(r"\d(?:[ .(-]{0,3}\d)*", text) if is_number(m[0])]
        tokens = [m.span() for m in re.finditer(r"[\w-]{16,}", text, re.ASCII) if re.search(r"[A-Z\d]", m[0])]
        for kind, expected in ((NUMBER, numbers), (TOKEN, tokens)):
            assert [(start, stop) for at, clue, start, stop in clues if (at, clue) == (row, kind)] == expected


def test_in_a_link_a_package_version_survives_and_an_address_does_not():
    assert redacted("//cdn.example.com/react@16.4.2/a.js") == "//cdn.example.com/react@16.4.2/a.js"
    assert redacted("example.com/jane@example.comthanks") == "example.com/<EMAIL_ADDRESS>thanks"
