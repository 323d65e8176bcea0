"""Prompts are Jinja templates whose variables are a document's columns. A column's value is never itself a template."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateSyntaxError, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from calve.catalog.errors import UsageError, suggestion
from calve.catalog.storage import user_path

BUILT_IN = {path.stem: path for path in sorted((Path(__file__).parent / "prompts").glob("*.jinja"))}
_ENVIRONMENT = ImmutableSandboxedEnvironment(undefined=StrictUndefined)


def read_prompt(name: str, job_folder: Path) -> str:
    path = job_folder / user_path(name)
    if not path.is_file() and name not in BUILT_IN:
        raise UsageError(f"'{name}' is neither a file nor a built-in prompt. {suggestion(name, BUILT_IN)}")
    try:
        source = (path if path.is_file() else BUILT_IN[name]).read_text(encoding="utf-8-sig")
        _template(source)
    except UnicodeDecodeError:
        raise UsageError(f"Save {name} as UTF-8.") from None
    except TemplateSyntaxError as error:
        raise UsageError(f"{name}:{error.lineno}: {error.message}") from None
    if not variables(source):
        raise UsageError(f"The prompt {name} is the same for every document. Put {{{{ text }}}} in it.")
    return source


def variables(source: str) -> tuple[str, ...]:
    return tuple(sorted(meta.find_undeclared_variables(_ENVIRONMENT.parse(source))))


def render(source: str, fields: dict[str, Any]) -> str:
    return _template(source).render(fields)


@lru_cache(maxsize=8)
def _template(source: str) -> Template:
    return _ENVIRONMENT.from_string(source)
