"""Every count in the page leads to just its documents, and every kind of document can be read."""

import html
import json
import re
from urllib.parse import parse_qsl, urlsplit

import pytest
from helpers import Project, prose
from scripted_server import said, scripted_server

from calve.web.site import Site

ARABIC = "DNA هو الجزيء الذي يحمل التعليمات الوراثية"
LONG = "\n".join(f"Line {n} of a long story, which goes on and on." for n in range(3000))
CALL = {"type": "function", "function": {"name": "get_tide", "arguments": {"port": "Brest"}}}
CHATS = [
    {
        "id": "tools",
        "messages": [
            {"role": "user", "content": "When is high tide?"},
            {"role": "assistant", "content": "", "tool_calls": [CALL]},
            {"role": "tool", "content": "noon"},
            {"role": "assistant", "content": "At noon."},
        ],
    },
    {"id": "pair", "prompt": "Is it cold?", "chosen": "Yes, take a coat.", "rejected": "Who knows."},
]
TRIM = "SELECT id, if(source_id = 'emptied', '', replace(text, ' SPAM', '')) AS text FROM documents"
WHEN = """
    SELECT id, if(source_id = '1', 'infinity', '%d-01-01')::TIMESTAMP AS seen, length(text) AS size FROM documents
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("lists"))
    records = [{"id": str(n), "text": prose(n, n % 9 + 1) + " SPAM" * (n % 2)} for n in range(45)]
    odd = {"emptied": "What it once said.", "arabic": f"{ARABIC} SPAM", "long": LONG}
    project.records("data/a.jsonl", [*records, *({"id": key, "text": text} for key, text in odd.items())])
    project.write("data/more/b.jsonl", "".join(json.dumps(each) + "\n" for each in CHATS) + "{broken\n\n")
    gone = project.records("data/gone.jsonl", [{"id": "gone", "text": f"The last words. {prose(99, 3)}"}])
    project.write("trim.sql", TRIM)
    with scripted_server() as server:
        server.answer = lambda prompt: said("" if len(prompt) % 3 == 0 else prose(prompt, 2))
        writing = {"use": "synthesize", "with": {"model": "m", "server": server.url}, "where": "source_id LIKE '2_'"}
        for year, least in ((2020, 10), (2021, 150)):
            project.write("when.sql", WHEN % year)
            short = f"{{name: short, drop: size < {least} OR seen > '2999-01-01', where: text_format <> 'chat'}}"
            cut = "{use: chunk, with: {size: 400}, where: size < 1000}"
            project.run("sql: trim.sql", "sql: when.sql", short, json.dumps(writing), cut, accept_loss=True)
            gone.unlink(missing_ok=True)
    return project


@pytest.fixture(scope="module")
def get(project):
    site = Site(lambda: project.corpus._tables(read_only=True))

    def answer(address, **query):
        url = urlsplit(html.unescape(address))
        status, page = site.answer("/" + url.path.lstrip("./"), dict(parse_qsl(url.query)) | query)
        assert status == 200, words(page)
        return page

    return answer


def words(page):
    return " ".join(html.unescape(re.sub(r"<(style|script)>.*?</\1>|<[^>]*>", " ", page, flags=re.DOTALL)).split())


def histories(page):
    return re.findall(r'href="([^"]*)">History', page)


@pytest.mark.slow
def test_every_count_is_that_of_its_list(get):
    pages = get("/"), get("/compare", at="v1", **{"from": "v2"}), get("/try", **{"short.min_size": "300"})
    counts = {link: n for page in pages for link, n in re.findall(r'class="count" href="([^"]*)">([\d,]+)', page)}
    for kind in (
        "state=cut",
        "state=made",
        "change=removed",
        "unstaged",
        "trial=lost",
        "reason=short",
        "column=source",
    ):
        assert any(kind in link for link in counts), kind
    for link, count in counts.items():
        assert re.search(r'class="figure "><b>([\d,]+)', get(link))[1] == count, link


def test_the_counts_agree_after_chunk_and_synthesize(get, project):
    said = words(get("/"))
    read, cut, made, kept, dropped = map(int, re.findall(r"\d+", re.search(r"\d+ records read.*? dropped", said)[0]))
    assert min(cut, made, dropped) > 0 and read - cut + made == kept + dropped
    assert [kept] == project.values("SELECT count(*) FROM documents WHERE is_valid")
    with_rows = "SELECT count(*) FROM documents WHERE filter_stage IN ('ingest', 'short')"
    assert f"docs {kept} {kept + project.values(with_rows)[0]} " in said
    assert "chunk" not in project.corpus.try_rule("size > 0").overlap


@pytest.mark.slow
def test_the_pages_of_a_list_hold_each_document_once(get, project):
    for query, ids in [
        ({"state": "kept"}, project.values("SELECT id FROM documents WHERE is_valid")),
        (
            {"change": "added", "from": "v2/ingest"},
            project.values("SELECT id FROM documents WHERE is_valid AND parent_id IS NOT NULL"),
        ),
    ]:
        links = [link for page in "12345" for link in histories(get("/documents", page=page, **query))]
        assert len(ids) > 20 and [link[-36:] for link in links] == sorted(ids)


def test_the_funnel_says_how_much_text_a_stage_took_out(get, project, capsys):
    before, after = (
        project.values("SELECT sum(strlen(text)) FROM documents WHERE is_valid", f"v2/{at}")[0]
        for at in ("ingest", "trim")
    )
    sizes = {stage.name: stage.text_bytes for stage in project.corpus.log()[0].stages if stage.text_bytes}
    assert sizes == {"trim": (before, after)} and before - after == 23 * 5 + len("What it once said.")
    assert "trim 50 \N{MINUS SIGN}133 B (<0.1%)" in words(get("/"))
    assert "24 documents" in words(get("/documents", state="rewritten", stage="trim"))
    arguments = "run", project.folder / "job.yaml", "--warehouse", project.warehouse
    assert re.search(r"trim +50 +50 +-133 B", Project(project.folder, capsys).cli(*arguments).out)


def test_a_document_that_is_gone_or_emptied_shows_its_last_text(get, project, tmp_path):
    removed = get("/documents", change="removed", unstaged="1", **{"from": "v1"})
    assert "The last words." in removed and "Kept in v1" in get(histories(removed)[0])
    assert "v2 does not have it, but v1 does." in get("/document", doc="gone")
    assert "Text, before trim emptied it What it once said." in words(get("/document", doc="emptied"))
    assert "trim left no text of this: What it once said." in words(get("/documents", state="dropped", stage="short"))


def test_chats_have_their_roles_calls_and_verdicts(get):
    expected = 'user When is high tide? assistant calls get_tide {"port":"Brest"} tool noon assistant At noon.'
    assert expected in words(get("/document", doc="tools"))
    expected = "user Is it cold? assistant chosen Yes, take a coat. assistant rejected Who knows."
    assert expected in words(get("/document", doc="pair")) and expected in words(get("/document", doc="b.jsonl"))


def test_text_runs_the_way_of_most_of_its_letters(get):
    page = get("/document", doc="arabic")
    assert f'dir="rtl"><i>-</i><span>{ARABIC}<mark> SPAM<' in page and f'<div dir="rtl">{ARABIC}<' in page


def test_a_long_document_can_be_read_to_its_end(get):
    parts = [get("/document", doc="long", page=page) for page in "123"]
    assert re.findall(r">(Line \d+[^<]*)<", "".join(parts)) == LONG.split("\n") and "Part 3 of 3" in parts[2]


def test_an_infinite_time_is_shown(get):
    assert "seen = 'infinity'" in words(get("/document", doc="1"))
    query = "SELECT seen, [seen], '-infinity'::DATE, {'at': seen::TIMESTAMPTZ} FROM documents ORDER BY 1 DESC"
    assert re.search(r"infinity \[infinity\] -infinity .* 2021-01-01T00", words(get("/sql", q=query)))


def test_the_box_takes_an_ids_start_a_file_or_a_phrase(get, project):
    (key,) = project.values("SELECT id FROM documents WHERE source_id = 'arabic'")
    assert key in get("/document", doc=key[:8].upper())
    for file in ("b.jsonl", "more/b.jsonl", "data/more/b.jsonl"):
        assert "3 documents match" in words(get("/document", doc=file))
    found = get("/document", doc="the LAST   words")
    assert "<mark>The last words</mark>" in found and "at=v1&amp;doc=" in found
    assert "<mark>" in get("/document", doc="long", phrase="1")


def test_links_from_a_query_lead_to_the_version_that_it_read(get):
    assert "at=v1&amp;doc=" in get("/sql", at="v2", q="SELECT id FROM documents VERSION AS OF 'v1'")
    assert "at=v2&amp;doc=" in get("/sql", q="SELECT id FROM documents")


def test_a_rules_histogram_leaves_out_what_its_where_does(get):
    assert "chosen" not in words(get("/").partition('id="stage-short"')[2])
