"""The docs name everything that exists, and their examples run."""

import dataclasses
import inspect
import re
import runpy
import shlex
import shutil

import click
import pytest
from helpers import ROOT

import calve
from calve.cli.shared import calve as commands
from calve.jobs.spec import job_file
from calve.jobs.spec.source import SOURCE_KEYS
from calve.sql.rule import LIBRARY
from calve.tables.columns import DOCUMENT_COLUMNS
from calve.transforms.builtin import NAMES
from calve.transforms.stages.text_signals import text_signals

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = runpy.run_path(str(ROOT / "infra/make_command_reference.py"))


def page(name):
    return (ROOT / name).read_text()


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def test_the_reference_of_commands_is_what_their_help_says():
    """It cannot be written while a command lacks a section of the manual."""
    assert page("docs/commands.md") == REFERENCE["reference"](), "Run infra/make_command_reference.py."


@pytest.mark.parametrize("name", commands.commands)
def test_help_is_in_sentences_and_has_an_example(name):
    command = commands.commands[name]
    options = {each.opts[0]: each.help for each in command.params if isinstance(each, click.Option)}
    for subject, text in {name: command.help, **options}.items():
        assert re.fullmatch(r"[A-Z].* .*\.(  \[default: .*\])?", (text or "").strip(), re.DOTALL), subject
    assert name in [parsed(example) for example in REFERENCE["examples"](command)]


def parsed(line):
    """The name of the command that this line calls, if it takes all of the line's arguments."""
    _, name, *arguments = shlex.split(line.partition(" > ")[0], comments=True)
    return commands.commands[name].make_context(name, arguments).info_name


def test_every_name_is_documented():
    keys = [*job_file.JOB_KEYS, *job_file.STAGE_KEYS, *SOURCE_KEYS]
    names = [*NAMES, *LIBRARY, *job_file.RECIPES, *(column.name for column in DOCUMENT_COLUMNS), *calve.__all__]
    manual = "".join(path.read_text() for path in PAGES)
    assert [word for word in (*keys, *names) if not re.search(rf"`(calve\.)?{word}\b", manual)] == []


def test_the_api_is_documented_with_its_real_arguments_and_fields():
    manual, public = page("docs/python.md"), {name: getattr(calve, name) for name in calve.__all__}
    methods = {name: method for name, method in inspect.getmembers(calve.Corpus, inspect.isfunction) if name[0] != "_"}
    functions = {name: each for name, each in public.items() if inspect.isfunction(each) and name != "stage"}
    for name, function in {**methods, **functions, "Corpus": calve.Corpus}.items():
        written = re.search(rf"`{name}\((.*?)\)`", manual)[1]
        assert re.findall(r"\w+", written) == [
            each for each in inspect.signature(function).parameters if each != "self"
        ]
    for name, result in public.items():
        if dataclasses.is_dataclass(result):
            assert f"| `{name}` | {', '.join(f'`{each.name}`' for each in dataclasses.fields(result))} |" in manual


def test_signals_are_described_as_in_the_tables():
    for column in text_signals.writes:
        assert f"| `{column.name}` | {column.description} |" in page("docs/signals.md")


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", path.read_text())
    assert [target for target in targets if not (path.parent / target).exists()] == []
    assert path.name == "README.md" or f"(docs/{path.name})" in page("README.md")


def test_shell_and_python_examples_run(project):
    shutil.copytree(ROOT / "examples/quickstart/data", "crawl")
    ran = 0
    for path in PAGES:
        shutil.rmtree("out", ignore_errors=True)
        for block in blocks(path, "sh"):
            for command in re.findall(r'^calve ((?:"[^"]*"|[^"\n])*)', block, re.MULTILINE):
                outcome = project.cli(*shlex.split(command, comments=True))
                assert outcome.status == 0, (command, outcome.err)
                ran += 1
        for block in blocks(path, "python"):
            exec(block, {})
            ran += 1
    assert ran > 10


def test_the_example_job_and_rules_run(project):
    opinion = {"id": "a", "body": "The court held, in 5 U.S. 137, that the law was void. " * 5, "year": 1990}
    project.records("data/opinions/a.jsonl.zst", [opinion | {"date": "1990-01-01", "meta": {"link": "u"}}])
    project.write("lists/sealed.csv", "case_id\nb\n")
    project.write("citations.py", blocks("docs/python.md", "python")[1])
    short, *others = blocks("docs/rules.md", "sql")
    project.write("sql/short.sql", short)
    more = "".join(f"  - sql: {project.write(f'rule{n}.sql', rule)}\n" for n, rule in enumerate(others))
    project.corpus.run(project.write("job.yaml", blocks("docs/jobs.md", "yaml")[0] + more), workers=1, accept_loss=True)
    assert project.rows("SELECT citations, sentence_length > 0 FROM documents") == [(5, True)]
