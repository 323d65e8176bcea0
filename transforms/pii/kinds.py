"""The kinds of data that `pii` looks for, and which recognizer gets the window around which clue."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from calve.transforms.kernels.pii_clue_kinds import ARMOR, AT, COLONS, NUMBER, SETTING, TOKEN
from calve.transforms.pii import patterns

EMAIL, PHONE, CARD, IBAN = "EMAIL_ADDRESS", "PHONE_NUMBER", "CREDIT_CARD", "IBAN_CODE"
NATIONAL_ID, IP, SECRET = "NATIONAL_ID", "IP_ADDRESS", "SECRET"
BIRTH_DATE, ADDRESS = "DATE_OF_BIRTH", "STREET_ADDRESS"
ACCOUNT, PASSPORT, LICENSE = "ACCOUNT_NUMBER", "PASSPORT_NUMBER", "LICENSE_NUMBER"
DEFAULT_KINDS = (EMAIL, PHONE, CARD, IBAN, NATIONAL_ID, IP, SECRET, BIRTH_DATE, ADDRESS, ACCOUNT, PASSPORT, LICENSE)
PERSON, LOCATION, ORGANIZATION = MODEL_KINDS = "PERSON", "LOCATION", "ORGANIZATION"
DESCRIPTIONS: dict[str, str] = {
    EMAIL: "email addresses",
    PHONE: "phone numbers",
    CARD: "payment card numbers",
    IBAN: "international bank account numbers (IBANs)",
    NATIONAL_ID: "national identity, tax and insurance numbers",
    IP: "IP addresses",
    SECRET: "passwords, keys and access tokens",
    BIRTH_DATE: "labelled dates of birth",
    ADDRESS: "street addresses that have a label or a postcode",
    ACCOUNT: "labelled account numbers",
    PASSPORT: "labelled passport numbers",
    LICENSE: "labelled licence numbers",
    PERSON: "names of people",
    LOCATION: "names of places",
    ORGANIZATION: "names of organizations",
}
PATTERN_SCORE, WEAK_SCORE = 0.8, 0.4
_FIVE_DIGITS = re.compile(r"\d(?:[-. ()/]{0,3}\d){4}")
_UNLISTED_HOST = re.compile(
    r"(?!self\.)[\w.-]{2,}\.(?:(?:com|org|net|edu|gov)(?:\.[a-z]{2}(?![a-z]))?"
    r"|(?:[a-z]{2}|local|internal|corp|lan|example|test|invalid)(?![a-z]))"
)
"""One that no registry knows: it is private, or runs into a word or a file's ending, as in example.orgThanks."""

Match = tuple[int, int, float]
"""A start, a stop and a score."""
Recognize = Callable[[str], Sequence[Match]]


@dataclass(frozen=True)
class Detector:
    kind: str
    clue: int | None
    """None if it reads all of the text."""
    gate: str
    """For RE2. It is looser and far cheaper than the recognizer, which gets only the windows where this is found."""
    recognize: Recognize
    context: re.Pattern[str] | None = None
    """Words that make a match more likely when they stand shortly before it."""
    layout: re.Pattern[str] | None = None
    """For a recognizer that gives every match WEAK_SCORE: a layout that counts as much as context does.
    The gate then passes only what may have one of the two."""
    before: int = 32
    after: int = 32


def any_word(words: Sequence[str]) -> re.Pattern[str] | None:
    choices = "|".join(re.escape(word.strip()) for word in words)
    return re.compile(rf"(?<![a-z])(?:{choices})(?:s|ed|ing)?(?![a-z])", re.IGNORECASE) if words else None


@cache
def presidio() -> Any:
    """Presidio's recognizers. They are used without its engine, which would download a model."""
    from presidio_analyzer import predefined_recognizers

    logging.getLogger("presidio-analyzer").disabled = True  # One of its messages quotes the match.
    return predefined_recognizers


def matches_of(recognizer: Any) -> Recognize:
    return lambda text: [(found.start, found.end, found.score) for found in recognizer.analyze(text, [], None)]


def _late(build: Callable[[], Recognize]) -> Recognize:
    """Presidio takes over a second to import, so a worker does that only when it has a window for it."""
    built = cache(build)
    return lambda window: built()(window)


def _named(name: str) -> Recognize:
    return _late(lambda: matches_of(getattr(presidio(), f"{name}Recognizer")()))


def _own(*expressions: str, any_case: bool = False) -> Recognize:
    def build() -> Recognize:
        import regex

        compiled = regex.compile("|".join(expressions), regex.DOTALL | (regex.IGNORECASE if any_case else 0))
        return lambda window: [(match.start(), match.end(), PATTERN_SCORE) for match in compiled.finditer(window)]

    return _late(build)


def emails() -> Recognize:
    import tldextract

    # Presidio's own check would fetch the public suffix list. This one reads the copy in the package.
    split = tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)
    recognizer = presidio().EmailRecognizer()
    recognizer.validate_result = lambda _: True
    candidates = matches_of(recognizer)

    def recognize(window: str) -> Iterator[Match]:
        for start, stop, score in candidates(window):
            found, host = window[start:stop], window.rindex("@", start, stop) + 1
            if not split(window[host:stop]).fqdn:
                if known := _UNLISTED_HOST.match(window, host, stop):
                    stop = known.end()
                elif not split(found).fqdn:
                    continue
            # The standard allows these signs in an address, but in practice they end a URL or a key that leads to it.
            lead = None if "/@" in found else re.match(r"[^@]*[/=?&|{`](?=[^@])", found)
            is_escape = window[start - 1 : start + 1] in (r"\n", r"\r", r"\t")
            yield start + (lead.end() if lead else is_escape), stop, score

    return lambda window: list(recognize(window))


def _cards() -> Recognize:
    known = presidio().CreditCardRecognizer
    more = [type(known.PATTERNS[0])("card", expression, known.PATTERNS[0].score) for expression in patterns.CARDS]
    return matches_of(known(patterns=[*known.PATTERNS, *more], replacement_pairs=[(sign, "") for sign in "-. "]))


def _ibans() -> Recognize:
    import regex

    # As in Presidio's engine, which sets these flags on every recognizer.
    return matches_of(presidio().IbanRecognizer(regex_flags=regex.DOTALL | regex.MULTILINE | regex.IGNORECASE))


def _phones() -> Recognize:
    known = presidio().PhoneRecognizer
    # Canada's numbers are found with those of the US.
    regions = [region for region in known.DEFAULT_SUPPORTED_REGIONS if region != "CA"]
    recognizers = [matches_of(known(supported_regions=[region])) for region in regions]

    def recognize(window: str) -> Sequence[Match]:
        found: list[Match] = []
        for in_region in recognizers:
            found += in_region(window)
            if any(not _FIVE_DIGITS.search(f"{window[:start]}|{window[stop:]}") for start, stop, _ in found[-1:]):
                break
        return found

    return recognize


def _detector(
    kind: str, clue: int | None, gate: str, recognize: Recognize, context: Sequence[str] = (), **more: Any
) -> Detector:
    return Detector(kind, clue, gate, recognize, any_word(context), **more)


_PHONE_WORDS = (
    "phone",
    "telephone",
    "cell",
    "cellphone",
    "mobile",
    "call",
    *(f"{whose} number" for whose in ("my", "your", "his", "her", "our", "their", "home", "work", "office", "new")),
    "tel",
    "fax",
    "contact",
    "hotline",
)
_SSN_WORDS = ("social security", "ssn", *(f"{whose} social" for whose in ("my", "your", "his", "her")))
_IP = _named("Ip")
_EIGHT_AND_LETTER = r"\d{7}-?[A-Za-z]\b"
DETECTORS = (
    _detector(EMAIL, AT, r"@[\pL\pN_-]+\.[\pL\pN_]", _late(emails), before=96, after=96),
    _detector(
        EMAIL, AT, r"(?i)mail(?: address)?\s{0,2}:", _own(patterns.LABELLED_EMAIL, any_case=True), before=96, after=96
    ),
    _detector(CARD, NUMBER, r"\d(?:[-. ]{0,3}\d){11}", _late(_cards)),
    _detector(IBAN, NUMBER, r"[A-Za-z]{2}\d\d(?:[- ]?[A-Za-z0-9]{4}){2}", _late(_ibans)),
    _detector(NATIONAL_ID, NUMBER, r"\d{3}[- .]?\d\d[- .]?\d{4}\b", _named("UsSsn"), _SSN_WORDS),
    _detector(NATIONAL_ID, NUMBER, r"9\d\d[- ]?\d\d[- ]?\d{4}\b", _named("UsItin"), ["itin", "taxpayer", "tax id"]),
    _detector(NATIONAL_ID, NUMBER, r"\b[A-Z]{2}(?: ?\d\d){3} ?[A-D]\b", _named("UkNino")),
    _detector(NATIONAL_ID, NUMBER, _EIGHT_AND_LETTER, _named("EsNif")),
    _detector(NATIONAL_ID, NUMBER, _EIGHT_AND_LETTER, _named("EsNie")),
    _detector(NATIONAL_ID, NUMBER, r"\b\d{6}[-+A-FU-Y]\d{3}\w\b", _named("FiPersonalIdentityCode")),
    _detector(NATIONAL_ID, NUMBER, r"\b\d{6}-\d{7}\b", _named("KrRrn")),
    _detector(NATIONAL_ID, NUMBER, r"\b(?:\d\d)?\d{6}[-+]\d{4}\b", _named("SePersonnummer")),
    _detector(NATIONAL_ID, NUMBER, r"\b[STFGM]\d{7}[A-Z]\b", _named("SgFin")),
    _detector(NATIONAL_ID, NUMBER, r"\b\d{8}[A-Z]\d{3}\b", _named("DeSocialSecurity")),
    _detector(NATIONAL_ID, NUMBER, r"\.\d{3}-\d\d\b", _own(patterns.CPF)),
    _detector(NATIONAL_ID, TOKEN, r"\b[A-Za-z]{6}\d\d[A-Za-z]\d\d[A-Za-z]\d{3}[A-Za-z]\b", _named("ItFiscalCode")),
    _detector(IP, NUMBER, r"\d\.\d{1,3}\.\d{1,3}\.\d", _IP),
    _detector(IP, COLONS, r"[\da-fA-F]:|:[\da-fA-F]", _IP),
    _detector(
        SECRET, TOKEN, rf"{patterns.TOKEN_PREFIXES}|Bearer |Basic ", _own(*patterns.TOKENS), before=8, after=4096
    ),
    _detector(SECRET, SETTING, "", _own(*patterns.SETTINGS), after=1024),
    _detector(SECRET, AT, "://", _own(patterns.URL_PASSWORD), before=200),
    _detector(SECRET, ARMOR, "PRIVATE KEY", _own(patterns.PRIVATE_KEY), before=1, after=16384),
    # Last, since the first kind wins when two find the same span, and many a number passes for a phone's.
    _detector(PHONE, NUMBER, patterns.PHONES_GATE, _own(*patterns.PHONES, any_case=True)),
    _detector(
        PHONE,
        NUMBER,
        rf"(?i){'|'.join(_PHONE_WORDS)}|{patterns.PHONE_LAYOUT_GATE}",
        _late(_phones),
        _PHONE_WORDS,
        layout=re.compile(patterns.PHONE_LAYOUT),
        before=4,
        after=12,
    ),
)


@cache
def other_detectors() -> dict[str, Detector]:
    """Presidio's remaining pattern recognizers by kind, such as UK_NHS. Having no clues, they read whole texts."""
    classes = [getattr(presidio(), name) for name in sorted(presidio().__all__)]
    built = [found() for found in classes if getattr(found, "PATTERNS", None)]
    return {
        kind: _detector(kind, None, "", matches_of(found), found.context or (), before=256, after=256)
        for found in built
        if (kind := found.supported_entities[0]) not in DEFAULT_KINDS
    }
