"""A stage's options: checked, with secrets filled in and files fingerprinted."""

import hashlib
import inspect
import math
import numbers
import os
import re
import typing
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from calve.catalog.errors import Place, suggestion
from calve.catalog.storage import file_sha256, fingerprint, user_path
from calve.jobs.spec.job import Option
from calve.jobs.spec.located_yaml import read_value
from calve.jobs.spec.named_files import missing_file
from calve.tables.json_text import to_json
from calve.transforms.api.option_marks import Mark

NAME_OR_PATH = ("model", "draft_model", "tokenizer", "prompt")
_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")


@dataclass
class Options:
    values: dict[str, Any] = field(default_factory=dict)
    """What the stage gets."""
    recorded: dict[str, Any] = field(default_factory=dict)
    """What is stored: a secret by its variable's name, a file by its name and hash, a private value by its hash."""
    files: list[Path] = field(default_factory=list)
    """The files and folders among the values."""
    secrets: dict[str, str] = field(default_factory=dict)
    unrecorded_secrets: dict[str, str] = field(default_factory=dict)

    @property
    def hidden(self) -> dict[str, str]:
        """What no message may show."""
        return self.secrets | self.unrecorded_secrets

    def identity(self) -> str:
        return fingerprint(self.recorded, slow_hash(self.secrets) if self.secrets else None)


def slow_hash(value: Any) -> str:
    # Slow on purpose: it is stored, and must not make a weak secret or a listed name easy to guess.
    return hashlib.scrypt(fingerprint(value).encode(), salt=b"calve", n=2**14, r=8, p=1).hex()


def rule_options(
    given: Mapping[str, Option], defaults: Mapping[str, Any], names: Collection[str], place: Place
) -> Options:
    """A parameter whose default is a number must be one."""
    _check_names(given, names, [name for name in names if name not in defaults], place)
    options = Options(dict(defaults), _recorded(defaults))
    for name, option in given.items():
        value = expand_variables(option.value, option.place, options.secrets)
        if type(defaults.get(name)) in (int, float):
            value = read_value(value, option.place) if isinstance(value, str) else value
            if not isinstance(value, numbers.Real) or isinstance(value, bool) or math.isnan(value):
                raise option.place.error(f"'{name}' should be a number, like its default, {defaults[name]}.")
        options.values[name], options.recorded[name] = value, _recorded(option.value)
    return options


def function_options(
    given: Mapping[str, Option], function: Callable[..., Any], parameters: Collection[inspect.Parameter], place: Place
) -> Options:
    """Options are checked against annotations. One at its default is not recorded, so new options keep old results."""
    required = [parameter.name for parameter in parameters if parameter.default is parameter.empty]
    _check_names(given, [parameter.name for parameter in parameters], required, place)
    options = Options()
    for parameter in parameters:
        option = given.get(parameter.name) or Option(parameter.default, place, _folder_of(function))
        value, has_secret = option.value, False
        marks = getattr(parameter.annotation, "__metadata__", ())
        if parameter.name in given:
            if Mark.SECRET in marks and value is not None and not _VARIABLE.fullmatch(str(value)):
                example = f'{parameter.name}: "${{MY_{parameter.name.upper()}}}"'
                raise option.place.error(
                    f"'{parameter.name}' is a secret, and a job's options are stored. "
                    f"Put it in an environment variable, and name that: {example}"
                )
            secrets = options.unrecorded_secrets if Mark.UNRECORDED in marks else options.secrets
            expanded = expand_variables(value, option.place, secrets)
            has_secret = expanded != value
            value = _validate(expanded, parameter, function, option.place)
        files: list[Path] = []
        options.values[parameter.name] = value = _resolve_paths(value, option, files)
        options.files += files
        if (files or has_secret or value != parameter.default) and Mark.UNRECORDED not in marks:
            as_written = [option.value, *files] if files else option.value
            recorded = _recorded(as_written if has_secret else value)
            private = Mark.PRIVATE in marks
            options.recorded[parameter.name] = {"scrypt": slow_hash(recorded)[:32]} if private else recorded
    return options


def located(given: Mapping[str, Option], values: Mapping[str, Any]) -> dict[str, Any]:
    """Some options of built-ins are a name or a path. One from `--set` is relative to where the command was typed."""
    paths = {
        name: given[name].folder / values[name]
        for name in NAME_OR_PATH
        if name in given and isinstance(values.get(name), str)
        if not (name == "model" and values.get("server"))  # That is the server's name for it.
    }
    return {**values, **{name: str(path.absolute()) for name, path in paths.items() if values[name] and path.exists()}}


def _folder_of(function: Callable[..., Any]) -> Path:
    file = Path(inspect.getfile(inspect.unwrap(function)))
    return file.parent if file.is_file() else Path.cwd()  # A notebook's cell is no file.


def _check_names(given: Mapping[str, Option], names: Collection[str], required: Collection[str], place: Place) -> None:
    for name, option in given.items():
        if name not in names:
            hint = suggestion(name, names) if names else "It takes none."
            raise option.place.error(f"The stage has no option '{name}'. {hint}")
    if missing := [name for name in required if name not in given]:
        raise place.error(f"'{missing[0]}' has no value. Give it one in the job: with: {{{missing[0]}: VALUE}}")


def _validate(value: Any, parameter: inspect.Parameter, function: Callable[..., Any], place: Place) -> Any:
    annotation = parameter.annotation
    if annotation is parameter.empty:
        return value
    if isinstance(annotation, str):
        annotation = typing.get_type_hints(function, include_extras=True)[parameter.name]
    try:
        config = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)
        return TypeAdapter(list[annotation], config=config).validate_python([value])[0]  # type: ignore[valid-type]
    except ValidationError as error:
        # Of a union's errors, the one that got furthest into the value is about the form that the user meant.
        problem = max(error.errors(), key=lambda found: len(found["loc"]))
        is_key = problem["type"] in ("missing", "extra_forbidden")
        detail = f"{problem['msg']}: '{problem['loc'][-1]}'" if is_key else problem["msg"]
        raise place.error(f"'{parameter.name}' has a wrong value. {detail}.") from None


def strings_of(value: Any) -> set[str]:
    found: set[str] = set()
    _walk(value, lambda item: found.add(item) if isinstance(item, str) else None)
    return found


def _walk(value: Any, change: Callable[[Any], Any]) -> Any:
    if type(value) is dict:
        return {key: _walk(item, change) for key, item in value.items()}
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(_walk(item, change) for item in value)
    return change(value)


def expand_variables(value: Any, place: Place, secrets: dict[str, str]) -> Any:
    def look_up(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise place.error(f"The environment variable {match[1]} is not set.")
        return secrets.setdefault(match[1], os.environ[match[1]])

    return _walk(value, lambda item: _VARIABLE.sub(look_up, item) if isinstance(item, str) else item)


def _resolve_paths(value: Any, option: Option, found: list[Path]) -> Any:
    def resolve(item: Any) -> Any:
        if not isinstance(item, Path):
            return item
        found.append(option.folder / user_path(item))
        if not found[-1].exists():
            raise missing_file(found[-1], option.place)
        return found[-1]

    return _walk(value, resolve)


def _recorded(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _recorded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_recorded, value))
    if isinstance(value, set | frozenset):
        return sorted(map(_recorded, value), key=to_json)
    if isinstance(value, Path):
        if value.is_file():
            return {"file": value.name, "sha256": file_sha256(value)}
        files = {str(file.relative_to(value)): file_sha256(file) for file in value.rglob("*") if file.is_file()}
        return {"folder": value.name, "sha256": fingerprint(files)}
    return value if isinstance(value, str | int | float | None) else str(value)
