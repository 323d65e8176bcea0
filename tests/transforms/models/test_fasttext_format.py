"""A damaged fastText file is refused when the job is planned, or else has labels."""

from contextlib import suppress

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from calve import UsageError
from calve.transforms.api.context import Context
from calve.transforms.models.fasttext_format import END_OF_LINE, write_linear
from calve.transforms.stages.fasttext import fasttext


def test_damaged_models(tmp_path):
    path = tmp_path / "model.bin"
    write_linear(path, [END_OF_LINE, "café"], np.zeros(5), ("yes", "no"))
    whole = path.read_bytes()
    places = st.integers(0, len(whole))

    @given(places, st.sampled_from([b"", b"\0", b"\xff" * 4, b"\xff\xff\xff\x7f"]), st.none() | places)
    def check(at, damage, end):
        path.write_bytes((whole[:at] + damage + whole[at + len(damage) :])[:end])
        with suppress(UsageError):
            assert fasttext(Context("model", tmp_path), model="model.bin", label="yes").writes

    check()
