import gzip
import re

import pytest
from helpers import Project, computed
from source_files import response, warc_record

from calve.catalog.errors import CalveError
from calve.transforms.api import exchange

NO_GPT, NOBODY, ANYBODY = (f"User-agent: {each}\n" for each in ("GPTBot\nDisallow: /", "*\nDisallow: /", "*\nAllow: /"))
STAGES = "use: extract", "{use: opt_outs, with: {robots: robots}}", "use: opt_out_filter"


def fetched(url, body="", *headers, year=2024, status=200):
    record = warc_record(response(body, *headers, status=status), url=url)
    return gzip.compress(record.replace(b"\r\n", b"\r\nWARC-Date: %d-03-01T10:00:00Z\r\n" % year, 1))


def robots(site, body="", *headers, **options):
    return fetched(f"https://{site}/robots.txt", body, *headers, **options)


def moved(url, to, **options):
    return fetched(url, "", f"Location: {to}", status=301, **options)


CRAWLED = [
    robots("open.example", "User-agent: *\nDisallow: /private"),
    robots("www.gpt.example", "\ufeff" + NO_GPT),
    moved("http://www.gpt.example/robots.txt", "https://www.gpt.example/robots.txt", year=2025),
    *(robots("relented.example", NOBODY, year=2021), robots("relented.example", status=404)),
    *(robots("blocks.example", NO_GPT, year=2021), robots("blocks.example", status=403)),
    *(robots("down.example", status=503), robots("page.example", "<!doctype html><h1>Not found</h1>")),
    robots("huge.example", NO_GPT + "# Padding.\n" * 50_000 + "User-agent: CCBot\nDisallow: /"),
    robots("latin.example", ("# Café\n" + NO_GPT).encode("latin-1")),
    robots("wide.example", NO_GPT.encode("utf-16")),
    robots("far.example", ANYBODY, year=2020),
    moved("https://far.example/robots.txt", "//hop.example/1"),
    *(moved(f"https://hop.example/{n}", f"/{n + 1}") for n in range(1, 5)),
    fetched("https://hop.example/5", NO_GPT),
    *(moved("https://loop.example/robots.txt", "/again"), moved("https://loop.example/again", "/robots.txt")),
    fetched("https://tdm.example/.well-known/tdmrep.json", '[{"location": "/", "tdm-reservation": 1}]'),
    gzip.compress(b"WARC/1.0\r\nContent-Length: many\r\n\r\n"),
]
GPT = ["GPTBot"], ["robots_txt"]
PAGES = {
    "https://open.example/a": ("allowed", [], [], 2024, "read"),
    "https://open.example/b": ("allowed", [], [], 2024, "read"),
    "https://open.example/header": ("refused", ["*"], ["tdm_header", "noai_header"], 2019, "read"),
    "https://open.example/tag": ("refused", ["*"], ["noai_tag"], 2019, "read"),
    "https://open.example:8080/private": ("unknown", [], [], None, None),
    "https://sub.open.example/private": ("unknown", [], [], None, None),
    "http://GPT.example/a": ("refused", *GPT, 2024, "read"),
    "https://relented.example/": ("allowed", [], [], 2024, "absent"),
    "https://blocks.example/": ("refused", *GPT, 2021, "read"),
    "https://down.example/": ("unknown", [], [], None, "unreachable"),
    "https://page.example/": ("unknown", [], [], None, "error_page"),
    "https://huge.example/": ("refused", *GPT, 2024, "too_large"),
    "https://latin.example/": ("refused", *GPT, 2024, "not_utf8"),
    "https://wide.example/": ("refused", *GPT, 2024, "not_utf8"),
    "https://far.example/": ("refused", *GPT, 2024, "read"),
    "https://loop.example/": ("unknown", [], [], None, "redirect"),
    "https://tdm.example/": ("refused", ["*"], ["tdm_file"], 2024, None),
    "https://bücher.example/": ("refused", *GPT, None, "read"),
    "https://[broken/": ("unknown", [], [], None, None),
}
VERDICTS = "SELECT url, opt_out, refused_agents, refused_by, year(opt_out_date), robots_txt FROM documents"


def page(url):
    headers = ["X-Robots-Tag: noai", "TDM-Reservation: 1"] * url.endswith("header")
    tag = '<meta name="robots" content="noai">' * url.endswith("tag")
    return fetched(url, f"<html><head>{tag}</head><p>The keeper feeds the owls at {url} each day.", *headers, year=2019)


def with_crawl(project):
    project.write("data/crawl.warc.gz", b"".join(map(page, PAGES)))
    project.write("robots/a.warc.gz", b"".join(CRAWLED[::2]))
    project.write("robots/b.warc.gz", b"".join(CRAWLED[1::2]))
    project.write("robots/xn--bcher-kva.example.txt", NO_GPT)
    project.write("robots/README.md", "Fetched by hand.")
    return project


def verdicts(project, at=None):
    return {url: tuple(rest) for url, *rest in project.rows(VERDICTS, at)}


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    project = with_crawl(Project(tmp_path_factory.mktemp("opt_outs")))
    first = project.run(*STAGES)
    project.write("robots/2026-02-01/open.example/robots.txt", "User-agent: ClaudeBot\nDisallow: /b")
    return project, first, project.run(*STAGES)


def test_each_page_gets_its_verdict_and_the_rule_drops_the_refused(ran):
    project, first, _ = ran
    assert verdicts(project, "v1") == PAGES
    assert first.stages[-1].dropped == {"opt_out_robots_txt": 7, "opt_out_tdm": 2, "opt_out_noai": 1}


def test_odd_files_are_counted(ran):
    assert ran[1].stages[2].notes == {
        "sites whose robots.txt was read": 5,
        "sites whose robots.txt was read only to 500 KiB": 1,
        "sites whose robots.txt was read, though not UTF-8": 2,
        "sites whose robots.txt was not there": 1,
        "sites whose robots.txt was a page or a message (page.example)": 1,
        "sites whose robots.txt was answered with a server's error": 1,
        "sites whose robots.txt was redirected to no known file": 1,
        "sites whose tdmrep.json was read": 1,
        "damaged WARC records (robots/a.warc.gz 11)": 1,
        "other files in `robots`, passed over (robots/README.md)": 1,
    }


def test_newer_files_make_a_version_whose_diff_is_what_left(ran, capsys):
    project, _, second = ran
    assert (computed(second)["ingest"], computed(second)["extract"]) == (0, 0)
    assert verdicts(project)["https://open.example/b"] == ("refused", ["ClaudeBot"], ["robots_txt"], 2026, "read")
    diff = Project(project.folder, capsys).cli("diff", "v1", "v2", "--corpus", "test", "--warehouse", project.warehouse)
    removed = diff.out.partition("\nRemoved\n")[2].partition("\nRescored\n")[0]
    assert "1 removed" in diff.out and "opt_out_robots_txt" in removed and "https://open.example/b" in removed


def test_the_card_has_the_policy_the_counts_and_the_domains(ran):
    project = ran[0]
    project.corpus.export(project.folder / "out", at="v1", format="jsonl", workers=1)
    card = (project.folder / "out/README.md").read_text()
    for part in (
        "It asked for: AI2Bot, Applebot-Extended,",
        "dropped what is refused by robots.txt or TDMRep or noai, and kept what has no evidence.",
        "| allowed | 3 | 3 |\n| refused | 10 | 0 |\n| unknown | 6 | 6 |",
        "| robots_txt | 7 | 0 |",
        "dates from 2024-03-01 to 2024-03-01",
        "| Largest exported domains | Documents |\n| --- | --- |\n| open.example | 3 |",
        "| Largest refused domains | Documents |\n| --- | --- |\n| open.example | 2 |\n| blocks.example | 1 |",
    ):
        assert part in card
    project.corpus.export(project.folder / "part", at="v1", format="jsonl", where="opt_out = 'allowed'", workers=1)
    assert "blocks.example" not in (project.folder / "part/README.md").read_text()


def test_the_card_claims_nothing_for_a_robots_txt_that_was_not_read(project):
    with_crawl(project).run("use: opt_outs", "use: opt_out_filter")
    project.corpus.export(project.folder / "out", format="jsonl", workers=1)
    assert "It dropped what is refused by TDMRep or noai," in (project.folder / "out/README.md").read_text()


def test_the_card_names_no_domain_of_a_document_that_was_not_redacted(project):
    with_crawl(project).run(*STAGES, "{use: pii, with: {kinds: [EMAIL_ADDRESS]}}")
    project.corpus.export(project.folder / "out", format="jsonl", workers=1)
    card = (project.folder / "out/README.md").read_text()
    assert "The largest refused domains are withheld." in card and "blocks.example" not in card


def test_the_same_in_many_parts_without_extract_and_with_the_fields_in_columns(project, monkeypatch):
    monkeypatch.setattr(exchange, "PART_BYTES", 3000)
    rule = "{use: opt_out_filter, with: {robots_txt: false, tdm: false, keep_unknown: false}}"
    result = with_crawl(project).run(STAGES[1], rule, source="columns: {crawled: date, x_robots_tag: x_robots_tag}")
    assert verdicts(project) == PAGES
    assert result.stages[-1].dropped == {"opt_out_noai": 2, "opt_out_unknown": 6}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("sites.jsonl", b'{"robots": "User-agent: *"}', "found no robots.txt"),
        ("cut.warc.gz", b"".join(CRAWLED[:2])[:-30], "Cannot read the opt-outs in .*cut.warc.gz"),
        ("new/robots.txt", NOBODY, "which site the opt-outs in robots/new/robots.txt"),
    ],
    ids=["another format", "cut short", "no site"],
)
def test_evidence_that_cannot_be_read_does_not_pass_for_none(project, name, content, message):
    project.records("data/a.jsonl", [{"text": "Owls.", "url": "https://open.example/private"}])
    project.write(f"robots/{name}", content)
    with pytest.raises(CalveError, match=message):
        project.run(STAGES[1])


def test_no_refusal_is_lost_to_a_name_a_typo_a_blocked_crawler_or_a_doubt_about_dates(project):
    tdm, reserves = ".well-known/tdmrep.json", '[{"location": "/", "tdm-reservation": 1}'
    refusing = {
        **dict.fromkeys(["Case.example/Robots.TXT", "twice.example/robots.txt.txt", "copy.example (1).txt"], NOBODY),
        **dict.fromkeys(["saved.example/robots (2).txt", "wget.example/robots.txt.1", "robots.example.txt"], NOBODY),
        **dict.fromkeys(["2026-02-01/newer.example.txt", "undated.example.txt", "2020-01-01/old.example.txt"], NOBODY),
        **dict.fromkeys(["inside.example/2026-02-01/robots.txt", "2024-03-01/day.example.txt"], NOBODY),
        f"comma.example/{tdm}": reserves + ",]",
        f"cut.example/{tdm}": reserves[:-1],
        f"quotes.example/{tdm}": reserves.replace('"', "'") + "]",
        f"everywhere.example/{tdm}": '{"TDM-Reservation": 1}',
        f"2026-02-01/both.example/{tdm}": reserves + "]",
    }
    others = {f"{site}.example/robots.txt": ANYBODY for site in ("wget", "newer", "old", "comma", "broken")}
    others |= {"2026-02-01/undated.example.txt": ANYBODY, f"both.example/{tdm}": "[]", f"broken.example/{tdm}": '[{"lo'}
    for name, content in (refusing | others).items():
        project.write(f"robots/{name}", content)
    later = {
        "accepted": robots("accepted.example", status=202),
        "busy": robots("busy.example", "Error: too many requests"),
        "echo": robots("echo.example", "Blocked.\nUser-agent: CCBot/2.0"),
        "empty": robots("empty.example"),
        "http": fetched("http://http.example/robots.txt", status=404),
        "lifted": robots("lifted.example", "# Welcome.\nSitemap: https://lifted.example/map.xml"),
    }
    earlier = [robots(f"{site}.example", NOBODY, year=2021) for site in later]
    led = moved("https://led.example/robots.txt", "//old.example/robots.txt")
    project.write("robots/a.warc.gz", b"".join([*earlier, *later.values(), robots("day.example", ANYBODY), led]))
    sites = [*(re.search(r"(\w+)\.example", name)[1].lower() for name in refusing), *later, "led", "broken"]
    project.records("data/a.jsonl", [{"id": site, "text": site, "url": f"https://{site}.example/a"} for site in sites])
    result = project.run(STAGES[1])
    found = dict(project.rows("SELECT source_id, opt_out FROM documents"))
    assert found == dict.fromkeys(sites, "refused") | {"lifted": "allowed", "broken": "unknown"}
    years = dict(project.rows("SELECT source_id, year(opt_out_date) FROM documents"))
    assert (years["newer"], years["undated"], years["old"]) == (2026, None, 2020)
    assert result.stages[1].notes["sites whose tdmrep.json was damaged (broken.example)"] == 1
