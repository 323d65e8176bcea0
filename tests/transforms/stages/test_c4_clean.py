import plain_twins
import pyarrow as pa
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from text_strategies import batches

from calve.transforms.stages.c4_clean import c4_clean


def clean(texts, **options):
    result = pa.table(c4_clean(pa.table({"text": texts, "text_format": ["plain"] * len(texts)}), **options))
    result.validate(full=True)
    return [tuple(row.values()) for row in result.to_pylist()]


@pytest.mark.slow
@given(batches, st.booleans(), st.integers(1, 3), st.sampled_from([4, 12, 1000]))
def test_kernel_equals_its_twin(texts, end_punctuation, min_words, max_word_length):
    assume(not any("```" in text or "~~~" in text for text in texts))
    options = {"end_punctuation": end_punctuation, "min_words": min_words, "max_word_length": max_word_length}
    assert clean(texts, **options) == [plain_twins.c4_clean(text, **options) for text in texts]


def test_each_line_rule():
    lines = [
        "  The tide rose[12] at dawn.[edit]  ",
        "",
        "Too short.",
        "This line just stops",
        "This one trails off...",
        "Please enable JavaScript to go on.",
        "Read our Privacy Policy first.",
        f"A word like {'x' * 1001} is too long.",
        "人人生而自由。",
    ]
    assert clean(["\r\n".join(lines)]) == [("The tide rose at dawn.\n人人生而自由。", 6)]
    assert clean(["This line just stops"], end_punctuation=False) == [("This line just stops", 0)]


@pytest.mark.parametrize(
    "line",
    [
        "The oldest reading is `xs[1]` in the list.",
        "Take $a[1]$ and $$b[2] + 1$$ as given.",
        "The root \\(\\sqrt[3]{x}\\) is real.",
        "Then xs[0] is the oldest reading.",
        "total = grid[2][3] + offset",
        "static final int[] counts;",
        "    return jars[1] or other",
        "\t\tSpring tide\tSummer tide.",
        "It held 10⁶ cells of H₂O.",
    ],
)
def test_code_formulas_and_columns_are_not_edited(line):
    assert clean([line], end_punctuation=False) == [(line, 0)]


def test_citations_go_beside_code_and_prices():
    text = "It cost $5[1] or $6[2], says `xs[3]`[4], at p = 0.5.[5]"
    assert clean([text]) == [("It cost $5 or $6, says `xs[3]`, at p = 0.5.", 0)]


@pytest.mark.parametrize("fence", ["```", "~~~~"])
def test_a_block_of_code_stays_or_goes_whole(fence):
    block = f"{fence}javascript\nif a[1]:\n\n    b()  \nelse:\n    # It is the other case.\n{fence}"
    text = f"Menu\n{block}\nThat is all.[2]\n{fence}\nThis fence has no end.[3]"
    rest = "That is all.\nThis fence has no end."
    assert clean([text], end_punctuation=False) == [(f"{block}\n{rest}", 2)]
    assert clean([text]) == [(rest, 8)]
    assert clean([text], end_punctuation=False, max_word_length=4) == [("", 10)]


def test_rules_of_tildes_are_no_fences():
    assert clean(["~~~\nThis is a reply.[1]\n~~~"]) == [("This is a reply.", 2)]


def test_a_chat_keeps_its_short_messages(project):
    said = [{"role": "user", "content": "Chain?"}, {"role": "assistant", "content": "Yes.\nOil it once a month."}]
    project.records("data/a.jsonl", [{"messages": said}, {"text": "Yes.\nOil it once a month."}])
    project.run("use: c4_clean")
    query = "SELECT contains(text, 'Chain?'), contains(text, 'Yes.'), c4_lines_removed FROM documents ORDER BY 3"
    assert project.rows(query) == [(True, True, 0), (False, False, 1)]
