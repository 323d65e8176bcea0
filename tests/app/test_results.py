"""Results show themselves as their commands print them, and users' text stays text."""

import re
import threading
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from helpers import Project, numbered

from calve.cli import results

MARKUP = "<script>alert(1)</script><img src=x onerror='a'> &amp; \x1b[2J"
SHOWN = MARKUP.replace("\x1b", "\\x1b")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("results"))
    project.records("data/a.jsonl", [*numbered(5), {"id": "odd", "text": MARKUP, "n": 9}])
    project.write("odd.sql", "SELECT id, CASE WHEN n = 9 THEN text END AS filter_reason FROM documents")
    project.run(source="columns: {n: n}")
    return project, project.run("sql: odd.sql", source="columns: {n: n}")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.texts.append(data)


def check_html(result):
    page = Page(result._repr_html_())
    assert page.tags <= {"div", "table", "thead", "tbody", "tr", "th", "td"}
    assert page.attributes <= {"class", "dir", "style"}
    in_html, in_text = (re.sub("--+|│", "", each).split() for each in (" ".join(page.texts), repr(result)))
    assert in_html == in_text
    return page


@pytest.mark.parametrize(
    ("command", "ask"),
    [
        (["try", "n > 3", "--at", "v1"], lambda corpus: corpus.try_rule("n > 3", at="v1")),
        (["diff"], lambda corpus: corpus.diff()),
        (["why", "odd"], lambda corpus: corpus.why("odd")),
        (["find", "alert"], lambda corpus: corpus.find("alert")),
    ],
    ids=["try", "diff", "why", "find"],
)
def test_a_result_says_what_its_command_prints(made, capsys, command, ask):
    project = Project(made[0].folder, capsys)
    result = ask(project.corpus)
    text, page = str(result), check_html(result)
    assert capsys.readouterr().out == ""
    assert text == project.cli(*command, "--warehouse", project.warehouse).out.strip("\n")
    assert any("<script>" in each for each in page.texts) and "\x1b" not in text + "".join(page.texts)


def test_a_plan_says_what_its_command_prints_and_its_warnings(made, capsys):
    project = Project(made[0].folder, capsys)
    job = project.folder / "job.yaml"
    plan = project.corpus.plan(job)
    assert str(plan) == project.cli("plan", job, "--warehouse", project.warehouse).out.strip("\n")
    warned = replace(plan, warnings=(MARKUP,))
    assert check_html(warned).texts[0] == f"warning: {SHOWN}" and capsys.readouterr() == ("", "")


def test_the_funnel_is_a_table(made):
    project, run = made
    cells = check_html(run).texts
    assert cells[cells.index("odd") :][:4] == ["odd", "6", "5", "16.7%"] and f"{SHOWN} 1" in cells
    assert f"Published test v2 (snapshot {run.snapshot_id}): 5 documents." in repr(run)
    cells = check_html(project.corpus.log()[0]).texts
    assert cells[0].startswith("v2") and cells[-5:-1] == ["odd", str(run.snapshot_id), "6", "5"]


def test_what_another_thread_prints_meanwhile_is_not_taken(made, capsys, monkeypatch):
    def printer(_):
        other = threading.Thread(target=print, args=["other"])
        other.start()
        other.join()
        print("own")

    monkeypatch.setitem(results._PRINTERS, "RunResult", printer)
    assert (repr(made[1]), capsys.readouterr().out) == ("own", "other\n")
