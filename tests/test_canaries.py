"""Plants a distinct address in every field of every kind of record, and searches every byte that leaves for them."""

import json
import random
import re
import string
from pathlib import Path

import pytest
import yaml
from decoded import decoded
from exported import byte_tokenizer
from helpers import prose
from source_files import delimited, jsonl, parquet, response, warc_record, workbook, zipped

from calve.jobs.spec.named_files import RECIPES
from calve.transforms.plugins import FORMATS

REDACTING = [name for name, path in RECIPES.items() if "use: pii" in path.read_text() and name != "code"]
"""`code` looks only for secrets."""
COLUMNS = "source_id,origin,metadata,author,contacts,early"
MAPPING = {
    "fields": {"license": "terms"},
    "columns": {"author": "CAST(author AS VARCHAR)", "contacts": "CAST(contacts AS VARCHAR[])"},
}


class Canaries:
    def __init__(self, seed):
        self._random, self.places = random.Random(seed), {}

    def word(self, place):
        word = "qz" + "".join(self._random.choices(string.ascii_lowercase, k=8))
        self.places[word] = place
        return word

    def __call__(self, place):
        return f"{self.word(place)}@postbox.org"

    def text(self, place):
        lines = [prose(self._random.random(), 3) for _ in range(4)]
        lines.insert(self._random.randrange(2), f"The teacher said to write to {self(place)} with that letter.")
        return "\n".join(lines)

    def found(self, data):
        """Also as the ids of a tokenizer of bytes, in binary or in decimals."""
        data = data.replace(b"\0", b"")
        data += b" ".join(
            bytes(int(number) % 256 for number in re.findall(rb"\d+", run))
            for run in re.findall(rb"113, ?122(?:, ?\d+){8}", data)
        )
        return {self.places[word] for word in re.findall("qz[a-z]{8}", data.decode("latin-1")) if word in self.places}

    def found_in(self, folder):
        files = [path for path in Path(folder).rglob("*") if path.is_file()]
        return {place for path in files for place in self.found(decoded(path) + str(path).encode())}


def plant(project, canary):
    """Writes the sources, and gives their folder."""

    def fields(kind):
        return {
            "id": canary(f"{kind} id"),
            "url": f"https://example.org/?to={canary(f'{kind} url').replace('@', '%40')}",
            "terms": f"By leave of {canary(f'{kind} licence')}",
            "author": canary(f"{kind} column"),
            "note": f"Ask {canary(f'{kind} metadata')}",
        }

    def page(kind):
        return fields(kind) | {"text": canary.text(f"{kind} text")}

    def turn(role, place, **more):
        return {"role": role, "content": f"{prose(len(canary.places), 2)} Ask {canary(place)}.", **more}

    def call(arguments):
        return {"id": canary("call id"), "type": "function", "function": {"name": "send", "arguments": arguments}}

    nested = {"contacts": [canary("list column")], "more": {canary("metadata key"): [{"deep": canary("nested")}]}}
    tool = {"name": "send", "description": canary("tool"), "parameters": {"default": canary("tool parameter")}}
    turns = [
        turn("system", "system turn"),
        turn("user", "user turn", name=canary("turn name")),
        turn("assistant", "call turn", tool_calls=[call({"to": canary("arguments")})]),
        turn("tool", "tool result"),
        turn("assistant", "second call", tool_calls=[call(json.dumps({"to": f"\n{canary('arguments as text')}"}))]),
        turn("tool", "second result"),
        {"role": "user", "content": [{"type": "text", "text": f"And {canary('part')}?"}]},
        turn("assistant", "answer", reasoning_content=canary("reasoning")),
    ]
    copied = canary.text("text of copies")
    records = [
        page("JSON") | nested,
        fields("chat") | {"messages": turns, "tools": [{"type": "function", "function": tool}]},
        fields("pair") | {key: canary.text(key) for key in ("prompt", "chosen", "rejected")},
        {"conversations": [{"from": who, "value": canary.text(f"ShareGPT {who}")} for who in ("human", "gpt")]},
        {key: canary.text(f"Alpaca {key}") for key in ("instruction", "input", "output")},
        fields("short") | {"text": canary("dropped text")},
        fields("copy") | {"text": copied},
        fields("second copy") | {"text": copied},
        fields("near copy") | {"text": f"{copied} {canary('near copy')}"},
        fields("without text"),
    ]
    html = f"<html><head><title>{canary('title')}</title></head><body><p>{canary.text('HTML')}</p></body></html>"
    table, sheet = ([list(record), list(record.values())] for record in map(page, ("CSV", "sheet")))
    files = {
        "records.jsonl": jsonl(records) + f'{{"text": "{canary("bad JSON")}\n'.encode(),
        "table.csv": delimited(table),
        "table.parquet": parquet([page("Parquet")]),
        "book.xlsx": workbook(Sheet=sheet),
        "page.html": html.encode(),
        f"from {canary('file name')} .txt": canary.text("plain text").encode(),
        "pack.zip": zipped({f"from {canary('member name')} .md": canary.text("Markdown").encode()}),
        "crawl.warc": warc_record(
            response(f"<p>{canary.text('WARC')}</p>".encode()), url=f"https://example.org/{canary('WARC url')}/"
        ),
    }
    folder = canary.word("folder name")
    for name, content in files.items():
        project.write(f"{folder}/{name}", content)
    return folder


def write_job(project, canary, folder, stages, **more):
    project.write(
        "early.sql",
        f"-- For {canary.word('comment')}.\n"
        f"SELECT id, text[:200] || ' {canary('string of a rule')}' AS early,\n"
        "CASE WHEN length(text) < 40 THEN text END AS filter_reason FROM documents",
    )
    takedown = {"name": "takedown", "drop": f"author = '{canary.word('takedown')}'"}
    source = {"path": folder, **MAPPING, "where": f"note IS DISTINCT FROM '{canary.word('source condition')}'"}
    job = {"corpus": "test", "sources": [source], "stages": [{"sql": "early.sql"}, takedown, *stages], **more}
    project.write("job.yaml", yaml.safe_dump(job))


def told(project, *arguments, status=0):
    outcome = project.cli(*arguments)
    assert outcome.status == status, outcome.err
    return (outcome.out + outcome.err).encode()


def export_everything(project, name, *options):
    """Every format, as text and as tokens. Gives each export's folder."""
    tokenizer = byte_tokenizer(project.folder / "tokenizer")
    for format in FORMATS.names():
        tokens = [
            "--tokenizer",
            tokenizer,
            *(["--where", "category != 'dpo'"] if format == "iceberg" else ["--by", "category"]),
        ]
        for kind, more in [("tokens", tokens), *([("text", [])] if format != "megatron" else [])]:
            folder = f"{name}/{format}-{kind}"
            told(project, "export", folder, "--format", format, "--columns", COLUMNS, *more, *options)
            yield folder


@pytest.mark.slow
@pytest.mark.parametrize(
    "recipe", [pytest.param(name, marks=[pytest.mark.heavy] * (name == "fineweb-full")) for name in REDACTING]
)
def test_nothing_leaves_a_redacted_corpus(project, recipe):
    canary = Canaries(recipe)
    folder = plant(project, canary)
    write_job(project, canary, folder, [])
    told(project, "run", "job.yaml")
    told(project, "export", "first", "--recipient", "acme")
    write_job(project, canary, folder, yaml.safe_load(RECIPES[recipe].read_text())["stages"])
    log = told(project, "run", "job.yaml") + told(project, "run", "job.yaml", "--json")
    assert canary.found(log) <= {"folder name"}  # The curator's own name for the source.

    for export in export_everything(project, "out", "--recipient", "acme"):
        assert canary.found_in(export) == set(), export
    for options in ([], ["--no-text"], ["--at", "v1"], ["--at", "v2/takedown"]):
        told(project, "report", *options)
        assert canary.found(Path("report.html").read_bytes()) == set(), options


@pytest.mark.slow
def test_the_search_finds_what_is_there(project):
    canary = Canaries(0)
    folder = plant(project, canary)
    planted = set(canary.places.values())
    write_job(project, canary, folder, [{"use": "pii"}])
    told(project, "run", "job.yaml")
    for export in export_everything(project, "raw", "--at", "v1/takedown", "--allow-unredacted"):
        found = canary.found_in(export)
        assert {"JSON text", "user turn", "JSON url", "list column"} <= found, export
    missed = planted - canary.found_in("raw")
    assert all(place.startswith(("short", "dropped", "without text", "bad JSON", "folder")) for place in missed), missed
    told(project, "report", "--allow-unredacted")
    assert "dropped text" in canary.found(Path("report.html").read_bytes())


OWN_STAGES = """
import calve

@calve.stage(reads=["text"], writes={"n": "long"}, per="document")
def raises(document):
    return {"n": {}[document["text"]]}

@calve.stage(reads=["text"], writes={"n": "long"})
def refuses(batch):
    raise calve.CalveError(str(batch["text"].to_pylist()))

@calve.stage(reads=["text"], writes={"n": "long"})
def mistyped(batch):
    return {"n": batch["text"]}

@calve.stage(reads=["text"], writes={"n": "long"}, per="document")
def misnamed(document):
    return {document["text"]: 1}
"""
FAILURES = {
    "cast": {"stages": [{"keep": "CAST(text AS INT) > 0"}]},
    "error": {"stages": [{"keep": "error(text || url) IS NULL"}]},
    "whole corpus": {"stages": [{"keep": "CAST(max(url) OVER () AS INT) > 0"}]},
    "survivor": {"stages": [{"use": "exact_dedup", "with": {"prefer": "CAST(text AS INT)"}}]},
    "id": {"stages": [{"sql": "wrong_id.sql"}]},
    **{name: {"stages": [{"python": f"own.py:{name}"}]} for name in ("raises", "refuses", "mistyped", "misnamed")},
    "audit": {"audits": [{"sql": "raw.sql"}]},
    "audit that fails": {"audits": [{"sql": "cast.sql"}]},
    "bounds": {"audits": [{"stage": "early", "max_dropped": 0}]},
    "mapping": {"source": {"fields": {"url": "CAST(CAST(note AS INT) AS VARCHAR)"}}},
    "bad records": {"source": {"max_bad_records": 0}},
    "no header": {"file": lambda canary: ("only/a.csv", f"{canary('header')},{canary.text('header')[:60]}\n1,2\n")},
    "cut file": {
        "file": lambda canary: (f"only/{canary('cut')} .jsonl", f'{{"text": "a"}}\n{{"text": "{canary("cut")}')
    },
}


@pytest.mark.slow
@pytest.mark.parametrize(("failure", "workers"), [*((name, 1) for name in FAILURES), ("cast", 2), ("raises", 2)])
def test_no_failure_tells(project, failure, workers):
    canary, change = Canaries(failure), FAILURES[failure]
    project.write("own.py", OWN_STAGES)
    project.write("wrong_id.sql", "SELECT text AS id, 1 AS n FROM documents")
    project.write("raw.sql", "SELECT text, url FROM documents WHERE NOT is_valid")
    project.write(
        "cast.sql", "SELECT CAST(text AS INT) AS n FROM documents WHERE NOT is_valid AND CAST(url AS INT) > 0"
    )
    folder = plant(project, canary)
    write_job(project, canary, folder, [*change.get("stages", ()), {"use": "pii"}], audits=change.get("audits", []))
    job = yaml.safe_load(Path("job.yaml").read_text())
    job["sources"][0] |= {"name": "docs", **change.get("source", {})}
    if "file" in change:
        project.write(*change["file"](canary))
        job["sources"], job["stages"] = [{"name": "docs", "path": "only"}], [{"use": "pii"}]
    project.write("job.yaml", yaml.safe_dump(job))

    run = "run", "job.yaml", "--workers", workers, "--json", "--debug"
    failed = project.cli(*run)
    assert failed.status in (1, 2)
    status = project.cli("status", "--json")
    assert canary.found((failed.out + failed.err + status.out).encode()) == set(), failed.err
    records = project.warehouse / "test" / "documents" / "work" / "runs"
    assert canary.found_in(records) == set() and (any(records.glob("*")) or failed.status == 2)
    revealed = project.cli(*run, "--allow-unredacted").err
    assert canary.found(revealed.encode()) or failure == "bad records", revealed
