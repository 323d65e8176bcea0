"""What an order takes for the purged document, and what for a stranger."""

import json
import quopri
import textwrap

import pyarrow as pa
import pytest
from helpers import prose

from calve.jobs.maintenance.record_keys import keys_of
from calve.jobs.tasks.purge_orders import is_ordered_out
from calve.tables.purged import key
from calve.transforms.dedup.fingerprints import NormalizedText, fingerprint, has_same_particulars, without_provenance

TERMS = prose(1, 14), prose(2, 14)
NOTICE = "Either party may end this lease by giving the other three months of notice in writing.\n"
URL = "https://example.org/leases/quill"


def lease(tenant="Marta Quill", rent="1,250"):
    return f"Lease for {tenant}.\n{TERMS[0]}\nThe monthly payment is {rent} dollars.\n{TERMS[1]}\n{NOTICE}"


def record(text, **fields):
    identity = {"id": "new", "content_id": "new", "raw_content_id": "new", "text_format": "plain", "text": text}
    rest = {"metadata": "{}", "filter_reason": None}
    return identity | {"source": "court", "source_id": "1", "url": None, "origin": "april.jsonl:1"} | rest | fields


def is_kept_out(new, old=None):
    own = dict.fromkeys(("id", "content_id", "raw_content_id"), "old") | {"origin": "march.jsonl:1"}
    return fits(new, keys_of((old or record(lease(), url=URL)) | own, (), is_named=True))


def fits(row, keys):
    rows = pa.Table.from_pylist([row], pa.schema([(name, pa.string()) for name in row]))
    return is_ordered_out(rows, frozenset(keys))[0].as_py()


def counted_off(text, first=1, page=28, width=40):
    return "\n".join(f"{at % page + first:>2}  {line}" for at, line in enumerate(textwrap.wrap(text, width)))


def in_lines(form, text=None):
    lines = textwrap.wrap(text or lease(), 30)
    return "\n".join(form.format(line=line, n=n, fifth="" if n % 5 else n) for n, line in enumerate(lines, 7))


LAYOUTS = {
    "every fifth line numbered": "{fifth:>3} {line}",
    "numbers in the right margin": "{line:<40}{n}",
    "a transcript's pages and lines": "14:{n:02} {line}",
    "a search's output": "lease.txt:{n}:{line}",
    "numbered paragraphs": "¶ {n}. {line}",
    "a patch": "+{line}",
    "quoted, with numbers": "> {n} {line}",
    "line breaks as tags": "{line}<br>",
    "XML": '<line id="l{n}">{line}</line>',
}
AS_JSON = json.dumps({"text": lease()})
COPIES = {
    "quoted mail": record(textwrap.indent(textwrap.fill(lease(), 60), "> > ")),
    "a note": record(lease().replace("payment", "payment[1]")),
    "a report's page": record(lease().replace("payment", "*212 payment")),
    "a link": record(lease().replace("monthly payment", "[monthly payment](https://example.org/a?b=1)")),
    "line numbers": record(counted_off(lease())),
    "line numbers from further down": record(counted_off(lease(), first=117, page=1000, width=24)),
    "line numbers and a note": record(counted_off(lease().replace("payment", "payment[1]"))),
    **{name: record(in_lines(form)) for name, form in LAYOUTS.items()},
    "an entity": record(lease().replace("monthly payment", "monthly&nbsp;payment")),
    "JSON in JSON": record(json.dumps({"body": in_lines("{line}")})),
    "quoted-printable": record(quopri.encodestring(lease().encode()).decode()),
    "a court's stamp": record(lease().replace("monthly ", "monthly\nCase 2:24-cv-7 Page 1 of 3 PageID 310\n")),
    "broken JSON": record(AS_JSON[:-1], filter_reason="invalid_json"),
    "JSON that is cut short": record(AS_JSON[:150], filter_reason="invalid_json"),
    "a field that was not read": record("", metadata=AS_JSON, filter_reason="missing_text"),
    "a newline": record(lease() + "\n"),
    "other lines and case": record(textwrap.fill(lease().upper(), 50)),
    "a header and a footer": record(f"Example Reports\n{lease()}Mirrored on 3 May 2031."),
    "a misspelling": record(lease().replace("monthly", "monthy")),
    "a page's number in a sentence": record(lease().replace("monthly ", "monthly\n\nPage 2 of 2\n\n")),
    "a page's number in a line": record(lease().replace("monthly ", "monthly Page 2 of 2 ")),
    "a paragraph less": record(lease().replace(NOTICE, "")),
    "invisible characters": record(lease().replace("in", "i\u00adn")),
    "a digit, in the same record of the same file": record(lease(rent="1,251"), origin="march.jsonl:9"),
    "a revision at its address": record(lease(rent="900"), source_id="8", url=f"{URL}?utm_source=feed"),
    "anything with its URL and source id": record(prose(3), url=URL),
}
STRANGERS = {
    "another tenant, with line numbers": record(counted_off(lease("Tomas Reed"))),
    **{f"another rent, {name}": record(in_lines(form, lease(rent="1,251"))) for name, form in LAYOUTS.items()},
    "a sum that begins a line": record(lease().replace("1,250", "\n2 1,250")),
    "other broken JSON": record(json.dumps(prose(3))[:-1], filter_reason="invalid_json"),
    "its number": record(prose(3)),
    "its URL alone": record(prose(3), source_id="8", url=URL),
    "another tenant": record(lease("Tomas Reed")),
    "another tenant in its place": record(lease("Tomas Reed"), origin="march.jsonl:1"),
    "a name that differs by a letter": record(lease("Marte Quill")),
    "a sum that differs by a digit": record(lease(rent="1,251")),
    "two digits in its place": record(lease("Marte Quill", "1,251"), origin="march.jsonl:1"),
    "a quotation": record(f"{prose(4)}\n{TERMS[0]}\n{prose(5)}"),
}


@pytest.mark.parametrize("name", [*COPIES, *STRANGERS])
def test_copies_and_strangers(name):
    assert is_kept_out((COPIES | STRANGERS)[name]) == (name in COPIES)


@pytest.mark.parametrize(("source_id", "is_name"), [("7", False), ("rec-000017", False), ("1:24-cv-00117", True)])
def test_a_source_id_finds_revisions_unless_it_is_a_record_number(source_id, is_name):
    old = record(lease(), source_id=source_id)
    assert is_kept_out(record(lease(rent="900"), source_id=source_id), old) == is_name
    assert not is_kept_out(record(prose(3), source_id=source_id), old)


def test_the_original_of_a_purged_mirror_is_a_copy_and_another_form_is_not():
    assert is_kept_out(record(lease()), record(f"{lease()}Mirrored by Lexfind."))
    assert not is_kept_out(record(f"{TERMS[0]}\nPrinted by Tomas."), record(f"{TERMS[0]}\nPrinted by Marta."))


def test_a_copy_may_be_garbled_and_may_add_one_kind_of_mark_to_another():
    old = lease("Zoë Quill[3]")
    assert is_kept_out(record(old.encode().decode("cp1252")), record(old))
    assert is_kept_out(record(textwrap.indent(old, "> ")), record(old))
    assert not is_kept_out(record(lease("Zoë Quill[4]")), record(old))


@pytest.mark.parametrize("first", ["\u4e00", "\u0430", "\u0905"])
def test_a_garbled_copy_is_known_in_a_script_of_which_no_word_survives(first):
    old = lease().lower().translate({ord("a") + at: ord(first) + at for at in range(26)})
    assert is_kept_out(record(old.encode().decode("latin-1")), record(old))
    assert not is_kept_out(record(old.replace("1,250", "1,950").encode().decode("latin-1")), record(old))


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_original_of_a_purged_layout_is_a_copy_and_another_form_is_not(name):
    old = record(in_lines(LAYOUTS[name]))
    assert is_kept_out(record(lease()), old) and not is_kept_out(record(lease(rent="1,251")), old)


@pytest.mark.parametrize("form", ["<{}@example.org>", "<Dear {}>", "List<{}>"])
def test_what_stands_between_angle_brackets_may_be_the_particulars(form):
    marta, tomas = (lease(form.format(name)) + "</b>" * ("List" not in form) for name in ("marta", "tomas"))
    assert not is_kept_out(record(tomas), record(marta))


def test_a_heading_with_a_page_number_may_hold_the_particulars():
    heading = "Statement for {}, of 14 Elm Street in Springfield, for the month of March, Page 1 of 1\n"
    marta, tomas = (heading.format(name) + "\n".join(TERMS) for name in ("Marta Quill", "Tomas Reed"))
    assert not is_kept_out(record(tomas), record(marta))


def test_a_page_is_known_by_its_main_content():
    def page(text, visit):
        body = "".join(f"<p>{line}</p>" for line in text.splitlines())
        return record(f"<html><body><nav>{prose(visit, 3)}</nav><main>{body}</main></body></html>", text_format="html")

    assert is_kept_out(page(lease(), 8), page(lease(), 9))
    assert not is_kept_out(page(lease("Tomas Reed"), 9), page(lease(), 9))


@pytest.mark.parametrize("form", ["{0} wrote to {1}. {2}", "{2} It is from {0}, at {1}", "{1}, {1} {0} {2} {1} Bye."])
def test_a_placeholder_stands_for_any_value(form):
    def text(name, value):
        return form.format(name, value, TERMS[0])

    old = record(text("Marta", "<EMAIL_ADDRESS>"), id="old", content_id="redacted", raw_content_id="old")
    keys = list(keys_of(old, (), is_named=True))
    assert fits(record(text("Marta", "m.quill@example.com") + "\nMirrored."), keys)
    assert not fits(record(text("Tomas", "m.quill@example.com")), keys)


@pytest.mark.parametrize(
    ("own", "other"),
    [
        ("Maria Hansen", "Maria Hanson"),
        ("Maria Hansen", "Marian Hansen"),
        ("Marian and her heirs", "Maria and her heirs"),
        ("MARIA HANSEN", "MARIA HANSON"),
        ("maria.hansen.jr@example.org", "maria.hanson.jr@example.org"),
        ("eight months", "eighty months"),
        ("the tenant\n\nim maria hansen\n\nonly", "the tenant\n\nim maria hanson\n\nonly"),
    ],
)
def test_another_name_or_number_is_no_misspelling(own, other):
    assert is_kept_out(record(lease(own) + "\n"), record(lease(own)))
    assert not is_kept_out(record(lease(other)), record(lease(own)))


def chat(*turns, **fields):
    said = [{"role": ("user", "assistant")[at % 2], "content": each} for at, each in enumerate(turns)]
    structure = json.dumps({"messages": [{"role": "system", "content": TERMS[0]}, *said]})
    return record("\n\n".join([TERMS[0], *turns]), structure=structure, text_format="chat", **fields)


def test_a_system_prompt_and_an_opening_are_not_a_chat():
    opening, more = ("I want to cancel.", prose(7, 3)), (prose(8, 3), "Done.")
    assert is_kept_out(chat(*opening), chat(*opening))
    assert not is_kept_out(chat(*opening, *more), chat(*opening))
    assert not is_kept_out(chat(*opening), chat(*opening, *more))
    assert not is_kept_out(chat("Hello.", "Hi.", source_id="web-chat"), chat(*opening, source_id="web-chat"))
    assert is_kept_out(chat(*opening, *more, "Thanks."), chat(*opening, *more))


def test_a_short_text_must_have_the_same_words():
    old = record("Marta Quill owes the rent for March and for April.")
    assert is_kept_out(record("marta quill owes the rent for March, and for April\n"), old)
    assert not is_kept_out(record("Marta Quill owes the rent for March and for August."), old)


@pytest.mark.parametrize(
    ("other", "is_same"),
    [
        (f"Retrieved 9 June 2032 from https://mirror.example/77\n{lease()}", True),
        (lease().replace("payment", "charge").replace("river", "stream"), True),
        (lease("Tomas Reed"), False),
        (lease(rent="900"), False),
        (lease("Marta Quill Reed"), False),
        (lease().replace("three", "nine"), False),
    ],
    ids=["another site's notice", "other words", "another tenant", "another sum", "a longer name", "a number in words"],
)
def test_of_what_dedup_put_together_only_other_names_or_numbers_make_a_stranger(other, is_same):
    own = f"{lease()}Downloaded from Lexfind on 3 May 2031."
    assert has_same_particulars(*(NormalizedText(without_provenance(text)) for text in (own, other))) == is_same


def test_stored_keys_keep_their_meaning():
    text = "The tenant shall keep the garden tidy, and the gate shut, at all times of the year. " * 2
    assert fingerprint(NormalizedText(text)).tolist() == [(11155675516800965007, 10721399016509575331, 64, 6848)] * 2
    released = "source_id:66f4b357b9c8853b462c12a38b57eed6c3a575dc2bbb3d3c43a5983ad039833c"
    assert key("source_id", "court", "1") == released
    assert fits(record(prose(3)), [released]) and not fits(record(prose(3), source_id="2"), [released])
