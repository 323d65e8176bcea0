import shutil

import pytest
from tokenizer_files import write_tokenizer

from calve.catalog.errors import UsageError
from calve.transforms.text.tokenizer import find_tokenizer


def test_texts_are_whole_and_special_tokens_in_them_are_text(tmp_path):
    write_tokenizer(tmp_path / "words")
    tokenizer = find_tokenizer("words", tmp_path)
    assert [each.ids for each in tokenizer.encode(["the river stone <eos>", ""])] == [[2, 3, 4, 0, 5, 0], []]
    assert tokenizer.encode(["the <eos>"], read_special_tokens=True)[0].ids == [2, 1]
    assert tokenizer.config()["eos_token"] == "<eos>"


def test_the_hash_follows_the_bytes_and_not_the_place(tmp_path):
    one, copy = write_tokenizer(tmp_path / "one"), write_tokenizer(tmp_path / "copy")
    other = write_tokenizer(tmp_path / "other", chat_template="x")
    hashes = [find_tokenizer(str(path)).sha256 for path in (one, copy / "tokenizer.json", other)]
    assert hashes[0] == hashes[1] != hashes[2]


@pytest.mark.parametrize(
    ("name", "message"), [("./gone", "no tokenizer at"), (".", "has no tokenizer.json"), ("bad.json", "can read")]
)
def test_what_is_no_tokenizer_is_refused(tmp_path, name, message):
    (tmp_path / "bad.json").write_text("[]")
    with pytest.raises(UsageError, match=message):
        find_tokenizer(name, tmp_path)


@pytest.mark.heavy
def test_a_tokenizer_from_the_hub_equals_its_copy(tmp_path):
    tokenizer = find_tokenizer("openai-community/gpt2")
    assert tokenizer.encode(["Hello world"])[0].ids == [15496, 995]
    for name, path in tokenizer.files.items():
        shutil.copy(path, tmp_path / name)
    assert find_tokenizer(str(tmp_path)).sha256 == tokenizer.sha256
