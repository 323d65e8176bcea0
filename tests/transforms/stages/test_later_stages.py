"""What a reader wrote in calve's notation still means the same after the stages that rewrite text."""

import pytest
from helpers import prose

KEPT = [
    "Each flask held 10⁶ cells in 1 1/2 litres of H₂O at 2^(n+1) degrees, over 5 Å² of glass.",
    "$$a[1] + \\sqrt[3]{b} = c$$",
    "\tSpring\tSummer\tAutumn\nTrout\t\t14 or so\t9",
    "```\ndef first(jars):\n\n    if jars:\n        return jars[1]\nback to top\n```",
]


@pytest.mark.parametrize(
    "stage",
    [
        "{use: normalize, with: {join_lines: text}}",
        "{use: c4_clean, with: {end_punctuation: false}}",
        "use: boilerplate",
        "use: line_dedup",
        "{use: line_dedup, with: {unit: paragraph}}",
    ],
)
def test_no_stage_undoes_the_notation(project, stage):
    texts = ["\n\n".join([f"{KEPT[0]} {prose(n, 2)}", *KEPT[1:], prose(n + 2, 2)]) for n in range(2)]
    project.records("data/a.jsonl", texts)
    project.run(stage)
    found = project.rows("SELECT text FROM documents WHERE is_valid")
    assert [[part for part in KEPT if part not in text] for (text,) in found] == [[], []]
