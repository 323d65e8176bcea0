import textwrap
import unicodedata

import ftfy.bad_codecs  # noqa: F401 (it adds the sloppy encodings)
import pyarrow as pa
import pytest
from helpers import prose
from hypothesis import given
from hypothesis import strategies as st

from calve.transforms.stages.normalize import normalize

CODE = '''\
def total(prices, rate):
    """Adds up the prices of all of the things in the basket and then
    applies the rate of tax to the sum of them all."""
    subtotal = sum(price for price in prices if price is not None)
    if subtotal > 0 and rate is not None and rate > 0 and rate < 1:
\t\treturn subtotal * (1 + rate)  \n
    return subtotal
'''


def normal(text, text_format="text", **options):
    batch = pa.table({"text": [text], "text_format": pa.array([text_format], pa.string())})
    result = normalize(batch, **options)["text"][0].as_py()
    return text if result is None else result


@pytest.mark.parametrize(
    ("text", "expected", "off"),
    [
        ("Cafe\u0301 ﬁ x²", "Café ﬁ x²", {"form": "none"}),
        ("Itâ€™s a cafÃ©.\nDéjà vu.", "It’s a café.\nDéjà vu.", {"mojibake": False}),
        ("the cafÃƒÂ© twice", "the café twice", {"mojibake": False}),
        ("Привет".encode().decode("cp1251"), "Привет", {"mojibake": False}),
        ("a\r\nb\rc\u2028d\fe", "a\nb\nc\nd\ne", {"line_ends": False}),
        ("\ufeffa\0b\x07 co\xadop \x1b[31mred\x1b[0m\x1fnext", "ab coop red next", {"controls": False}),
    ],
)
def test_each_repair_and_its_switch(text, expected, off):
    assert normal(text) == expected
    assert normal(text, **off) == text


@pytest.mark.parametrize("encoding", ["latin-1", "sloppy-windows-1252"])
@pytest.mark.parametrize("times", [1, 2])
@pytest.mark.parametrize(
    "text", ["Há uma placa: “AMANHÃ” e IRMÃ MARIA, à MAÇÃ…", "Für „Fuß“ ist es zu spät.", "Je to VÝŠKA."]
)
def test_a_restored_text_is_not_decoded_once_more(text, encoding, times):
    garbled = text
    for _ in range(times):
        garbled = garbled.encode().decode(encoding)
    assert normal(garbled) == normal(text) == text


def test_compatibility_form():
    assert normal("ﬁ ２ 10⁶ H₂O 1½", form="NFKC") == "fi 2 10^(6) H_(2)O 1 1⁄2"


def test_control_codes_that_were_windows_punctuation():
    assert normal("\x93It\x92s here\x94") == "“It’s here”"


def test_a_removed_character_lets_a_letter_and_its_accent_meet():
    assert normal("e\0\u0301") == "é"


@pytest.mark.parametrize(
    "text", ["", "“IRMÃ” e SÃO", "„Fuß“", "TÚŽBA", "می\u200cخواهم", "👩\u200d🔬", "a\xa0b\tc  d ", "&amp; “quoted”"]
)
def test_sound_text_is_not_rewritten(text):
    assert normalize(pa.table({"text": [text], "text_format": ["text"]}))["text"].to_pylist() == [None]


def test_a_long_run_of_marks_is_composed_as_unicode_says():
    text = "a" + "\u0301\u0316" * 300
    assert normal(text) == unicodedata.normalize("NFC", text)


@pytest.mark.parametrize("text_format", ["code", "text", "markdown", None])
def test_code_keeps_its_layout(text_format):
    assert normal(CODE.replace("\n", "\r\n"), text_format) == CODE


def test_code_is_not_joined_even_in_a_pdf():
    code = CODE.replace(CODE[CODE.index('    """') : CODE.index("    subtotal")], "")
    assert normal(code, "pdf") == code
    fenced = f"```\n{textwrap.fill(prose(1), 60)}\n```"
    assert normal(fenced, "pdf") == fenced


@pytest.mark.parametrize(
    ("join_lines", "joined"), [("pdf", {"pdf"}), ("text", {"pdf", "text", None}), ("never", set())]
)
def test_which_formats_are_joined(join_lines, joined):
    wrapped = textwrap.fill(prose(1), 70)
    for text_format in ("pdf", "text", None, "code", "markdown", "latex", "html", "chat"):
        expected = prose(1) if text_format in joined else wrapped
        assert normal(wrapped, text_format, join_lines=join_lines) == expected


@pytest.mark.parametrize("width", [36, 60, 110])
def test_paragraphs_of_any_width_are_joined(width):
    paragraphs = [prose(n).replace("river", "Thames") for n in range(5)]
    assert normal("\n\n".join(textwrap.fill(p, width) for p in paragraphs), "pdf") == "\n\n".join(paragraphs)


LONG = "The parties to this agreement have both read it, and so"


@pytest.mark.parametrize(
    ("end", "start", "joined"),
    [
        ("under-", "stand it", "understand it"),
        ("under\xad", "stand it", "understand it"),
        ("non-", "exclusive use", "non-exclusive use"),
        ("Anglo-", "French law", "Anglo-French law"),
        ("pre-", "and post-sale", "pre- and post-sale"),
        ("e-", "mail it", "e-mail it"),
        ("re-", "sign and re-sign", "re-sign and re-sign"),
        ("within thirty", "(30) days", "within thirty (30) days"),
        ("本合同自", "签字之日起生效", "本合同自签字之日起生效"),
    ],
)
def test_joints(end, start, joined):
    assert normal(f"{LONG} {end}\n{start}", "pdf") == f"{LONG} {joined}"


@pytest.mark.parametrize(
    "text",
    [
        f"(a) {LONG}; and\n(b) {LONG}.",
        f"• {LONG}\n• {LONG}",
        f"ARTICLE II: THE RIGHTS AND DUTIES OF THE PARTIES\n{LONG}.",
        "Acme Limited\n12 High Street\nLeeds",
        f"{LONG}\t10\n{LONG}\t20",
    ],
)
def test_lists_headings_addresses_and_tables_keep_their_lines(text):
    assert normal(text, "pdf") == text


_PIECES = [
    LONG,
    "Short line",
    "word",
    " ",
    "    ",
    "\n",
    "\n",
    "\r",
    "-",
    ".",
    "(a) ",
    "\0",
    "\xad",
    "e",
    "\u0301",
    "Ã©",
]


@given(st.lists(st.sampled_from(_PIECES), max_size=30).map("".join) | st.text(), st.sampled_from(["pdf", "code"]))
def test_a_second_run_changes_nothing(text, text_format):
    once = normal(text, text_format)
    assert normal(once, text_format) == once


def test_in_a_job(project):
    project.records("data/a.jsonl", [{"id": 1, "text": "cafÃ©\r\nbar"}, {"id": 2, "text": "sound"}])
    project.run("use: normalize")
    assert project.values("SELECT text FROM documents ORDER BY source_id") == ["café\nbar", "sound"]
