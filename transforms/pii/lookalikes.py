"""What recognizers take for personal data and is not: citations, case names, dates, sums, versions and the like."""

import re
from ipaddress import ip_interface

from calve.transforms.pii import patterns
from calve.transforms.pii.kinds import ACCOUNT, CARD, EMAIL, IP, LICENSE, MODEL_KINDS, NATIONAL_ID, PASSPORT, PHONE

_REACH = 80


def _any(*expressions: str) -> re.Pattern[str]:
    return re.compile("|".join(expressions), re.IGNORECASE)


_LABELLED = _any(
    patterns.PHONE_LABEL + r"\Z",
    r"\b(?:ssn|itin|social security|card|cc|ip)(?: no| number)?(?: is)?[\s.:#=/]{0,4}\Z",
    r"\baddress(?: is)?(?:[:=]\s{0,3}| )\Z",
)
_EARLIER_ITEMS = r"(?:\d[\d.-]*(?:\(\w{1,4}\))*(?:[,;]? (?:and|or|to|through)|[,;])\s{1,2})*"
_CODES = r"\b(?-i:WAC|RCW|OAR|OAC|ARM|[DH]?FARS?|COMAR|NMAC|IDAPA|IRM)\b"
"""Those of regulations whose numbers look like a phone's or a computer's."""
_REFERENCE_BEFORE = _any(
    r"(?:[§¶]|\b(?:U\. ?S\. ?C|C\. ?F\. ?R|Stat|Reg|Rev|Ann|pp|Pub\. ?L|sec|art|para)\.|\b(?:USC|CFR|WL|LEXIS"
    r"|(?:doi|is[bs]n(?:-?1[03])?)[:=]?|(?:sub)?sections?|articles?|rules?|regulations?|chapters?"
    rf"|(?:admin\w*\.?|revised|municipal) code(?: r\.)?|(?:admin|civ|ct)\. r\.)|{_CODES}\)?)"
    rf"\s{{0,2}}\(?{_EARLIER_ITEMS}\Z"
)
_NUMBERED_BEFORE = _any(
    r"\b(?:case|docket|civil|action|appeal|patent|application|serial|order|invoice|file|part|model|tracking|reference"
    r"|registration|L\.) ?(?:nos?\b|numbers?|#)[\s.:#]{0,3}\Z",
    r"\b(?:bates|sku|upc|ean|mpn|p/n)(?: (?:nos?|numbers?|stamp(?:ed)?|range))?[\s.:#]{1,3}(?-i:[A-Z]{2,12}[-_])?\Z"
    r"(?<!bates[\s.:#])(?<!bates[\s.:#]{2})(?<!bates[\s.:#]{3})",  # That alone may be a person.
    r"(?:\A|[.;,(] |\n)Nos?\. \Z",
)
_CLAUSE_BEFORE = _any(
    r"\b(?:clauses?|paragraphs?|schedules?|exhibits?|annex|appendix|tables?|figures?|parts?|items?|requirements?)"
    rf"\s{{1,2}}\(?{_EARLIER_ITEMS}\Z",
    r"#section-\Z",
)
_CODE_NEARBY = re.compile(_CODES)
_SUBSECTION_AFTER = re.compile(r"\((?:\d{1,2}|[a-z])\)")
_RULE_NUMBER = re.compile(r"\d52\.2\d\d-\d{4}|(?:\d{3}-0\d\d|1\d\d-\d{3})-0\d{3}|\d{3}-\d{3}\s+(?:19|20)\d\d")
"""A clause of US government contracts; an area code or exchange that no phone has; a range of pages and a year."""
_UNMISTAKABLE = re.compile(r"\+\d+(?![.\d])|\(\d{3}\)")
_CALLED = _any(r"\b(?:call|(?:tele)?phone|fax|mobile|dial|visa|mastercard|amex|card|charged?|refund)s?\b")
_OPERAND = r"(?:[\d)]|(?<![\w'])[a-z])"
_OPERATOR = r"(?: (?:[-+*/=<>^×÷]|plus|minus|times|(?:divided|multiplied) by|mod) |\*\*?|[+^])[-(]{0,3}"
_SUM_BEFORE = re.compile(
    rf"(?:{_OPERAND}{_OPERATOR}|(?:\^|\bsqrt\()[-(]{{0,3}}|(?:\A|[ (])-"
    r"|\b(?i:calculate|solve|simplify|round|divide|multiply|subtract|(?:sum|product) of|(?:answer|sum|product) is) )\Z"
)
_SUM_AFTER = re.compile(rf"(?! [-/] [01]\d ?/ ?\d\d)\)*{_OPERATOR}(?:\d|[a-z]\b)")
"""But not a card's date of expiry."""
_SENTENCE_END = re.compile(r'["\n]|(?<=[.?!]) ')
_TERM = re.compile(r"[-+(]? ?\d+(?:[./]\d+)?\)?|.* [-+/] .*")
_SUM_WORDS = _any(
    r"\b(?:prime(?=\?| numbers?\b| factors?\b)|composite|divi(?:sors?|sible)|remainder when|base \d+|denominator"
    r"|(?:factors?|multiple|digit|(?:square|cube) root) of|factorial|nearest integer"
    r"|(?:(?:in|de)creasing|(?:a|de)scending) order)\b"
)
_AMOUNT_BEFORE = _any(r"(?:[$€£¥₹]|\b(?:USD|EUR|GBP|CHF|SEK|Rs\.?)) ?\Z", r"\d\.\Z")
_AMOUNT_AFTER = _any(
    r" ?(?:%|[$€£¥₹](?! ?\d)|(?:USD|EUR|GBP|CHF|SEK|kr|dollars|euros)\b(?! ?\d))", r"\.\d|,\d{3}\b(?![-. ]?\d{3})"
)
_YEAR = r"(?:1[5-9]|20)\d\d"
_NUMBER_SHAPES = _any(
    rf"\(?(?:[0-3]?\d([-./])[0-3]?\d\1{_YEAR}|{_YEAR}([-./])[01]?\d\2[0-3]?\d)(?![-.]?\d).*",  # A date
    rf"\(?(?:[01]?\d[./])?{_YEAR} ?[-–] ?[01]?\d[./]{_YEAR}\)?|\(?[01]?\d[./]{_YEAR} ?[-–] ?{_YEAR}\)?",  # Months
    r"\(?[0-3]\d[-./][0-3]\d[-./]\d\d\)?",
    rf"\(?{_YEAR}(?:[-–/() ]{{1,3}}{_YEAR})+\)?",  # Years
    r"[-+(]?(?:\d+\.\d+|[1-9]\d{0,2}(?:\.\d{3})+|[1-9]\d{0,2}(?: \d{3})* 000)",  # An amount
    r"[-+]?\d{1,3}\.\d\d?(?: [-+]?\d{1,3}\.\d\d?)+",  # A row of decimals
    r"\(?97[89](?:[- ]?\d){10}|\(?(?=.{13}\Z)\d{1,5}-\d{1,7}-\d{1,7}-\d",  # An ISBN
)
_PLAIN_SHAPES = _any(
    rf"\d\d?([-./])\d\d?\1(?:{_YEAR})|{_YEAR}([-./])\d\d?\2\d\d?|{_YEAR}(?:[-/ ](?:{_YEAR}|\d\d))+|\d+\.\d\d?"
    r"|\d{1,3}(?:[ .]\d{3})*[ .]000|\d{1,3}(?:\.\d{1,3}){3}"
)
_VERSION_BEFORE = re.compile(
    r"(?i:versions?|\b(?:versão|versión|ver|v|released?|build|firmware|driver|revision|rev))[\s.:=\"'(]{0,4}\Z"
    r"|(?:[=~]=|\b[A-Z][A-Za-z]+/|\d\.)\Z"
)
_VERSION_AFTER = _any(r"\.\d{1,2}\b", r"[-.](?:alpha|beta|rc|dev|final|release|snapshot|jar|tar|zip|exe|whl)\d*\b")
_NETWORK_WORDS = _any(
    r"(?<![a-z])(?:ips?|ipv4|inet|addr|address(?:es)?|hosts?|(?:name)?servers?|dns|ping|ssh|gateway|router|proxy|subnet"
    r"|mask|port|connect\w*|log(?:ged|in|s)?|requests?|traffic|attack\w*|(?-i:GET|POST))(?![a-z])",
    "://|@",
)
# As in example.com/@a.name, react@16.4.2 and git@example.com
_LINK_OR_PACKAGE = re.compile(r"/@|@\d+(?:\.\d+){1,2}(?:-[\w.]+)?\Z|\A(?:git|hg)@")
# A UUID, a hash or a DOI
_ID = _any(r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}", r"(?=\d*[a-f])[\da-f]{24,}", r"\b10\.\d{4,5}/\S+")
_IN_A_PATH = re.compile(r"(?:[A-Za-z:]/|\A/)\S*\Z|[A-Za-z]_\Z")
_FILE_ENDING = re.compile(r"[\w-]*\.[a-z][a-z\d]{1,6}\b|/")
_ID_BEFORE = _any(r"(?<![a-z])(?:ids?|[ug]uid|hash|key|timestamp|time|seed|origin)[\"']?\s?[:=]\s?[\"']?[\w-]*\Z")
_PERSONAL_LAYOUT = re.compile(
    r"\+\d.*|(?:1[-. ])?\(?\d{3}[-.) ]{1,2}\d{3}[-. ]\d{4}|\d{3}-\d\d-\d{4}|\d{4}(?:[- ]\d{4,6}){2,3}|.*[A-Za-z].*"
)
"""What tells of a person even within a link or a file's name."""
_ISSUED = re.compile(
    r"4\d{12}(?:\d{3}){0,2}|(?:5[1-5]|2[2-7]|35)\d{14}|(?:3[47]\d\d|1800|2131)\d{11}|3[068]\d{12}|(?:5[06-8]|6\d)\d{10,17}"
)
_PARTY_BEFORE = re.compile(r"(?:\b(?:v\.?|vs\.?|In re|Ex parte|ex rel\.) )(?:[A-Z][\w.,'&-]* |of |the |and ){0,5}\Z")
_PARTY_AFTER = re.compile(r"[.,]?(?: [A-Z][\w.,'&-]*| of| the| and| et al\.,?| ex rel\.){0,5} vs?\.? [A-Z]")


def is_lookalike(kind: str, text: str, start: int, stop: int) -> bool:
    before, value, after = text[max(start - _REACH, 0) : start], text[start:stop], text[stop : stop + _REACH]
    if kind in MODEL_KINDS:
        return bool(" v. " in value or _PARTY_BEFORE.search(before) or _PARTY_AFTER.match(after))
    if kind == EMAIL:
        return bool(_LINK_OR_PACKAGE.search(value))
    if kind == IP and _is_nobodys(value):
        return True
    if kind not in (PHONE, CARD, NATIONAL_ID, IP) or _LABELLED.search(before):
        return False
    if _is_reference(kind, before, value, after) or _is_arithmetic(before, value, after):
        return True
    if kind != IP and _is_part_of_an_id(before, value, after):
        return True
    if kind == NATIONAL_ID and re.search(r"\d{3}-\Z", before) and re.match(r"-\d", after):
        return True  # The middle of a longer number.
    if kind == CARD and value.isdigit() and not _ISSUED.fullmatch(value):
        return True  # One in ten of all long numbers has a card's checksum.
    if kind == CARD and len(groups := re.split("[-. ]", value)) > 1 and len(groups[0]) != 4:
        return True  # Neighbouring numbers, as in a table. Every card's first group has four digits.
    if kind == IP:
        return _is_code(value) if ":" in value else _is_version(before, value, after)
    is_amount = _AMOUNT_BEFORE.search(before) or (_AMOUNT_AFTER.match(after) and not _UNMISTAKABLE.match(value))
    return bool(is_amount or _NUMBER_SHAPES.fullmatch(value))


def is_plainly_no_identifier(text: str, start: int, stop: int, kind: str) -> bool:
    """For a value that has a label, as in "the account: 2019-2020" or "license 12500.00"."""
    return kind in (NATIONAL_ID, ACCOUNT, PASSPORT, LICENSE) and bool(
        _PLAIN_SHAPES.fullmatch(text, start, stop) or _AMOUNT_AFTER.match(text, stop)
    )


def _is_reference(kind: str, before: str, value: str, after: str) -> bool:
    if _UNMISTAKABLE.match(value):
        return False
    if kind == CARD:
        return bool(_NUMBERED_BEFORE.search(before))
    if _REFERENCE_BEFORE.search(before) or _NUMBERED_BEFORE.search(before) or _SUBSECTION_AFTER.match(after):
        return True
    if kind == IP:
        return bool(_CLAUSE_BEFORE.search(before))
    return bool((_RULE_NUMBER.fullmatch(value) or _CODE_NEARBY.search(before)) and not _CALLED.search(before))


def _is_arithmetic(before: str, value: str, after: str) -> bool:
    if not _TERM.fullmatch(value) or _CALLED.search(before.rpartition("\n")[2]):
        return False
    if value[0] == "+":  # A sign after a term, and not a country's code.
        if re.search(r"\d\n *\Z", before) and re.match(r"\n *[-_=]{3}", after):
            return True
        return bool(re.search(rf"{_OPERAND} ?\Z", before) and (value[1] == " " or before[-1] != " "))
    sentence = _SENTENCE_END.split(before)[-1] + _SENTENCE_END.split(after)[0]
    return bool(_SUM_BEFORE.search(before) or _SUM_AFTER.match(after) or _SUM_WORDS.search(sentence))


def _is_nobodys(value: str) -> bool:
    try:
        address = ip_interface(value).ip
    except ValueError:
        return False
    return address.is_loopback or address.is_unspecified or value.startswith("255.")  # The last is a mask.


def _is_part_of_an_id(before: str, value: str, after: str) -> bool:
    head, tail = re.split(r"[\s\"'<>]", before)[-1], re.split(r"[\s\"'<>]", after)[0]
    if any(
        found.start() < len(head + value) and len(head) < found.end() for found in _ID.finditer(head + value + tail)
    ):
        return True
    is_in_name = _IN_A_PATH.search(head) or _FILE_ENDING.match(tail) or _ID_BEFORE.search(before)
    return bool(is_in_name) and not _PERSONAL_LAYOUT.fullmatch(value)


def _is_code(address: str) -> bool:
    """As in `Face::add` or `values[1::2]`. No address in use is so short."""
    groups = [group for group in address.split(":") if group]
    return (
        "." not in address and len(groups) < 3 and not re.match(r"(?i)(?:[23][0-9a-f]{3}|f[cde][0-9a-f]{2}):", address)
    )


def _is_version(before: str, address: str, after: str) -> bool:
    if _VERSION_BEFORE.search(before) or _VERSION_AFTER.match(after):
        return True
    parts = [int(part) for part in re.split("[./]", address)]
    # Such numbers are nearly always a version or a numbered clause, unless the text is about networks.
    is_small = sorted(parts)[2] <= 20 and (parts[0] < 100 or re.search(r"\w [A-Z]\w+ \Z", before))
    is_heading = max(parts) < 60 and re.search(r"(?:\A|\n|\bsee) *\Z", before) and re.match(r"\)|\.? +[A-Z]", after)
    is_likely = (is_small or is_heading or parts[0] == 0) and parts[:2] not in ([10, 0], [192, 168], [172, 16])
    sentence = re.split(r"[.;]\s", before)[-1]
    return bool(is_likely) and not _NETWORK_WORDS.search(sentence) and not re.match(r":\d", after)
