import tomllib

from helpers import BUILT_INS, LIBRARY, ROOT

import calve


def test_every_built_in_stage_is_an_entry_point():
    files = [*ROOT.glob("transforms/stages/[a-z]*.py"), *ROOT.glob("sql/rules/*.sql")]
    assert sorted(path.stem for path in files) == sorted([*BUILT_INS, *LIBRARY])


def test_every_package_is_listed():
    """The top-level folders have other import names, so setuptools cannot find the packages by itself."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    found = [
        ".".join([name, *marker.parent.relative_to(ROOT / folder).parts])
        for name, folder in settings["package-dir"].items()
        for marker in (ROOT / folder).rglob("__init__.py")
    ]
    assert sorted(found) == settings["packages"]


def test_every_public_name_can_be_imported():
    assert [getattr(calve, name).__name__ for name in calve.__all__] == calve.__all__
