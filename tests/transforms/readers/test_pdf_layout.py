"""What a PDF says by where and how it draws its text."""

import textwrap

import pytest
from helpers import prose
from office_files import IMAGE, body, drawn_pdf, pdf_bytes, placed

from calve.transforms.readers.pdf import pdf_text
from calve.transforms.readers.problems import Limits

LINES = textwrap.wrap(prose(1, 12), 70)
# In Helvetica of 10 points, the name runs from 100 to 143.
SENTENCE = placed("Ask", 80, 100, 10) + placed("Brennholt", 100, 100, 10) + placed("now.", 146, 100, 10)
OVER_NAME = b"99 688 45 14 re f "


def text_of(*contents, **options):
    return pdf_text(drawn_pdf(contents, **options), Limits()).text


def line(*runs):
    """Each run is text, or text with its size and rise."""
    parts = ((run, 10, 0) if isinstance(run, str) else run for run in runs)
    shown = (
        b"/F %g Tf %g Ts <%s> Tj " % (size, rise, text.encode("cp1252").hex().encode()) for text, size, rise in parts
    )
    return b"BT 72 700 Td %s 0 Ts ET " % b"".join(shown)


def rule(x0, y0, x1, y1):
    return b"0.5 w %g %g m %g %g l S " % (x0, 792 - y0, x1, 792 - y1)


def annotated(content, *annotations):
    references = b" ".join(b"%d 0 R" % (7 + n) for n in range(len(annotations)))
    fields = b" ".join(b"%d 0 R" % (7 + n) for n, each in enumerate(annotations) if b"/Widget" in each)
    page, catalog = b"/MediaBox [0 0 612 792] /Annots [%s]" % references, b"/AcroForm << /Fields [%s] >>" % fields
    return text_of(content, page=page, catalog=catalog, more=[b"<< /Type /Annot %s >>" % each for each in annotations])


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        (["10", ("-6", 7, 4), " of H", ("2", 7, -2), "O"], "10⁻⁶ of H₂O"),
        (["2", ("n+1", 7, 4), " on the 21", ("st", 7, 4)], "2^(n+1) on the 21st"),
        ([("14", 7, 4), "C and 10", ("3", 10, 4)], "¹⁴C and 10³"),
        (["Add 1", ("1", 6, 4), "/", ("2", 6, -1), " cups"], "Add 1 1/2 cups"),
        (["S", ("MALL", 8, 0), " capitals"], "SMALL capitals"),
    ],
)
def test_raised_and_lowered_text(runs, expected):
    assert text_of(line(*runs)) == expected


def test_a_stacked_fraction_but_not_a_sum():
    stacked = placed("3", 102, 96, 7) + rule(101, 97.5, 107, 97.5) + placed("4", 102, 104, 7)
    assert text_of(placed("Add 2", 74, 100, 10) + stacked + placed("cups", 110, 100, 10)) == "Add 2 3/4 cups"
    total = placed("Tax", 70, 100, 10) + placed("12", 90, 100, 10) + rule(90, 102, 101, 102) + placed("45", 90, 112, 10)
    assert text_of(total).split() == ["Tax", "12", "45"]


@pytest.mark.parametrize("note", ["2 By the board.", "2By the board."])
def test_a_raised_number_is_a_mark_only_if_it_has_a_note(note):
    notes = placed(note, 72, 720, 8)
    text = text_of(line("It had 9 m", ("2", 7, 4), " in 1987", ("2", 7, 4), ".") + body(LINES, y=120, size=10) + notes)
    assert text.startswith("It had 9 m² in 1987[2].") and text.endswith("\n[2] By the board.")


def test_accents_and_symbols():
    assert text_of(b"BT /F 10 Tf 72 700 Td [(Z) -110 (\xa8) 443 (urich, caf) -110 (\xb4) 443 (e `a`)] TJ ET") == (
        "Zürich, café `a`"
    )
    assert text_of(b"BT /F 10 Tf 72 700 Td (50 ) Tj /Symbol 10 Tf (m) Tj /F 10 Tf (g) Tj ET") == "50 μg"


@pytest.mark.parametrize(
    "content",
    [
        SENTENCE + OVER_NAME,
        OVER_NAME + SENTENCE,
        SENTENCE + b"1 g " + OVER_NAME,
        SENTENCE + b"14 w 99 695 m 144 695 l S",
        SENTENCE + b"q 45 0 0 14 99 688 cm BI /W 1 /H 1 /BPC 8 /CS /G ID \x00 EI Q",
        SENTENCE + rule(100, 97, 143, 97),
        IMAGE + b"3 Tr " + SENTENCE + OVER_NAME,
        SENTENCE + IMAGE + OVER_NAME,
        *(
            placed("Ask", 80, 100, 10)
            + b"q %s %s Q " % (how, placed("Brennholt", 100, 100, 10))
            + placed("now.", 146, 100, 10)
            for how in (b"1 g", b"3 Tr", b"/Clear gs", b"0 0 9 9 re W n", b"1 0 0 1 900 0 cm")
        ),
    ],
)
def test_what_cannot_be_read_on_the_page_is_left_out(content):
    assert text_of(content).split() == ["Ask", "now."]


@pytest.mark.parametrize(
    "content",
    [
        b"1 1 0 rg " + OVER_NAME + b"0 g " + SENTENCE,
        SENTENCE + b"/Marker gs 1 1 0 rg " + OVER_NAME,
        b"0 0 612 792 re f 1 g " + SENTENCE,
        SENTENCE + b"0 0 9 9 re W n 0 0 612 792 re f",
        SENTENCE + b"70 680 120 30 re 72 682 116 26 re f*",
        SENTENCE + rule(100, 101.5, 143, 101.5) + rule(20, 97, 500, 97),
        IMAGE + b"3 Tr " + SENTENCE,
        SENTENCE + IMAGE,
    ],
)
def test_what_can_be_read_stays(content):
    assert text_of(content) == "Ask Brennholt now."


def test_a_label_on_a_black_box_is_read_in_place_of_the_name():
    text = text_of(SENTENCE + OVER_NAME + b"1 g " + placed("(b)(6)", 108, 100, 10))
    assert sorted(text.split()) == ["(b)(6)", "Ask", "now."]


def test_a_box_on_a_turned_and_cropped_page():
    page = b"/MediaBox [0 0 792 612] /CropBox [30 40 700 600] /Rotate 90"
    assert text_of(b"0 1 -1 0 792 0 cm " + SENTENCE + OVER_NAME, page=page) == "Ask now."


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        (b"/Square /IC [0 0 0] /C [0 0 0]", "Ask now."),
        (b"/Square /C [1 0 0]", "Ask Brennholt now."),
        (b"/Highlight /C [0 0 0]", "Ask now."),
        (b"/Highlight /C [1 1 0]", "Ask Brennholt now."),
        (b"/StrikeOut", "Ask now."),
    ],
)
def test_annotations_over_text(annotation, expected):
    place = b"/Rect [98 688 145 702] /QuadPoints [99 702 144 702 99 688 144 688]"
    assert annotated(SENTENCE, b"/Subtype %s %s" % (annotation, place)) == expected


def test_a_filled_form():
    def field(name, x, y, width, settings):
        return b"/Subtype /Widget /T (%s) /Rect [%d %d %d %d] %s" % (name, x, 789 - y, x + width, 801 - y, settings)

    labels = placed("Name:", 72, 100) + placed("Yes", 86, 160) + placed("No", 136, 160) + placed("Port", 72, 220)
    assert annotated(
        labels,
        field(b"yes", 72, 160, 10, b"/FT /Btn /V /Off /AS /Off /AP << /N << /On 4 0 R >> >>"),
        field(b"no", 122, 160, 10, b"/FT /Btn /V /On /AS /On /AP << /N << /On 4 0 R >> >>"),
        field(b"name", 110, 100, 90, b"/FT /Tx /V (Oda)"),
        field(b"port", 72, 234, 90, b"/FT /Ch /Ff 131072 /V (2) /Opt [[(1) (Ayr)] [(2) (Hull)]]"),
        field(b"hidden", 72, 300, 90, b"/FT /Tx /F 2 /V (unseen)"),
        field(b"password", 72, 330, 90, b"/FT /Tx /Ff 8192 /V (secret)"),
    ) == "Name: Oda\n\n[ ] Yes [x] No\n\nPort\nHull"  # fmt: skip


def test_answers_that_are_drawn_after_all_the_labels():
    text = text_of(body(["Name:", "Boat:"]) + body(["Oda", "Heron"], x=140))
    assert text.split() == ["Name:", "Oda", "Boat:", "Heron"]


def test_pages_without_text_are_counted(project):
    project.write("data/part.pdf", pdf_bytes([["A letter."], [], []]))
    project.write("data/whole.pdf", pdf_bytes([["All typed."]]))
    project.write("data/words.txt", "No pages.")
    project.run()
    assert project.values("SELECT pages_without_text FROM documents ORDER BY origin") == [2, 0, None]


@pytest.mark.parametrize("columns", [2, 3])
def test_columns_that_are_drawn_row_by_row(columns):
    texts = [textwrap.wrap(prose(n, 9), 28)[:12] for n in range(columns)]
    rows = (placed(lines[row], 72 + 170 * n, 120 + 14 * row) for row in range(12) for n, lines in enumerate(texts))
    title = "A title that runs across the whole page, over all of the columns under it"
    assert text_of(placed(title, 72, 90) + b"".join(rows)).split() == " ".join([title, *map(" ".join, texts)]).split()


@pytest.mark.parametrize(("x", "step"), [(40, 1), (560, 1), (40, 5)])
def test_line_numbers_are_left_out(x, step):
    lines = textwrap.wrap(prose(2, 40), 70)[:30]
    numbers = b"".join(placed(str(n), x, 76 + 14 * n, 8) for n in range(step, len(lines) + 1, step))
    assert text_of(numbers + body(lines)).split() == " ".join(lines).split()


def test_numbers_of_paragraphs_and_of_rows_stay():
    paragraphs = [textwrap.wrap(prose(n, 3), 70)[:2] for n in range(4)]
    content = b"".join(
        placed(str(n + 1), 40, 90 + 50 * n) + body(each, y=90 + 50 * n) for n, each in enumerate(paragraphs)
    )
    assert [word for word in text_of(content).split() if word.isdigit()] == ["1", "2", "3", "4"]
    rows = b"".join(placed(str(n), 72, 90 + 14 * n) + placed("a row", 120, 90 + 14 * n) for n in (1, 2, 3, 4))
    assert text_of(rows) == "1\ta row\n2\ta row\n3\ta row\n4\ta row"


@pytest.mark.parametrize("by_columns", [False, True])
def test_a_table_without_rules(by_columns):
    rows = [["", "2019", "2020"], ["Trout", "", "9"], ["Pike", "14", "3"], ["Eel", "7", ""]]
    cells = [(x, y, text) for y, row in enumerate(rows) for x, text in enumerate(row) if text]
    content = b"".join(
        placed(text, 72 + 90 * x, 90 + 14 * y) for x, y, text in (sorted(cells) if by_columns else cells)
    )
    assert text_of(content) == "\t2019\t2020\nTrout\t\t9\nPike\t14\t3\nEel\t7"


def test_cells_that_nearly_touch_and_a_cell_that_is_centred_on_its_row():
    head = placed("Name", 72, 90) + placed("Note", 105, 90) + placed("Qty", 200, 90)
    rye = placed("Rye", 72, 120) + body(["a note that", "wraps onto", "three lines"], 105, 108, step=12)
    rest = placed("4", 200, 120) + placed("Oat", 72, 150) + placed("7", 200, 150)
    assert text_of(head + rye + rest) == "Name\tNote\tQty\nRye\ta note that wraps onto three lines\t4\nOat\t\t7"


def test_a_double_rule_is_no_column():
    rules = [rule(70, y, 270, y) for y in (80, 100, 120)] + [rule(x, 80, x, 120) for x in (70, 168, 171, 270)]
    assert text_of(b"".join(rules) + body("ac", y=94, step=20) + body("bd", 174, 94, step=20)) == "a\tb\nc\td"


def test_justified_lines_are_no_table():
    lines = ["ANY AND ALL WARRANTIES OF", "FITNESS OR OTHERWISE ARE", "HEREBY EXPRESSLY DENIED"]
    content = b"".join(b"%d Tw " % (10 + 2 * n) + placed(text, 72, 90 + 14 * n) for n, text in enumerate(lines))
    assert text_of(content) == "\n".join(lines)


def test_a_ruled_table_with_wrapped_and_merged_cells():
    rules = [rule(70, y, 370, y) for y in (80, 100, 160)] + [rule(170, 140, 370, 140)]
    rules += [rule(x, 80, x, 160) for x in (70, 170, 370)] + [rule(270, 100, 270, 160)]
    cells = placed("Fish", 72, 94) + placed("Seasons", 250, 94) + placed("Trout", 72, 134)
    cells += body(["closed until the", "first of May"], 172, 114) + placed("9", 272, 122) + placed("3", 272, 154)
    assert text_of(b"".join(rules) + cells) == "Fish\tSeasons\nTrout\tclosed until the first of May\t9\n\t\t3"


@pytest.mark.parametrize(
    ("label", "second", "expected"),
    [
        (["South"], ["32", "320"], "South\t31 310\t32 320"),
        (["Rent of", "land"], ["32", "(3.2)"], "Rent of land\t31 310\t32 (3.2)"),
        (["South", "North"], ["32", "320"], "South\t31\t32\nNorth\t310\t320"),
    ],
)
def test_lines_between_two_rules_are_rows_only_if_each_has_a_label(label, second, expected):
    rules = [rule(70, y, 370, y) for y in (80, 100, 140)] + [rule(x, 80, x, 140) for x in (70, 170, 270, 370)]
    cells = placed("Area", 72, 94) + body(label, 72, 114) + body(["31", "310"], 172, 114) + body(second, 272, 114)
    assert text_of(b"".join(rules) + cells) == f"Area\n{expected}"


@pytest.mark.parametrize("signs_first", [False, True])
def test_signs_that_are_drawn_apart_from_their_line(signs_first):
    words = b"BT /F 10 Tf 80 700 Td [(5) -1100 (x and 7) -550 (y)] TJ ET "
    signs = b"BT /Symbol 10 Tf 88.3 700 Td [(\\243) -3560 (\\264)] TJ ET "
    assert text_of(signs + words if signs_first else words + signs) == "5 ≤ x and 7\xd7y"


def test_code_keeps_its_layout_but_a_typewritten_document_is_no_code():
    lines = ["if a:", "    b[0]  = 1", "", "end"]
    code = b"".join(placed(text, 72, 400 + 12 * n, 10, b"Courier") for n, text in enumerate(lines) if text)
    assert text_of(body(LINES) + code).endswith("\n\n```\nif a:\n    b[0]  = 1\n\nend\n```")
    assert "```" not in text_of(code)
