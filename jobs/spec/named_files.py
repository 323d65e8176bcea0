"""The files that a job or a command names, and the recipes that calve ships."""

import os
from pathlib import Path

from calve.catalog.errors import Place, UsageError, suggestion

RECIPES = {path.stem: path for path in sorted((Path(__file__).parents[1] / "recipes").glob("*.yaml"))}
RECIPE_LOOKUPS = {path.stem: path for path in (Path(__file__).parents[1] / "recipes").glob("*.csv")}


def read_text(path: Path, named_at: Place) -> str:
    try:
        data = path.read_bytes()
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig").replace("\r\n", "\n")
    except FileNotFoundError:
        raise missing_file(path, named_at) from None
    except OSError as error:
        raise named_at.error(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise Place(str(path), data[: error.start].count(b"\n") + 1).error("Save this file as UTF-8.") from None


def missing_file(path: Path, named_at: Place) -> UsageError:
    neighbours = sorted(os.listdir(path.parent))[:1000] if os.path.isdir(path.parent) else []
    hint = suggestion(path.name, neighbours)
    return named_at.error(f"There is no {path}. {hint if hint.startswith('Did') else ''}".strip())
