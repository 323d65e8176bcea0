import pytest

from calve.transforms import notation
from calve.transforms.notation import Cell


@pytest.mark.parametrize(
    ("written", "wanted"),
    [
        (notation.superscript("−3 "), "⁻³ "),
        (notation.superscript("n+1"), "^(n+1)"),
        (notation.superscript("st"), "st"),
        (notation.superscript("®"), "®"),
        (notation.superscript("[5]"), "[5]"),
        (notation.superscript("+"), "⁺"),
        (notation.subscript("2"), "₂"),
        (notation.subscript("max"), "_(max)"),
        (notation.subscript(" "), " "),
        (notation.footnote_mark("4"), "[4]"),
        (notation.footnote_mark("[4]"), "[4]"),
        (notation.fraction("1", "2", after="add 1"), " 1/2"),
        (notation.fraction("a+b", "2"), "(a+b)/2"),
        (notation.with_fractions("³/₄ of 1¹⁄₂, or 10⁶/2"), "3/4 of 1 1/2, or 10⁶/2"),
        (notation.without_small_digits("10⁻³ of 1½ H₂O"), "10^(-3) of 1 ½ H_(2)O"),
        (notation.formula("{\\displaystyle k^{5}}"), "$k^{5}$"),
        (notation.formula("a % why\n + 5\\%\n", display=True), "$$a + 5\\%$$"),
        (notation.formula(" "), ""),
        (notation.list_item("Salt", depth=1), "  • Salt"),
        (notation.numeral(28, "a") + notation.numeral(1994, "I") + notation.numeral(0, "i"), "abMCMXCIV0"),
        (notation.code_block("\n  a\n```\n"), "````\n  a\n```\n````"),
        (notation.inline_code("xs[0]") + notation.inline_code(" ls"), "`xs[0]` ls"),
    ],
)
def test_spellings(written, wanted):
    assert written == wanted


def test_every_cell_keeps_its_column():
    rows = [
        [Cell(""), Cell("a\tb"), Cell("c\nd"), Cell("")],
        [Cell("e", columns=2, rows=2), Cell("f")],
        [Cell("g")],
        [Cell("h"), Cell("i")],
    ]
    assert list(notation.table_rows(rows)) == ["\ta b\tc d", "e\t\tf", "\t\tg", "h\ti"]


def test_a_span_cannot_ask_for_any_number_of_cells():
    rows = [[Cell("a", 10**9, 10**9), Cell("b", 10**9, 2)], [Cell("c")]]
    assert list(notation.table_rows(rows)) == ["a" + "\t" * 100 + "b", "\t" * 100 + "c"]
