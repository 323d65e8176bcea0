import fasttext
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from text_strategies import batches

from calve import CalveError
from calve.catalog.storage import file_sha256
from calve.transforms.kernels.fasttext_predict import Predictor
from calve.transforms.kernels.windows import windows_of
from calve.transforms.readers.records import read_records
from calve.transforms.stages.language import WINDOW, default_model, language

ENGLISH = "The ferry leaves the harbour every morning, and it takes about an hour to reach the island. "
GERMAN = "Die Fähre verlässt jeden Morgen den Hafen und braucht etwa eine Stunde bis zur Insel. "
LIBRARY = fasttext.load_model(str(default_model()))
KERNEL = Predictor(default_model())


def identify(texts, **options):
    return list(zip(*language(pa.table({"text": pa.array(texts, pa.string())}), **options).values(), strict=True))


def sample(text, count, width=WINDOW):
    if len(text) <= 1.5 * count * width:
        return text
    starts = ((2 * index + 1) * len(text) // (2 * count) - width // 2 for index in range(count))
    return " ".join(whole_words(text[start : start + width]) for start in starts)


def whole_words(window):
    first, last = window.find(" "), window.rfind(" ")
    return window[first:last] if last - first > len(window) // 2 else window


@pytest.mark.slow
@given(batches, st.integers(1, 4), st.integers(2, 40))
def test_windows_equal_slices_of_the_string(texts, count, width):
    texts = [text * 3 for text in texts]
    found, is_whole = windows_of(pa.array(texts, pa.string()), np.arange(len(texts)), count, width)
    assert found.to_pylist() == [sample(text, count, width) for text in texts]
    assert is_whole.tolist() == [len(text) <= 1.5 * count * width for text in texts]


def assert_equal_to_the_library(texts):
    for text, (label, score) in zip(texts, KERNEL(pa.array(texts, pa.string())), strict=True):
        labels, scores = LIBRARY.predict(text.replace("\n", " "), k=2)
        assert score == pytest.approx(scores[0], abs=1e-4)
        assert f"__label__{label}" == labels[0] or scores[0] - scores[1] < 1e-4


@pytest.mark.slow
@given(batches)
def test_kernel_equals_the_library(texts):
    assert_equal_to_the_library(texts)


def test_kernel_equals_the_library_in_many_languages(real_data):
    records = list(read_records(real_data / "domains/multilingual/udhr.jsonl.zst"))
    assert_equal_to_the_library([record.fields["text"][:1500] for record in records])


def test_the_model_is_the_one_that_the_transform_version_stands_for():
    assert file_sha256(default_model()) == "8f3472cfe8738a7b6099e8e999c3cbfae0dcd15696aac7d7738a8039db603e83"


def test_labels():
    found = identify([ENGLISH, GERMAN * 50, "这是一个关于天气的简单句子。", "", " \n"])
    assert [label for label, _ in found] == ["en", "de", "zh", None, None]
    assert all(0.8 < score <= 1 for _, score in found[:3])


def test_control_characters_and_long_words_are_read_as_the_library_reads_them():
    joined = [ENGLISH.replace(" ", chr(code)) for code in range(33)]
    assert_equal_to_the_library([*joined, (GERMAN * 9).replace(" ", ""), "a" * 15, "a" * 16, "a" * 17])


def test_windows_cover_the_whole_text_and_not_just_its_start():
    text = GERMAN * 8 + ENGLISH * 200
    assert len(sample(text, 4)) <= 803
    assert identify([text])[0][0] == "en"


def test_an_unsure_text_is_read_whole():
    text = (ENGLISH * 14 + GERMAN) * 8
    whole, windows = ((label, round(score, 6)) for label, score in KERNEL(pa.array([text, sample(text, 4)])))
    assert whole != windows
    assert identify([text], sure_above=windows[1] + 0.001) == [whole]
    assert identify([text], sure_above=windows[1] - 0.001) == [windows]


def test_a_model_of_ones_own(tmp_path):
    assert identify([GERMAN], model=default_model())[0][0] == "de"
    (tmp_path / "bad.bin").write_text("not a model")
    with pytest.raises(CalveError, match="not a fastText model"):
        identify([GERMAN], model=tmp_path / "bad.bin")
