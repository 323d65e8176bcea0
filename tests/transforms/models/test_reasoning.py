import pytest

from calve.transforms.models.reasoning import answer_in, fenced_part

MENTION = "Qwen ends its plan with the </think> tag, as in <think>...</think> and `</think>`."
TRANSCRIPT = "A user asks why ice floats.\n<think>\nIt is less dense.\n</think>\nBecause of its density."


@pytest.mark.parametrize(
    ("text", "source", "answer"),
    [
        ("<think>\nPlan.\n</think>\n\nWhole.", "", "Whole."),
        ("<think></think> <think>Plan.</think>Whole.", "", "Whole."),
        ("<think>I write <think> first.</think>Whole.", "", "Whole."),
        ("Plan.</think>Whole.", "", "Whole."),
        ("I will answer now </think> Whole.", "", "Whole."),
        ("[THINK]Plan.[/THINK]Whole.", "", "Whole."),
        ("<seed:think>Plan.</seed:think>Whole.", "", "Whole."),
        ("<|channel>thought\nPlan.<channel|>Whole.", "", "Whole."),
        ("<|channel|>analysis<|message|>Plan.<|channel|>final<|message|>Whole.", "", "Whole."),
        (" to=self<|message|>Plan.<|eom|><|start|>assistant to=user<|message|>Whole.", "", "Whole."),
        ("<ifm|think_fast>Plan.</ifm|think_fast>Whole.", "", "Whole."),
        ("<thought>\nPlan.\n</thought>\nWhole.", "", "Whole."),
        ("analysisPlan.assistantfinalWhole.", "", "Whole."),
        ('Use out.split("</think>")[-1].', "", 'Use out.split("</think>")[-1].'),
        ("Plan.</think>Cut at `</think>`.", "", "Cut at `</think>`."),
        ("It ends with </think> and then answers.", "", None),
        ("So:\n```\n</think>\n```\nDone.", "", None),
        ("<think>Plan.</think>", "", ""),
        ("<think>Plan, and", "", None),
        ("Whole. <think>An afterthought.</think>", "", None),
        ("Plan.</think>More of it.</think>Whole.", "", None),
        *((source, source, source) for source in (MENTION, TRANSCRIPT)),
        *((f"<think>\nIt says: {source}\n</think>\n\n{source}", source, source) for source in (MENTION, TRANSCRIPT)),
        (f"It speaks of the </think> tag.\n</think>\n\n{MENTION}", MENTION, MENTION),
        ("<think>\nIt speaks of the </think> tag, and", MENTION, None),
        ("<think>Keep the <think> tag.</think>Whole.", MENTION, "Whole."),
        ("Keep the <think> tag.</think>Whole.", MENTION, None),
        ("<think>\nPlan.\n</think>\nIce is less dense.", TRANSCRIPT, "Ice is less dense."),
        ("Its density is lower.\n</think>\nSo it floats.", TRANSCRIPT, None),
        ("Why?\n<think>\nIts density is lower.\n</think>\nSo it floats.", TRANSCRIPT, None),
    ],
)
def test_the_answer_is_told_from_the_reasoning_or_not_guessed(text, source, answer):
    assert answer_in(text, source) == answer


@pytest.mark.parametrize(
    ("text", "part"),
    [
        ("Here it is:\n```json{}```\nHope this helps.", "{}"),
        ("<think>```json{draft}```</think><answer>{}</answer>", "{}"),
        ("<think>```json{draft}```", None),
        ("```{}``` or ```[]```", None),
    ],
)
def test_only_the_answer_s_one_fenced_part_is_taken(text, part):
    assert fenced_part(text) == part
