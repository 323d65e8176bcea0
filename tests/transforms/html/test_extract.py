import sys

import pyarrow as pa
import pytest
from helpers import prose
from hypothesis import given
from hypothesis import strategies as st

from calve.catalog.errors import UsageError
from calve.transforms.kernels.html_tangles import slimmed
from calve.transforms.stages.extract import extract

STORY = [prose(n, 3) for n in range(4)]
ARTICLE = "".join(f"<p>{paragraph}</p>" for paragraph in STORY)
MENU = "<ul>" + "".join(f'<li><a href="/{n}">Section {n}</a></li>' for n in range(8)) + "</ul>"
PAGE = f"<!DOCTYPE html><html><head><title>Site</title></head><body>{MENU}<div>{ARTICLE}</div></body></html>"


def changes(text, text_format="html", **options):
    batch = pa.table({"id": ["a"], "text": [text], "text_format": pa.array([text_format], pa.string())})
    result = extract(batch, **options)
    return result and pa.table(result).drop_columns(["id", "opt_out_tags"]).to_pylist()[0]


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


def text_of(body):
    return changes(f"<html><body>{body}</body></html>")["text"]


NOISE = prose("noise", 2)


@pytest.mark.parametrize(
    "boilerplate",
    [
        MENU,
        *(f"<{tag}>{NOISE}</{tag}>" for tag in ("nav", "aside", "footer", "script", "style", "noscript", "template")),
        *(f'<div class="x {name}">{NOISE}</div>' for name in ("cookie-bar", "shareButtons", "post__related", "ad")),
        *(f"<div {said}>{NOISE}</div>" for said in ("hidden", 'style="display: none"', "role=dialog", "id=comments")),
        f"<!-- {NOISE} -->",
        f"<p>{STORY[0]}</p>",
    ],
)
def test_boilerplate_inside_the_article_is_left_out(boilerplate):
    assert text_of(f"<div>{ARTICLE}{boilerplate}</div>") == "\n".join(STORY)


@pytest.mark.parametrize(
    "markup",
    [
        '<div class="has-sidebar">{}</div>',
        '<div id="node-b5343ad4">{}</div>',
        '<div class="shadow">{}</div>',
        '<h2 id="related-work">{}</h2>',
        '<section id="social-history"><p>{}</p></section>',
        '<div itemprop="comment">{}</div>',
        '<pre><span class="comment">{}</span></pre>',
        '<p><a name="anchor">{}</a></p>',
    ],
)
def test_content_that_resembles_boilerplate_is_kept(markup):
    assert text_of(f"<div>{ARTICLE}{markup.format(NOISE)}</div>") == "\n".join([*STORY, NOISE])


@pytest.mark.parametrize("wrapper", ["<form>", "<nav>", "<noscript>", '<div class="sidebar">', '<div id="comments">'])
def test_an_element_that_holds_the_whole_article_is_a_wrapper(wrapper):
    assert text_of(wrapper + ARTICLE) == "\n".join(STORY)


def test_a_name_on_every_paragraph_is_not_believed():
    body = "".join(f'<p class="promo">{prose(n, 3)}</p>' for n in range(9))
    assert text_of(f"{body}<footer>{NOISE}</footer>") == "\n".join(prose(n, 3) for n in range(9))


def test_an_index_gives_its_headlines():
    headlines = [prose(n, 1) for n in range(9)]
    items = "".join(f'<li><a href="/">{headline}</a>' for headline in headlines)
    assert text_of(f"{MENU}<ul>{items}</ul>") == "\n".join(f"• {headline}" for headline in headlines)


@pytest.mark.parametrize(
    "body", ["", " &nbsp;\u200b ", MENU, f"{MENU}<footer>{NOISE}</footer>", "<noscript>Turn JavaScript on.</noscript>"]
)
def test_a_page_without_content_is_dropped(body):
    assert changes(f"<body>{body}") == {"text": None, "text_format": "html", "filter_reason": "no_main_content"}


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<p>a &lt; b &amp;amp; caf&eacute;&nbsp;&#x1F600;</p>", "a < b &amp; café 😀"),
        ("<p>One\n   <b>bo</b>ld <a href=/>word</a> in all<br>Two</p>", "One bold word in all\nTwo"),
        ("<pre>def f():\n    <i>return</i> 1\n\nf()</pre>", "```\ndef f():\n    return 1\n\nf()\n```"),
        ("<table><tr><th>Year<th>Crop<tr><td>1990<td>Rye</table>", "Year\tCrop\n1990\tRye"),
        ("<p><ruby>漢<rt>かん</rt></ruby>字<span hidden>x</span></p>", "漢字"),
    ],
)
def test_layout(markup, expected):
    assert text_of(f"<p>{STORY[0]}</p>{markup}<p>{STORY[1]}</p>") == f"{STORY[0]}\n{expected}\n{STORY[1]}"


def test_a_short_page_is_kept():
    assert changes('<body class="sidebar-left">Closed today.')["text"] == "Closed today."


def test_empty_elements_of_xhtml_do_not_swallow_the_page():
    page = f'<?xml version="1.0"?><html><head><title/><script src="a.js"/></head><body>{ARTICLE}</body></html>'
    assert changes(page)["text"] == "\n".join(STORY)


def test_too_many_tags():
    assert changes(PAGE, max_tags=PAGE.count("<"))["filter_reason"] is None
    assert changes(PAGE, max_tags=PAGE.count("<") - 1)["filter_reason"] == "page_too_large"


@pytest.mark.parametrize(
    ("start", "unit"),
    [
        ("", "<div>"),
        ("", "<table><td>"),
        ("", "<li><dd>"),
        ("", "<div><object></div></object>"),
        ("", "<p><b id={}>"),
        ("", "<i a{}></i>"),
        ("<textarea><!--</textarea>", "<div>"),
        ("<!-- --!>", "<div>"),
        ("<svg><style>", "<g>"),
        ("<select>", "<option>{}"),
    ],
)
def test_markup_that_is_costly_to_parse_is_simplified(start, unit):
    page = ARTICLE + start + "".join(unit.format(n) for n in range(4000))
    assert slimmed(page.encode()) is None
    assert changes(page)["text"] == "\n".join(STORY)


def test_text_at_any_depth_is_kept():
    assert changes("<div>" * 100_000 + ARTICLE)["text"] == "\n".join(STORY)


def test_a_long_table_with_no_end_tags_keeps_its_rows():
    text = changes("<table>" + "".join(f"<tr><td>{n}<td>x" for n in range(20_000)))["text"]
    assert text == "\n".join(f"{n}\tx" for n in range(20_000))


_TAGS = "a b p div li pre table td svg title script xmp plaintext noscript template select br frameset body math"
_PIECES = [f"<{slash}{tag}>" for tag in _TAGS.split() for slash in ("", "/")]
_PIECES += ["<", ">", "<!--", "-->", "<?", "<a id='", '<p id="ad1" style=display:', "&", "&lt", "é", "\0", "\n", " a"]


@given(st.lists(st.sampled_from(_PIECES), max_size=30).map("".join))
def test_any_markup_leaves_the_article_before_it(soup):
    assert "\n".join(STORY) in changes(f"<article>{ARTICLE}</article>{soup}")["text"]


def test_a_missing_extra_is_found_when_planning(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "trafilatura", None)
    project.records("data/a.jsonl", [PAGE])
    with pytest.raises(UsageError, match=r"job.yaml:4.*pip install.*\[trafilatura\]"):
        project.run("{use: extract, with: {extractor: trafilatura}}")


@pytest.mark.heavy
def test_trafilatura():
    assert changes(PAGE, extractor="trafilatura")["text"] == "\n".join(STORY)
    assert changes("<html><body></body></html>", extractor="trafilatura")["filter_reason"] == "no_main_content"


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ('<nav><a href="/">Home</a></nav><p><a href="/a">A</a></p>', "A"),
        ('<footer><a href="/c">12 U.S. 3</a><p>Costs follow.</p></footer>', "12 U.S. 3\nCosts follow."),
        ("<p>a fee of $<del>40</del>25 under note<sup>4</sup></p>", "a fee of $~~40~~25 under note⁴"),
        (
            '<ol start="3"><li>A<ol type="a"><li>B<li value=27>C</ol><li>D<ul><li>E</ul></ol>',
            "3. A\n  a. B\n  aa. C\n4. D\n  • E",
        ),
        ('<p>$<span style="text-decoration: line-through"><span>4</span>0</span><span>25</span>', "$~~40~~25"),
        ('<form><input type="checkbox">granted <input checked type=radio>denied</form>', "[ ] granted [x] denied"),
        ('<ol style="list-style-type: upper-roman" start=4><li>A</ol>', "IV. A"),
        ('<ol><li><b>(a)</b> A</ol><ol style="list-style: none"><li>B</ol>', "(a) A\nB"),
        (
            "<table><tr><td><td>Yes</td><td>No</td><tr><td>Bail</td><td>&nbsp;</td><td>X</td></table>",
            "\tYes\tNo\nBail\t\tX",
        ),
    ],
)
def test_all_of_a_page_is_what_a_reader_sees_but_its_menus(body, text):
    assert changes(f"<html><body>{body}</body></html>", content="all")["text"] == text


SHORT = [prose(n, 2)[:200] + "." for n in range(3)]
CONTENT = f'<div id="inhalt">{"".join(f"<p>{paragraph}</p>" for paragraph in SHORT)}</div>'
CONSENT = "This site stores cookies on your device to count its visitors, and by staying you agree to that."


@pytest.mark.parametrize(
    "notice",
    [
        f'<div class="notice">{CONSENT} <a href="#">OK</a></div>',
        f'<div id="x"><div><h3>Your choice</h3><p>{CONSENT}</p></div><div><button>Fine</button></div></div>',
        '<p>Ce site dépose des cookies pour compter ses visiteurs chaque jour. <a href="javascript:;">Oui</a></p>',
        '<div class="oshirase">当サイトは集計のためにクッキーを保存します。<input type="button" value="OK"></div>',
    ],
)
def test_a_cookie_notice_is_left_out_whatever_its_name(notice):
    for page in (notice + CONTENT, f'{CONTENT}<div id="fuss">© 2031 Hafenamt</div>{notice}'):
        assert changes(page)["text"] == "\n".join(SHORT)


@pytest.mark.parametrize(
    "page",
    [
        f"<h1>Oat cookies</h1><div>{CONSENT} <button>Print</button></div>{CONTENT}",
        f"<div>{CONSENT} <button>Settings</button></div>{CONTENT.replace('<p>', '<p>Cookies last a year. ', 1)}",
        f'{CONTENT}<div>{CONSENT} <a href="/more">Source</a></div>',
        f"<article>{CONTENT}<div>{CONSENT} <button>Like</button></div></article>",
        CONTENT.replace("</div>", f"<p>{CONSENT} <button>Like</button></p></div>"),
        f'{CONTENT}<div class="a">{CONSENT} <button>Like</button></div><div class="a">{prose(9, 1)}</div>',
        f"<div>{CONSENT} <button>Buy</button></div>",
    ],
)
def test_content_that_speaks_of_cookies_is_kept(page):
    assert CONSENT in changes(page)["text"]


@pytest.mark.parametrize("paragraphs", [STORY[:1], [SHORT[0][:90], SHORT[1][:90]]])
def test_the_one_cell_of_content_in_a_layout_table_is_no_row(paragraphs):
    cell = "".join(f"<p>{paragraph}</p>" for paragraph in paragraphs)
    text = changes(f"<table><tr><td>{MENU}</td><td>{cell}</td></tr></table>")["text"]
    assert text == "\n".join(map(str.strip, paragraphs))
