"""YAML whose values remember their lines."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import yaml

from calve.catalog.errors import Place, suggestion
from calve.sql.parsing import SqlText

_CONSTANTS = {"": None, "~": None, "null": None, "true": True, "false": False}
_DEEPEST = 20


@dataclass(frozen=True)
class Node:
    raw: yaml.Node
    file: str

    @property
    def place(self) -> Place:
        return Place(self.file, self.raw.start_mark.line + 1)

    @property
    def is_null(self) -> bool:
        return isinstance(self.raw, yaml.ScalarNode) and self.value() is None

    def mapping(self, what: str, keys: Collection[str] | None = None) -> dict[str, "Node"]:
        if self.is_null:
            return {}
        if not isinstance(self.raw, yaml.MappingNode):
            raise self.place.error(f"Write {what} as `key: value` pairs.")
        found: dict[str, Node] = {}
        for raw_key, raw_value in self.raw.value:
            key = Node(raw_key, self.file)
            name = key.text("a key")
            if keys is not None and name not in keys:
                raise key.place.error(f"'{name}' is not a key of {what}. {suggestion(name, keys)}")
            if name in found:
                raise key.place.error(f"'{name}' is given twice. Does this line lack a '- ' that starts a new item?")
            found[name] = Node(raw_value, self.file)
        return found

    def items(self, what: str) -> list["Node"]:
        if self.is_null:
            return []
        if not isinstance(self.raw, yaml.SequenceNode):
            raise self.place.error(f"Write {what} as a list, with '- ' before each item.")
        return [Node(raw, self.file) for raw in self.raw.value]

    def text(self, what: str) -> str:
        if not isinstance(self.raw, yaml.ScalarNode) or not self.raw.value.strip():
            raise self.place.error(f"Expected text for {what}.")
        return str(self.raw.value)

    def sql(self, what: str) -> SqlText:
        text = self.text(what)
        assert isinstance(self.raw, yaml.ScalarNode)
        return SqlText(text, self.place.down(1 if self.raw.style in ("|", ">") else 0))

    def value(self, depth: int = 0) -> Any:
        """The value by YAML 1.2's rules. PyYAML's older ones read `no`, Norwegian's code, as false."""
        if depth > _DEEPEST:
            raise self.place.error("This value is nested too deeply.")
        if isinstance(self.raw, yaml.MappingNode):
            return {key: node.value(depth + 1) for key, node in self.mapping("a value").items()}
        if isinstance(self.raw, yaml.SequenceNode):
            return [node.value(depth + 1) for node in self.items("a value")]
        assert isinstance(self.raw, yaml.ScalarNode)
        text = self.raw.value
        if self.raw.style:
            return text
        if re.fullmatch(r"[-+]?(0|[1-9][0-9_]*)", text):
            return int(text.replace("_", ""))
        if re.fullmatch(r"[-+]?(\.[0-9]+|[0-9]+\.[0-9]*|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?", text):
            return float(text)
        return _CONSTANTS.get(text.lower(), text)


def read_yaml(text: str, file: str) -> Node:
    try:
        raw = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        place = Place(file, mark.line + 1 if mark else None)
        hint = "SQL that has ': ', or that starts with a quote, needs quotes around it."
        raise place.error(f"This is not valid YAML: {error.problem}. {hint}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise Place(file).error(f"This is not valid YAML: {error}") from None
    if raw is None:
        raise Place(file).error("There is nothing in it.")
    return Node(raw, file)


def read_value(text: str, place: Place) -> Any:
    """A value from outside a job file, read as it would be inside one. What is not YAML is text."""
    try:
        raw = yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError:
        return text
    return text if raw is None else Node(raw, str(place)).value()
