"""`calve find`."""

import random

import pyarrow as pa
import pytest
from helpers import Project, prose

from calve import UsageError
from calve.jobs.tasks import search as tasks
from calve.transforms.text.searching import Patterns, Phrases, folded
from calve.wording import version_names

NAMES = "kept", "dropped", "hidden"
SECRET = "the vault code is tulip"
HIDE = "SELECT id, replace(text, 'tulip', '***') AS text FROM documents WHERE source_id = 'hidden'"


def matched(searcher, text):
    return [text[hit.start : hit.stop] for hit in searcher.hits(pa.array(["", text]))]


@pytest.mark.parametrize(
    ("phrase", "text", "found"),
    [
        ("Jane  Doe", "Dear JANE\r\n\tdoe,", "JANE\r\n\tdoe"),
        ("cat", "basic attack", None),
        ("jane q. public", "by JaneQ.Pub\nlic.", "JaneQ.Pub\nlic"),
        ("ann lee", "Joann\u200b Leeds", "ann\u200b Lee"),
        ("Jane offi", "Ｊａｎｅ oﬃce", "Ｊａｎｅ oﬃ"),
        ("HAUPTSTRASSE lodz", "Hauptstraße, Hauptstraße Łódź", "Hauptstraße Łódź"),
        ("한국", "\u1112\u1161\u11ab\u1100\u116e\u11a8", "\u1112\u1161\u11ab\u1100\u116e\u11a8"),
        ("Müller's café", "MU\u0308L\xadLER’S\xa0Cafe!", "MU\u0308L\xadLER’S\xa0Cafe"),
        ("οδος", "Η ΟΔΟΣ", "ΟΔΟΣ"),
        ("请先登录，谢谢", "好。请先\n登录， 谢谢。", "请先\n登录， 谢谢"),
        ("a.c (x)", "abc (x) a.c (x)", "a.c (x)"),
        ("é", "😀 É", "É"),
        ("مرحبا بكم", "قال مَرحبا  بكم", "مَرحبا  بكم"),
    ],
)
def test_case_accents_and_spacing_do_not_count(phrase, text, found):
    assert matched(Phrases([phrase]), text) == ([found] if found else [])


def test_no_phrase_is_missed_among_many():
    chance = random.Random(0)
    texts = ["".join(chance.choices("asAÉeß中\u0301", k=chance.randrange(120))) for _ in range(200)]
    phrases = [text[(at := chance.randrange(60)) : at + chance.randrange(70)].upper() for text in texts]
    phrases = [each for each in phrases if folded(each)[0]]
    own, whole = ([folded(each)[0] for each in listed] for listed in (phrases, texts))
    wanted = {(row, number) for row, text in enumerate(whole) for number, each in enumerate(own) if each in text}
    assert {hit[:2] for hit in Phrases(phrases).hits(pa.array(texts))} == wanted and len(wanted) > len(phrases)


def test_a_pattern_is_placed_in_characters():
    assert matched(Patterns([r"\b(\d{3})-\d+", "(?i)É'", "x"]), "éé' a123-4 567-89") == ["567-89", "é'"]


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """v1 is delivered whole, v2 drops one document and rewrites another, and v3 adds one."""
    project = Project(tmp_path_factory.mktemp("found"))
    said = [{"role": "user", "content": "Open it."}, {"role": "assistant", "content": "No."}]
    tools = [{"type": "function", "function": {"name": "f", "description": '["the vault\\ncode is tul\\u0069p"]'}}]
    records = [{"id": name, "text": f"{prose(n, 2)} The vault code is tulip. {name}"} for n, name in enumerate(NAMES)]
    project.records("data/a.jsonl", [*records, {"id": "chat", "messages": said, "tools": tools}, prose(9)])
    project.write("hide.sql", HIDE)
    project.run()
    export = project.corpus.export
    export(project.folder / "one", recipient="acme", format="jsonl", where="source_id IN ('hidden', 'dropped')")
    stages = "{name: banned, drop: source_id = 'dropped'}", "sql: hide.sql"
    project.run(*stages)
    export(project.folder / "two", recipient="bolt", format="jsonl", where="source_id IN ('hidden', 'kept')")
    export(project.folder / "three", recipient="cord", format="jsonl", where="source_id = 'hidden'")
    project.records("data/b.jsonl", [{"id": "late", "text": SECRET.upper()}])
    project.run(*stages)
    return project


@pytest.mark.slow
def test_versions_and_deliveries(story):
    found = story.corpus.find(SECRET)
    recipients = {each.export_id: each.recipient for each in found.deliveries}
    told = {
        each.source_id: ([tuple(vars(one).values()) for one in each.standings], [*map(recipients.get, each.deliveries)])
        for each in found.documents
    }
    first, always = ("valid", None, None, ("v1",)), [("valid", None, None, ("v1", "v2", "v3"))]
    assert told == {
        "kept": (always, ["bolt"]),
        "dropped": ([first, ("dropped", "banned", "banned", ("v2", "v3"))], ["acme"]),
        "hidden": ([first, ("rewritten", "hide", None, ("v2", "v3"))], ["acme"]),
        "chat": (always, []),
        "late": ([("valid", None, None, ("v3",))], []),
    }
    (match,) = found.documents[0].matches
    assert (match.before[-2:], match.text, match.after) == (". ", "The vault code is tulip", ". kept")
    second = story.corpus.find(SECRET, at="v2")
    assert [each.recipient for each in second.deliveries] == ["bolt"] and len(second.documents) == 4
    assert [each.source_id for each in story.corpus.find("is ***").documents] == ["hidden"]


def test_each_text_is_read_once(story, monkeypatch):
    read, usual = [], tasks._all_words
    monkeypatch.setattr(tasks, "_all_words", lambda rows: read.extend(rows["content_id"].to_pylist()) or usual(rows))
    assert not story.corpus.find("assistant", workers=1).documents
    assert sorted(read) == story.values("SELECT content_id FROM content ORDER BY 1")


@pytest.mark.slow
def test_the_command_and_a_purge_of_what_it_lists(story, project):
    story.corpus.copy(project.warehouse)
    project.write("phrases.txt", f"nothing of the kind\r\n\r\n{SECRET}\r\n".encode("utf-16"))
    shown = project.cli("find", "--file", "phrases.txt", "--limit", 3).out
    for line in ("Found in 5 documents of test v1 to v3. 3 of", "»The vault code is tulip«", "Delivered to bolt"):
        assert line in shown
    assert "Taken out of the text by hide in v2, v3" in shown and "And 2 more" in shown and "cord" not in shown
    assert len(project.cli("find", "--regex", "tulip|TULIP", "--json").json["documents"]) == 5
    project.corpus.purge(*project.cli("find", SECRET, "--ids").out.split(), yes=True)
    assert project.cli("find", SECRET).out.startswith("No document") and project.cli("find", SECRET, "--ids").out == ""


@pytest.mark.parametrize(
    ("phrases", "regex", "message"),
    [
        ([], False, "Give a phrase"),
        ([" \n"], False, "would match an empty text"),
        (["a*"], True, "would match an empty text"),
        (["(a"], True, "not a pattern in RE2's syntax.*missing"),
        (["\udcff"], False, "not valid text"),
    ],
)
def test_what_cannot_be_sought(story, phrases, regex, message):
    with pytest.raises(UsageError, match=message):
        story.corpus.find(*phrases, regex=regex)


def test_too_many_matches_are_refused(story, monkeypatch):
    monkeypatch.setattr(tasks, "MOST_TEXTS", 3)
    with pytest.raises(UsageError, match="Over 3 texts match"):
        story.corpus.find("e", workers=1)


def test_versions_are_named_by_ranges():
    assert version_names(["v1", "v2", "v3", "v5", "v6", "v9", "pilot"]) == "v1 to v3, v5, v6, v9, pilot"
