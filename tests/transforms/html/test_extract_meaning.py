"""The text of a page means what the page showed."""

import json
import tracemalloc

import pytest
from helpers import prose

from calve.transforms.html.extractors import document_text, whole_page, with_resiliparse

STORY = [prose(n, 3) for n in range(6)]
MENU = "<nav>" + "".join(f'<a href="/{n}">Section {n}</a> ' for n in range(8)) + "</nav>"
TANGLE = "<div>" * 1100 + "</div>" * 1100
HALF = "<mfrac><mrow><mi>a</mi><mo>+</mo><mi>b</mi></mrow><mn>2</mn></mfrac>"
CUBE = (
    "<math><semantics><msup><mi>r</mi><mn>3</mn></msup>"
    '<annotation encoding="application/x-tex">r^3 &lt; 1</annotation></semantics></math>'
)


def paragraphs(texts):
    return "".join(f"<p>{text}</p>" for text in texts)


def main(body):
    return with_resiliparse(f"<html><body>{body}</body></html>".encode())


SAID = {
    "10<sup>&minus;<b>3</b></sup> of H<sub>2</sub>O, x<sup>n+1</sup>, 21<sup>st</sup>": "10⁻³ of H₂O, x^(n+1), 21st",
    "2<sup>2<sup>n</sup></sup> ways": "2^(2^(n)) ways",
    '10<span style="font-size: 8pt; vertical-align: super">6</span> cells': "10⁶ cells",
    "1<sup>1</sup>&frasl;<sub>2</sub> or <sup>3</sup>/<sub>4</sub>": "1 1/2 or 3/4",
    '2<span class="frac"><span>1</span><span>4</span></span> l (<i class="fraction"><sup>1</sup><sub>8</sub></i>)': (
        "2 1/4 l (1/8)"
    ),
    '<span class="frac">1<span class="sr-only">+</span><span>1</span>⁄<span>2</span></span> cups': "1 1/2 cups",
    'In 1987<sup><a href="#a">4</a></sup>, 1988<a href="#b"><sup>5</sup></a> and 1989<a href="#c">6</a> it rained': (
        "In 1987[4], 1988[5] and 1989[6] it rained"
    ),
    '<a href="#back">1</a>2 shops were audited': "[1] 2 shops were audited",
    '<a href="#back">iv</a><i>Audited</i> twice': "[iv] Audited twice",
    '<a href="#back"><sup>3</sup></a>Audited': "[3] Audited",
    '<a href="#one">1</a> Scope': "1 Scope",
    "☒ Yes ☐ No": "[x] Yes [ ] No",
    'In 1990<span class="footnote">7</span> see page <a href="#p">8</a> of it': "In 1990[7] see page 8 of it",
    "It is <del>40</del><ins>25</ins> and <s>open</s> closed": "It is 25 and closed",
    '<span style="text-decoration: red line-through">40</span>25 each': "25 each",
    '<span hidden>9</span>25 <b style="visibility:hidden">a</b> <i class="d-none">b</i>each': "25 each",
    'Up <b class="hidden md:inline">by</b> <i class="d-none d-md-inline">two</i>': "Up by two",
    '<div style="display: none !important">Gone.</div>Here': "Here",
    'An <span class="tooltip">eel<span role="tooltip">a fish</span></span> swims': "An eel swims",
    f"So <math>{HALF}</math> is": r"So $\frac{a + b}{2}$ is",
    '<math display="block"><mroot><mi>x</mi><mn>3</mn></mroot></math>': r"$$\sqrt[3]{x}$$",
    "<math><msubsup><mo>∑</mo><mi>i</mi><mi>n</mi></msubsup><mi>sin</mi><mover><mi>x</mi><mo>¯</mo></mover></math>": (
        r"$∑_{i}^{n} \sin \overline{x}$"
    ),
    "<math><mtable><mtr><mtd><mn>1</mn></mtd><mtd></mtd><mtd><mn>2</mn></mtd></mtr><mtr><mtd><mn>3</mn></mtd></mtr>"
    "</mtable></math>": r"$\begin{matrix} 1 & & 2 \\ 3 \end{matrix}$",
    '<math><mfrac linethickness="0"><mi>n</mi><mi>k</mi></mfrac><mo>%</mo></math>': r"${n \atop k} \%$",
    "<math><mmultiscripts><mi>C</mi><mprescripts/><mn>6</mn><mn>14</mn></mmultiscripts></math>": "${}_{6}^{14}C$",
    f'So <span class="katex"><span class="katex-mathml">{CUBE}</span><span class="katex-html">r3</span></span> is': (
        "So $r^3 < 1$ is"
    ),
    f'So <span style="display: none">{CUBE}</span><img alt="{{\\displaystyle r^{{3}}}}"> is': "So $r^{3}$ is",
    f'So <span style="display: none">{CUBE}</span><img alt="r cubed"> is': "So $r^3 < 1$ is",
    f'So <span class="MathJax_Preview">ab2</span><span id="MathJax-Element-1-Frame">ab2<math>{HALF}</math></span>'
    '<script type="math/tex" id="MathJax-Element-1">a<b</script> is': "So $a<b$ is",
    '<script type="math/tex; mode=display">% <![CDATA[\na &= b %]]></script>': "$$a &= b$$",
    f"So <mjx-container><mjx-math>ab2</mjx-math><mjx-assistive-mml><math>{HALF}</math></mjx-assistive-mml>"
    "</mjx-container> is": r"So $\frac{a + b}{2}$ is",
    'So <img class="latex" alt="x+1"> and <img src="//h/png.latex?\\pi%20r"> are': r"So $x+1$ and $\pi r$ are",
    'A <img src="math/car.png" alt="A red car for $5"> goes': "A goes",
    "<ol reversed><li>C<li hidden>X<li><p>B</p><p>b</p><ul><li>A</ul></ol>": "2. C\n1. B\nb\n  • A",
    '<ul><li><input type="checkbox" checked> Wash<li><input type="checkbox">Dry</ul>': "• [x] Wash\n• [ ] Dry",
    'As shown [<a href="#r">1</a>,<a href="#s">2</a>]. <sub>Photo by the author</sub>': (
        "As shown [1,2]. Photo by the author"
    ),
    '<pre><span class="line">a()</span><span class="line">b\n</span><span class="line">c</span></pre>': (
        "```\na()\nb\nc\n```"
    ),
    '5 <font face="Symbol">m</font>g, <span style="font-family: Symbol">³</span> 65': "5 μg, ≥ 65",
    '10<span class="sup">6</span> CO<span class="sub">2</span> <span class="sub">new</span>': "10⁶ CO₂ new",
    '<img alt="E = mc^2"> holds': "$E = mc^2$ holds",
    "<code>if a:<br>&nbsp;&nbsp;b</code>": "if a:\n  b",
    "<table><tr><th>A<th>B<tr><td><td><pre>f(1)</pre></table>": "A\tB\n\tf(1)",
    "Call <code>f</code> on <code>xs[0]</code>": "Call f on `xs[0]`",
    '<pre><span class="linenos"> 9</span>if a:\n<span style="user-select: none">10</span>    b(1)</pre>': (
        "```\nif a:\n    b(1)\n```"
    ),
    "<table><tr><td><pre>1\n2</pre><td><pre><code>if a:\n  b</code></pre></table>": "```\nif a:\n  b\n```",
    '<table><tr><td class="line-number">1<td class="code">if a:<tr><td class="line-number">2<td class="code">  b'
    "</table>": "```\nif a:\n  b\n```",
    '<div style="white-space: pre"><div>while f():</div><div>    g()</div></div>': "```\nwhile f():\n    g()\n```",
    '<pre class="line-numbers"><code>42</code></pre>': "```\n42\n```",
    "<pre>Sec. 2(a). The fee\n    is due in May.</pre>": "Sec. 2(a). The fee\n    is due in May.",
    '<table><tr><th><th colspan="2">B<th>D<tr><td rowspan="2">a<td>b<td><td>d<tr><td><p>e<p>f<td>g<br>h</table>': (
        "\tB\t\tD\na\tb\t\td\n\te f\tg h"
    ),
    '<table><tr><th class="line-number">1<td><img alt="No"><td><img alt="Flag"> Peru<td hidden>x<td><s>4</s><td>'
    '<svg></svg><span class="sr-only">Yes</span></table>': "1\tNo\tPeru\t\tYes",
    "<table><tr><th>A<th>B<tr><td><table><tr><td>1<td>2</table><td>3</table>": "A\tB\n1 2\t3",
}


@pytest.mark.parametrize("tangle", ["", TANGLE], ids=["parsed", "simplified"])
@pytest.mark.parametrize(("markup", "said"), SAID.items())
def test_every_extractor_writes_the_notation(markup, said, tangle):
    body = f"<article>{paragraphs(STORY[:2])}<div>{markup}</div>{paragraphs(STORY[2:])}</article>{tangle}"
    wanted = "\n".join([*STORY[:2], said, *STORY[2:]])
    assert main(MENU + body) == document_text(body) == wanted
    assert "~~" in (whole := whole_page(body.encode())) or whole == wanted


def test_a_table_that_lays_out_a_page_keeps_its_paragraphs():
    assert main(f"<table><tr><td>{MENU}<td>{paragraphs(STORY)}</table>") == "\n".join(STORY)


def test_a_chapter_in_xhtml():
    chapter = '<?xml version="1.0"?><html><body><p>One<a id="p2"/> 10<sup>2</sup></p><nav><a href="b">Two</a></nav>'
    assert document_text(chapter) == "One 10²\nTwo"


@pytest.mark.parametrize(
    ("markup", "said"),
    [
        (
            '<p><a href="/a">Ada Quillfeather</a> met <a href="/b">Bram Oakenshaw</a>.</p>',
            "Ada Quillfeather met Bram Oakenshaw.",
        ),
        ('<aside class="note"><p>Mind the step</p></aside>', "Mind the step"),
        ("<aside><p>The step is high.</p></aside>", "The step is high."),
        ('<p class="share-price">It fell by half.</p>', "It fell by half."),
        ('<div id="cookies"><h2>Cookies</h2><p>Flour</p></div>', "Cookies\nFlour"),
        ('<table><tr class="social"><td class="author">Ada<td class="share">6%</table>', "Ada\t6%"),
        ('<button>Is it far?</button><div class="accordion-body" hidden>No</div>', "Is it far?\nNo"),
        ('<aside><h3>More</h3><a href="/a">Another story that you may like</a></aside>', None),
        ('<div class="share">Tell your friends. <button>Send</button></div>', None),
        ('<div class="newsletter">Get our stories by mail.</div>', None),
    ],
)
def test_what_only_looks_like_furniture(markup, said):
    text = main(f"<div>{paragraphs(STORY[:3])}{markup}{paragraphs(STORY[3:])}</div>")
    assert text == "\n".join(filter(None, [*STORY[:3], said, *STORY[3:]]))


def test_a_menu_with_no_links_is_prose():
    assert main(f'<div>{paragraphs(STORY[:4])}<div class="menu">{paragraphs(STORY[4:])}</div></div>') == "\n".join(
        STORY
    )


def test_teasers_after_an_article_are_left_out():
    cards = "".join(f'<div><h3><a href="/{n}">{prose(n, 1)}</a></h3><p>{prose(-n, 2)}</p></div>' for n in range(10, 15))
    assert main(f"<div>{paragraphs(STORY)}</div><div>{cards}</div>") == "\n".join(STORY)


def test_a_page_that_says_it_is_an_article_is_no_index():
    cards = "".join(f'<a href="/{n}"><div>{prose(n, 1)}</div><div>{prose(-n, 1)}</div></a>' for n in range(10, 30))
    body = f"<div>{paragraphs(STORY[:2])}</div><div>{cards}</div>"
    assert prose(10, 1) in main(body)
    assert main(f'<meta property="article:published_time">{body}') == "\n".join(STORY[:2])


def test_an_article_ends_at_the_first_furniture_after_its_paragraphs():
    first, second = (f'<div class="text">{paragraphs(part)}</div>' for part in (STORY[:5], STORY[5:]))
    share, plea = '<div class="share"><a href="/">Send</a></div>', f'<div class="a"><p>{prose("plea", 2)}</p></div>'
    assert main(f"<article>{first}{share}{second}<p>© 2020 The Press</p>{share}{plea}</article>") == "\n".join(STORY)


@pytest.mark.parametrize("name", ["message", "postbody", "answer", "reply-text", "comment"])
def test_a_thread_keeps_its_short_replies(name):
    posts = [paragraphs(STORY), "Try the fuse", "It works"]
    thread = "".join(
        f'<div><div>ada<br>Posts: 12</div><div class="{name} n{n}">{post}</div></div>' for n, post in enumerate(posts)
    )
    assert main(f"{MENU}<div>{thread}</div>") == "\n".join([*STORY, "Try the fuse", "It works"])


def test_an_answer_keeps_its_question():
    answers = f'<div class="answers"><div class="answer">{paragraphs(STORY)}</div></div>'
    tags = '<a href="/t">rainwater</a> ' * 20
    page = f'{MENU}<h1>Green</h1><div class="question"><p>Why is it green?</p><div>{tags}</div></div>{answers}'
    assert main(page).endswith("\n".join(["Why is it green?", *STORY]))


def json_ld(value):
    return f'<script type="application/ld+json">{json.dumps(value)}</script>'


@pytest.mark.parametrize("body", ["\n".join(STORY), paragraphs(STORY), paragraphs(STORY).replace("<", "&lt;")])
def test_an_article_that_is_only_in_json_ld(body):
    data = json_ld({"@graph": [{"@type": "NewsArticle", "headline": "A &amp; B < C", "articleBody": body}]})
    assert main(f"{data}{MENU}<p>Loading</p>") == "\n".join(["A & B < C", *STORY])
    assert whole_page(f"{data}<p>Loading</p>".encode()) == "\n".join(["Loading", "A & B < C", *STORY])
    assert main(data + paragraphs(STORY[1:])) == "\n".join(STORY[1:])


@pytest.mark.parametrize(
    "data", ['{"text": ', '{"text": ["a"]}', '{"text": ' + "[" * 5000 + "}", '{"text": "\\ud800"}']
)
def test_bad_json_ld_is_passed_over(data):
    assert main(f'<script type="application/ld+json">{data}</script><p>Closed</p>') == "Closed"


@pytest.mark.heavy
def test_a_large_page_takes_memory_in_proportion():
    html = "".join(f"<p>{n} 😀 {STORY[0]} &amp; <b>more</b></p>" for n in range(50_000)).encode()
    with_resiliparse(b"<p>a")
    tracemalloc.start()
    text = with_resiliparse(html)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert text.count("\n") == 49_999
    assert peak < 12 * len(html)
