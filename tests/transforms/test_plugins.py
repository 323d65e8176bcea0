import sys

import pytest
from installed_packages import installed

from calve import UsageError
from calve.transforms.plugins import Registry

TOYS = Registry("calve.toys", "toy")


def test_an_entry_is_listed_without_an_import_and_loaded_by_name(tmp_path):
    with installed(tmp_path, "box", {"calve.toys": "top = box:TOP\nall = box"}, "TOP = 7"):
        assert TOYS.names() == ["all", "top"] and TOYS.package("top") == "box" and "box" not in sys.modules
        assert TOYS.load("top", int) == TOYS.load("all").TOP == 7
        with pytest.raises(UsageError, match=r"There is no toy 'tops'\. Did you mean 'top'\?"):
            TOYS.load("tops")
    with pytest.raises(UsageError, match="Install calve"):
        TOYS.load("top")


def test_a_name_that_two_packages_have_is_refused_and_their_others_work(tmp_path):
    with (
        installed(tmp_path, "box", {"calve.toys": "top = box\nball = box:BALL"}, "BALL = 1"),
        installed(tmp_path, "bag", {"calve.toys": "top = bag"}),
    ):
        assert TOYS.load("ball") == 1
        with pytest.raises(UsageError, match="The packages bag and box both have the toy 'top'"):
            TOYS.load("top")


@pytest.mark.parametrize(
    ("code", "why"),
    [
        ("import nowhere", "ModuleNotFoundError: No module named 'nowhere'"),
        ("TOP = (", "SyntaxError"),
        ("", "AttributeError"),
        ("TOP = 'seven'", "TypeError: box:TOP is no int"),
    ],
)
def test_an_entry_that_cannot_be_loaded_names_its_package(tmp_path, code, why):
    with (
        installed(tmp_path, "box", {"calve.toys": "top = box:TOP"}, code),
        pytest.raises(UsageError, match=f"The toy 'top' of the package box cannot be loaded. {why}"),
    ):
        TOYS.load("top", int)
