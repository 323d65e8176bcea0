"""What makes two values the same: for pseudonyms, and for the user's lists."""

import base64
import hmac
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from ipaddress import ip_interface

from calve.transforms.pii.disguises import view_of
from calve.transforms.pii.kinds import ACCOUNT, CARD, EMAIL, IBAN, IP, LICENSE, NATIONAL_ID, PASSPORT, PHONE, SECRET

_WORD = re.compile(r"[^\W\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]+|\S")


def canonical(kind: str, value: str) -> str:
    """The value without what may differ between two spellings of it."""
    if kind == SECRET:
        return value
    value = " ".join(unicodedata.normalize("NFKC", view_of(value).text).casefold().split())
    if kind == PHONE:
        return _national_number(value) or value
    if kind == IP:
        try:
            return str(ip_interface(value))
        except ValueError:
            return value
    return re.sub(r"\W", "", value) if kind in (CARD, IBAN, NATIONAL_ID, ACCOUNT, PASSPORT, LICENSE) else value


def _national_number(value: str) -> str:
    from phonenumbers import COUNTRY_CODE_TO_REGION_CODE

    digits = re.sub(r"\D", "", value)
    if value.lstrip("(").startswith(("+", "00")) or re.fullmatch(r"1\d{10}", digits):
        digits = digits.lstrip("0")
        sizes = (size for size in (1, 2, 3) if digits and int(digits[:size]) in COUNTRY_CODE_TO_REGION_CODE)
        digits = digits[next(sizes, 0) :]
    return digits.lstrip("0")


def pseudonym(kind: str, value: str, key: str) -> str:
    digest = hmac.digest(key.encode(errors="surrogateescape"), f"{kind} {canonical(kind, value)}".encode(), "sha256")
    return f"<{kind}_{base64.b32encode(digest)[:12].decode().lower()}>"


def is_public_address(value: str) -> bool:
    try:
        return ip_interface(value).ip.is_global
    except ValueError:
        return True


class AllowList:
    def __init__(self, entries: Collection[str]) -> None:
        self._entries = entries
        self._by_kind: dict[str, set[str]] = {}

    def allows(self, kind: str, value: str) -> bool:
        if not self._entries:
            return False
        if kind not in self._by_kind:
            self._by_kind[kind] = {canonical(kind, entry) for entry in self._entries}
        value, allowed = canonical(kind, value), self._by_kind[kind]
        return value in allowed or (kind == EMAIL and f"@{value.rpartition('@')[2]}" in allowed)


@dataclass(frozen=True)
class DenyList:
    """Finds phrases as whole words, in any case and spacing, in a time that does not grow with their number."""

    phrases: frozenset[tuple[str, ...]]
    beginnings: frozenset[tuple[str, ...]]

    @staticmethod
    def of(entries: Iterable[str]) -> "DenyList":
        phrases = frozenset(tuple(word.casefold() for word in _WORD.findall(entry)) for entry in entries)
        return DenyList(phrases, frozenset(phrase[: size + 1] for phrase in phrases for size in range(len(phrase))))

    def find(self, text: str) -> Iterator[tuple[int, int]]:
        begun: list[tuple[int, tuple[str, ...]]] = []
        for match in _WORD.finditer(text):
            word = (match[0].casefold(),)
            if begun or word in self.beginnings:
                longer = ((start, words + word) for start, words in [*begun, (match.start(), ())])
                begun = [(start, words) for start, words in longer if words in self.beginnings]
                yield from ((start, match.end()) for start, words in begun if words in self.phrases)
