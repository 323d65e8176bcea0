import pyarrow as pa
import pytest
from helpers import prose

from calve.transforms.stages.extract import extract

STORY = [prose(n, 3) for n in range(4)]
ARTICLE = "".join(f"<p>{paragraph}</p>" for paragraph in STORY)
MENU = "<ul>" + "".join(f'<li><a href="/{n}">Section {n}</a></li>' for n in range(8)) + "</ul>"
PAGE = f"<!DOCTYPE html><html><head><title>Site</title></head><body>{MENU}<div>{ARTICLE}</div></body></html>"


def changes(text, text_format="html", **options):
    batch = pa.table({"id": ["a"], "text": [text], "text_format": pa.array([text_format], pa.string())})
    result = extract(batch, **options)
    return result and pa.table(result).drop_columns("id").to_pylist()[0]


@pytest.mark.parametrize("text_format", ["html", "text", None])
@pytest.mark.parametrize("start", ["", "\ufeff\r\n ", '<?xml version="1.0"?>\n<!-- saved -- today -->'])
def test_a_whole_page_is_extracted(start, text_format):
    expected = {"text": "\n".join(STORY), "text_format": "text", "filter_reason": None}
    assert changes(start + PAGE, text_format) == expected


@pytest.mark.parametrize("text_format", ["code", "markdown", "latex", "chat", "pdf"])
def test_other_formats_are_never_extracted(text_format):
    assert changes(PAGE, text_format) is None


@pytest.mark.parametrize(
    "text",
    ["", ARTICLE, f"Try this:\n{PAGE}", "<html> and <body> are tags.", "<!DOCTYPE html> comes first.", "<header><p>Hi"],
)
def test_text_that_is_not_plainly_a_page_is_left(text):
    assert changes(text, "text") is None


def test_in_a_job(project):
    empty = f"<html><body>{MENU}<script>start()</script></body></html>"
    project.records("data/a.jsonl", [{"id": n, "text": text} for n, text in enumerate([PAGE, "a < b", empty])])
    project.run("use: extract")
    assert project.rows("SELECT text, filter_reason FROM documents ORDER BY source_id") == [
        ("\n".join(STORY), None),
        ("a < b", None),
        (empty, "no_main_content"),
    ]
