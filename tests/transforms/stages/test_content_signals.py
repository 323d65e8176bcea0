"""Word lists, topics, readability, and the measures of code, maths and licences."""

import re

import plain_twins
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from text_strategies import batches

from calve.transforms.kernels import character_classes as classes
from calve.transforms.kernels.characters import fold_table
from calve.transforms.kernels.phrases import count_phrases, lexicon
from calve.transforms.kernels.syllables import count_syllables
from calve.transforms.kernels.tallies import count_class
from calve.transforms.stages.code_signals import code_signals
from calve.transforms.stages.license_marks import license_marks
from calve.transforms.stages.readability import readability
from calve.transforms.stages.topic import topic
from calve.transforms.stages.word_lists import word_lists


def measured(transform, *texts, **options):
    batch = pa.table({"text": list(texts), "license": pa.nulls(len(texts), pa.string())})
    return pa.table(transform(batch, **options)).to_pylist()


_PHRASES = ["cat", "the cat", "THE", "of the", "the of the", "中", "文字", "lorem ipsum", "!", "é", "4.5"]


@pytest.mark.slow
@given(batches, st.lists(st.lists(st.sampled_from(_PHRASES), max_size=5), min_size=1, max_size=3))
def test_phrase_kernel_equals_its_twin(texts, lists):
    found = count_phrases(pa.array(texts), lexicon(lists))
    for row, text in enumerate(texts):
        words = plain_twins.list_units(text)
        for column, phrases in enumerate(lists):
            wanted = {tuple(plain_twins.list_units(phrase)) for phrase in phrases} - {()}
            hits = [each for each in wanted for at in range(len(words)) if tuple(words[at : at + len(each)]) == each]
            assert (found.total[row, column], found.distinct[row, column]) == (len(hits), len(set(hits)))


def plain_syllables(word):
    groups = len(re.findall("[aeiouy]+", word))
    is_silent = re.search(r"[^aeiouy]e[sd]?$", word) and not re.search(r"([^aeiouyl]le[sd]?|[td]ed|[cghsxz]es)$", word)
    return max(groups - bool(groups > 1 and is_silent), 1)


@given(st.lists(st.text("aeyldstcÉA’ .\n1中", max_size=40), min_size=1, max_size=4))
def test_syllable_kernel_equals_its_twin(texts):
    for text, counts in zip(texts, count_syllables(pa.array(texts)).tolist(), strict=True):
        syllables, sentences, before = [], 0, ""
        for gap, word in re.findall(r"([\W\d]*)([^\W\d]+(?:’[^\W\d]+)*)", text):
            folded = "".join(chr(fold_table()[ord(each)]) for each in word)
            has_ended = "\n" in gap or ("." in gap and " " in gap and len(before) > 1)
            if folded[0].isascii():
                sentences += (has_ended and word[0].isupper()) or not syllables
                syllables.append(plain_syllables(folded))
            before = word
        assert counts == (len(syllables), sentences, sum(syllables), sum(each >= 3 for each in syllables))


@given(batches)
def test_class_kernel_equals_its_twin(texts):
    expected = [sum(bool(plain_twins.has(each, classes.LETTER)) for each in text) for text in texts]
    assert count_class(pa.array(texts), classes.LETTER).tolist() == expected


def test_readability_gives_the_published_scores():
    texts = (
        "The cat sat on the mat.",
        "The Australian platypus is seemingly a hybrid of a mammal and reptile.",
        "中文 12",
    )
    easy, hard, other = measured(readability, *texts)
    assert easy == pytest.approx(
        {"flesch_reading_ease": 116.145, "flesch_kincaid_grade": -1.45, "gunning_fog": 2.4}, abs=1e-6
    )
    assert 8 < hard["flesch_kincaid_grade"] < 12 and set(other.values()) == {None}


def test_word_lists_match_whole_words_and_follow_their_file(tmp_path):
    file = tmp_path / "rude.txt"
    file.write_text("\ufeff# a comment\r\nass\r\n\r\nbad  apple\r\n")
    text = "A class ASS, a Bad-Apple comment"
    assert measured(word_lists, text, lists={"rude": file}) == [{"rude_matches": 2, "rude_density": 2 / 7}]
    file.write_text("class")
    assert measured(word_lists, text, lists={"rude": file})[0]["rude_matches"] == 1


def test_a_topic_needs_several_of_its_words():
    texts = "The court denied the plaintiff's appeal.", "Bake the dough in the oven.", "court court court", ""
    assert [row["topic"] for row in measured(topic, *texts)] == ["law", "food", None, None]
    tied = measured(topic, "cat dog oak elm", lists={"trees": ["oak", "elm"], "pets": ["cat", "dog"]})
    assert tied == [{"topic": "pets", "topic_fraction": 0.5}]


def test_code_signals():
    plain, made, late = measured(
        code_signals, "# hi\nx = 1\n", f"// DO NOT EDIT\n{'QUJD' * 20}", "\n" * 5 + "@generated"
    )
    assert plain == {
        "max_line_length": 5,
        "mean_line_length": 4.5,
        "alphanumeric_fraction": 4 / 11,
        "comment_line_fraction": 0.5,
        "encoded_data_fraction": 0,
        "is_generated": False,
    }
    assert (made["is_generated"], made["encoded_data_fraction"], late["is_generated"]) == (True, 80 / 95, False)


@pytest.mark.parametrize(
    ("text", "license"),
    [
        ("/* SPDX-License-Identifier: GPL-2.0+ */", "GPL-2.0+"),
        ("# SPDX-License-Identifier: (MIT or Apache-2.0)\ncode", "(MIT OR Apache-2.0)"),
        ("<!-- SPDX-License-Identifier: CC-BY-4.0-->", "CC-BY-4.0"),
        ('<a href="https://creativecommons.org/licenses/by-nc-sa/3.0/de/">CC BY-NC-SA</a>', "CC-BY-NC-SA-3.0"),
        ("a Creative Commons Attribution-NonCommercial-No Derivative Works 3.0 licence", "CC-BY-NC-ND-3.0"),
        ("Creative Commons Attribution – Share Alike License, version 4.0", "CC-BY-SA-4.0"),
        ("Text CC BY 4.0. Photo: CC BY-NC 2.0", "CC-BY-4.0 AND CC-BY-NC-2.0"),
        ("creativecommons.org/publicdomain/zero/1.0/", "CC0-1.0"),
        (
            "Bees sleep.\nThis work is licensed under a Creative Commons Attribution 4.0 International License.",
            "CC-BY-4.0",
        ),
        ("Text is available under the Creative Commons Attribution-ShareAlike License; terms may apply.", "CC-BY-SA"),
        ("Licensed under CC BY 4.0.\nPhoto: Ann Lee, CC BY-SA 2.0", "CC-BY-4.0 AND CC-BY-SA-2.0"),
        ("Bees sleep.\nPhoto by Ann Lee. CC BY 2.0", None),
        ("This image is licensed under CC0.", None),
        ("The museum has put its catalogue under CC BY 4.0, we hear.", None),
        ("This text is not available under CC BY 4.0.", None),
        ("Increase it 5 cc by syringe. Creative Commons is a charity. Colour #cc0. Send CC BYRON.", None),
    ],
)
def test_license_marks(text, license):
    assert measured(license_marks, text)[0]["license"] == license


def test_a_declared_license_stays():
    found = license_marks(pa.table({"text": ["CC BY 4.0"], "license": ["MIT"]}))
    assert pa.table(found).to_pylist() == [{"license_marks": ["CC-BY-4.0"], "license": "MIT"}]
