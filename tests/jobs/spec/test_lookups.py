"""Lookups and lists as people keep them."""

import gzip

import pytest
from source_files import jsonl, parquet, workbook

import calve
from calve.transforms.readers.lookups import read_list

IDS = ["417", "00417", "2401.1", "2401.10000", "12345678901234567890", "né"]


@pytest.fixture(autouse=True)
def documents(project):
    records = [
        {"id": id, "text": f"Text {n}.", "url": f"u{n}", "n": n, "day": "2021-05-01"} for n, id in enumerate(IDS)
    ]
    project.records("data/a.jsonl", records)


def run(project, stage, content, name="list.csv"):
    project.write(name, content)
    source = "columns: {n: n, day: day::DATE}"
    project.run(stage, source=source, top=f"lookups: {{list: {name}}}")
    return set(project.values("SELECT source_id FROM documents WHERE NOT is_valid"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("list.csv", "Taken down\n\nID\n417 \n\nné\n"),
        ("list.csv", "Taken down;\nid;why\n417;asked, twice\nné\n"),
        ("list.txt", "id\twhy\r\n417\ttext\r\nné\tid\r\n".encode("utf-16")),
        ("list.csv", "id,why\n417,le tribunal a ordonné le retrait\nné,une lettre très privée\n".encode("cp1252")),
        ("list.tsv.gz", gzip.compress("id\n417\nné\n".encode())),
        ("list.xlsx", workbook(Sheet=[["Taken down"], ["id", "why"], [417, "x"], ["né", "y"]])),
        ("list.jsonl", jsonl([{"id": 417}, {"id": "né"}])),
    ],
    ids=range(7),
)
def test_any_way_to_save_a_list(project, name, content):
    assert run(project, "drop: source_id IN (SELECT id FROM list)", content, name) == {"417", "né"}


@pytest.mark.parametrize(
    ("rule", "content", "dropped"),
    [
        *(("source_id IN (SELECT id FROM list)", f"id\n{id}\n", {id}) for id in IDS),
        ("source_id IN (SELECT id FROM list)", "id\n", set()),
        ("n < 2 AND source_id NOT IN (SELECT id FROM list)", "id,why\n417,a\n,checked\n", {"00417"}),
        ("source_id IN (SELECT id FROM list)", "id,why\n417.0,a\n,b\n", {"417"}),
        ("source_id IN (SELECT id::VARCHAR FROM list)", "id\n2401.10000\n", {"2401.10000"}),
        ("EXISTS (SELECT 1 FROM list l WHERE l.id = source_id)", "id\n417\n", {"417"}),
        ("source_id IN (WITH l AS (FROM list) SELECT id FROM l WHERE votes > 9)", "id,votes\n417,10\n1,9\n", {"417"}),
        ("n IN (SELECT id FROM list)", "id\n1\n", {"00417"}),
        ("n = (SELECT max(n) - 10 FROM list)", "n\n9\n10\n", {"417"}),
        ("n < (SELECT sum(w) FROM list)", "w;x\n0,25;a\n0,50;b\n", {"417"}),
        ("n < (SELECT sum(w) FROM list)", "w;x\n0,25;a\n1,125;b\n", {"417", "00417"}),
        ("n = 0 AND day > (SELECT max(since) FROM list)", "since\n25/04/21\n30/01/21\n", {"417"}),
        ("n = 0 AND day > (SELECT strptime(since, '%d/%m/%Y') FROM list)", "since\n01/02/2021\n", {"417"}),
        ("EXISTS (SELECT 1 FROM list WHERE contains(url, part) AND documents.n < 9)", "part\n0\n", {"417"}),
    ],
)
def test_a_column_is_what_the_rule_needs(project, rule, content, dropped):
    assert run(project, f'drop: "{rule}"', content) == dropped


def test_a_guessed_encoding_is_told(project):
    project.write("list.csv", "id,why\n417,une lettre très privée\n".encode("cp1252"))
    (warning,) = project.run("drop: source_id IN (SELECT id FROM list)", top="lookups: {list: list.csv}").warnings
    assert warning.startswith("list.csv is not UTF-8, and was read as Windows-1252.")


def test_whole_numbers_of_a_typed_file_match_ids(project):
    assert run(project, "drop: source_id IN (FROM list)", parquet([{"id": 417}]), "list.parquet") == {"417"}


@pytest.mark.slow
def test_a_join_and_a_function_get_numbers_and_ids(project):
    project.write("weigh.sql", "SELECT d.id, l.* EXCLUDE (source_id) FROM documents d JOIN list l USING (source_id)")
    run(project, "sql: weigh.sql", content := "source_id,weight\n2401.10000,0.50\n")
    assert project.rows("SELECT source_id, weight FROM documents WHERE weight > 0") == [("2401.10000", 0.5)]
    project.write(
        "own.py",
        "import calve\n@calve.stage(reads=[], writes={'seen': 'string'}, per='document', lookups=['list'])\n"
        "def see(document, list):\n    return {'seen': str(list.to_pylist())}\n",
    )
    run(project, "python: own.py:see", content)
    assert project.values("SELECT DISTINCT seen FROM documents") == ["[{'source_id': '2401.10000', 'weight': 0.5}]"]


@pytest.mark.parametrize(
    ("rule", "content", "message"),
    [
        ("url IN (SELECT url FROM list)", "address\nu1\n", "'list' has no column 'url'.*are: address"),
        ("url IN (SELECT lower(url) FROM list WHERE n > 1)", "address,n\nu1,2\n", "no column 'url'"),
        ("EXISTS (SELECT 1 FROM list WHERE url = documents.url)", "address\nu1\n", "no column 'url'"),
        ("url IN (WITH l AS (FROM list) SELECT url FROM l)", "address\nu1\n", "'l' has no column 'url'"),
        ("id IN (SELECT d.id FROM documents d JOIN list ON url = d.url)", "address\nu1\n", "no column 'url'"),
        ("source_id IN (SELECT id FROM list)", "417\n5\n", "no column 'id'.*are: 417"),
        ("source_id IN (SELECT id FROM list)", "id,why\n1,a\n2,b, c\n3,d\n", "list.csv at line 3: it has 3 cells"),
        ("source_id IN (SELECT id FROM list)", "", "list.csv is empty"),
        ("source_id IN (SELECT id FROM list)", "id\n417\n1.23457E+19\n", "spreadsheet has rounded ids"),
        ("day > (SELECT max(since)::DATE FROM list)", "since\n01/02/21\n", "'since' of the lookup.*month first"),
        ("n > (SELECT min(least) FROM list)", "least\n3\n1.200\n", "'least' of the lookup.*thousands mark"),
        ("n > (SELECT max(least) FROM list)", 'least\n"1,234"\n', "'least' of the lookup.*thousands mark"),
    ],
)
def test_refusals(project, rule, content, message):
    with pytest.raises(calve.UsageError, match=message):
        run(project, f'keep: "{rule}"', content)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "a.org \r\rété.fr\r".encode("utf-16")),
        ("a.gz", gzip.compress("a.org\nété.fr".encode())),
        ("a.csv", '"a.org"\n"été.fr"\n'),
        ("a.csv", "Blocked in May\nwhy;Domain\nspam;a.org\nspam;été.fr\n"),
        ("a.xlsx", workbook(Sheet=[["Domains"], ["a.org"], ["été.fr"]])),
        ("a.json", '["a.org", "été.fr"]'),
    ],
    ids=range(6),
)
def test_lists_of_entries(project, name, content):
    assert read_list(project.write(name, content)).to_pylist() == ["a.org", "été.fr"]
