"""The docs name everything that exists, and their examples run."""

import dataclasses
import inspect
import os
import re
import runpy
import shlex
import shutil
import subprocess
from itertools import takewhile
from pathlib import Path

import click
import pytest
from helpers import BUILT_INS, LIBRARY, ROOT

import calve
from calve.cli.shared import calve as commands
from calve.jobs.spec import job_file
from calve.jobs.spec.source import SOURCE_KEYS
from calve.tables.columns import DOCUMENT_COLUMNS
from calve.transforms.stages.text_signals import text_signals

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
GUIDES = [path for path in PAGES if path.parent.name == "guides"]
TUTORIAL = ROOT / "docs/tutorial.md"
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
    _, name, *arguments = takewhile(lambda word: word != ">", shlex.split(line, comments=True))
    return commands.commands[name].make_context(name, arguments).info_name


def test_every_name_is_documented():
    keys = [*job_file.JOB_KEYS, *job_file.STAGE_KEYS, *SOURCE_KEYS]
    names = [*BUILT_INS, *LIBRARY, *job_file.RECIPES, *(column.name for column in DOCUMENT_COLUMNS), *calve.__all__]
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


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_links_lead_somewhere(path):
    def exists(file, anchor):
        target = path.parent / file if file else path
        if not anchor or not target.exists():
            return target.exists()
        return anchor in map(REFERENCE["anchor"], re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE))

    links = re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", path.read_text())
    assert [link for link in links if not exists(*link)] == []


def test_the_index_lists_every_page():
    names = [path.relative_to(ROOT / "docs") for path in PAGES if path.name != "README.md"]
    assert [name for name in names if f"]({name})" not in page("docs/README.md")] == []


def shell_commands(block):
    """A command goes on over line ends that are quoted or escaped."""
    return [each.replace("\\\n", "") for each in re.findall(r"""(?:"[^"]*"|\\\n|[^"\n])+""", block)]


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_commands_that_cannot_run_here_at_least_parse(path):
    for block in blocks(path, "console"):
        for command in shell_commands(block):
            if command.startswith("calve "):
                assert parsed(command)


@pytest.mark.slow
def test_shell_and_python_examples_run(project):
    shutil.copytree(ROOT / "examples/quickstart/data", "crawl")
    ran = 0
    for path in [path for path in PAGES if path not in (TUTORIAL, *GUIDES)]:
        shutil.rmtree("out", ignore_errors=True)
        for block in blocks(path, "sh"):
            ran += len([call(project, each) for each in shell_commands(block) if each.startswith("calve ")])
        for block in blocks(path, "python"):
            exec(block, {})
            ran += 1
    assert ran > 10


def call(project, command):
    """What the command prints. It must succeed, unless its comment says that it fails."""
    program, *arguments = shlex.split(command, comments=True)
    if program == "cd":
        os.chdir(*arguments)
        return ""
    if program != "calve":
        return subprocess.run(
            ["bash", "-o", "pipefail", "-c", command], check=True, stdout=subprocess.PIPE, text=True
        ).stdout
    outcome = project.cli(*arguments)
    assert (outcome.status != 0) == command.endswith("# fails"), (command, outcome.err)
    return outcome.out + outcome.err


def steady_lines(output):
    """Without what differs from run to run: times, snapshot ids, and so the widths of columns."""
    output = re.sub(r"\d+\.\ds\b|snapshot \d+|-{2,}", "_", output)
    return [" ".join(line.split()) for line in output.splitlines() if line.strip() not in ("", "...")]


def follow(project, path):
    """Does as a reader would: saves the files, runs the commands, and looks for each line of the output shown."""
    printed = ""
    for name, language, block in re.findall(r"(?:as `(\S+)`:\n\n)?```(\w+)\n(.*?)```", path.read_text(), re.DOTALL):
        if name:
            Path(name).write_text(block)
        elif language == "sh":
            printed = "".join(call(project, command) for command in shell_commands(block))
        elif language == "text":
            assert [line for line in steady_lines(block) if line not in steady_lines(printed)] == [], printed


@pytest.mark.slow
def test_the_tutorial_gives_the_output_that_it_shows(project):
    shutil.copytree(ROOT / "examples/tutorial", "clone/examples/tutorial")
    os.chdir("clone")
    follow(project, TUTORIAL)
    assert blocks(TUTORIAL, "yaml")[0] in Path("job.yaml").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("path", [path for path in GUIDES if blocks(path, "sh")], ids=lambda path: path.name)
def test_a_guide_can_be_followed(project, path):
    subprocess.run([ROOT / "examples/guide-files.sh"], check=True)
    follow(project, path)


@pytest.mark.slow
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
