"""A count of one takes a singular noun."""

import pytest

from calve.catalog.counting import amount


@pytest.mark.parametrize(
    ("things", "one"),
    [
        ("documents", "document"),
        ("held-out texts", "held-out text"),
        ("repeated header rows passed over", "repeated header row passed over"),
        ("chats from the fields messages, tools", "chat from the fields messages, tools"),
        ("failed casts to years", "failed cast to years"),
        ("copies", "copy"),
        ("matches", "match"),
        ("addresses", "address"),
        ("computed on cpu in ops", "computed on cpu in ops"),
    ],
)
def test_only_the_counted_noun_changes(things, one):
    assert [amount(count, things) for count in (0, 1, 1200)] == [f"0 {things}", f"1 {one}", f"1,200 {things}"]


def test_the_name_of_a_kind_is_not_taken_for_the_noun():
    assert amount(1, "shards", kind="mds") == "1 mds shard"


def test_the_commands_speak_of_one_document(project):
    project.records("data/a.jsonl", [{"body": "The only record."}])
    project.job("keep: true")
    run, export = project.cli("run", "job.yaml", "--workers", 1), project.cli("export", "out", "--workers", 1)
    printed = run.out + run.err
    assert "1 record read = 1 row written" in printed and "1 text from the field 'body'" in printed
    assert "1 document " in export.out and "1 documents" not in printed + export.out
