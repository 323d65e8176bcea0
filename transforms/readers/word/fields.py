"""Fields, of which Word stores a code and, for most, the result that it shows."""

import re
from dataclasses import dataclass, field

from calve.transforms import notation
from calve.transforms.fonts import signs_of
from calve.transforms.readers.word.package import Settings, integer, is_on

FORM_SETTINGS = ("checkBox", "ddList")
"""The elements whose children say how a form's field is filled in."""
_SYMBOL = re.compile(r'\s*SYMBOL\s+(\d{1,3})\b.*?\\f\s*"?([\w ]+)', re.IGNORECASE)
_FRACTION = re.compile(r"\s*EQ\s+\\f\s*\(([^\\,;()]+)[,;]([^\\,;()]+)\)\s*", re.IGNORECASE)
_LONGEST_CODE = 200


@dataclass(slots=True)
class Field:
    code: str = ""
    in_code: bool = True
    has_result: bool = False
    form: Settings = field(default_factory=dict)
    choices: list[str] = field(default_factory=list)

    def add_code(self, text: str) -> None:
        self.code = (self.code + text)[:_LONGEST_CODE]

    def add_setting(self, name: str, parent: str, attributes: Settings) -> None:
        self.form["kind"] = parent
        if name == "listEntry":
            self.choices.append(attributes.get("val", ""))
        else:
            self.form[name] = attributes.get("val", "")

    def computed(self, after: str) -> str:
        """What Word shows for a field without a stored result. `after` is the text before it."""
        if self.form.get("kind") == "checkBox" or "FORMCHECKBOX" in self.code:
            return notation.tick_box(is_on(self.form.get("checked", self.form.get("default"))))
        if 0 <= (chosen := integer(self.form.get("result", self.form.get("default")))) < len(self.choices):
            return self.choices[chosen]
        if symbol := _SYMBOL.match(self.code):
            return chr(int(symbol[1])).translate(signs_of(symbol[2]))
        if fraction := _FRACTION.fullmatch(self.code):
            return notation.fraction(fraction[1], fraction[2], after=after)
        return ""
