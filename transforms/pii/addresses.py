"""Expressions for street addresses, for the `regex` package. Each ends where it is sure that the address still runs."""

import re

_COMMON_TYPES = "street|st|road|rd|avenue|ave|lane|ln|drive|dr|boulevard|blvd"
STREET_TYPES = (
    f"{_COMMON_TYPES}|court|ct|place|pl|way|terrace|circle|parkway|pkwy|highway|hwy|square|plaza|trail|close|crescent"
    "|gardens|row|loop|pike|alley|mews|grove|broadway|route|turnpike|freeway|expressway|cir|ter|trl|sq|cres|parade|quay"
    "|cove|path|run|ridge|hollow|heights|crossing|bend|landing|walk|commons|trace|glen|wharf"
)

_GAP = r"(?: {1,2}| ?\r?\n[ \t]{0,40})"
_SEPARATOR = rf"(?:\.?,{_GAP}?|{_GAP})"
_WORD = r"(?:(?:\p{Lu}|St|Mt|Ft|Dr|Jr)\.|\p{Lu}[\p{L}'’-]{0,30}+|\d{1,3}(?i:st|nd|rd|th)\b)"
_NAME = rf"(?:{_WORD}|(?:d[aeiou]s?|del|della|der|l[aeo]s?|van|von)\b|[dl]['’]\p{{L}}+)"
_NUMBER = r"\d{1,6}[A-Za-z]?(?:[-/]\d{1,5}[A-Za-z]?)?\b"
_UNIT = (
    r"(?:(?:(?i:apartment|apt|suite|ste|unit|flat|floor|room|building|bldg)\b\.? ?#?|# ?)"
    r"(?:\d[\w-]{0,6}|[A-Z]\d{0,4})\b|\d{1,3}(?i:st|nd|rd|th) (?i:floor))"
)
_DWELLING = r"(?:Apt|Apartment|Flat)\.? #?[\dA-Z]\d*[A-Z]?\b"
_POSTCODE = (
    r"(?:\d{5}(?:-\d{3,4})?|[A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z]{2}|[A-Z]\d[A-Z] ?\d[A-Z]\d"
    r"|(?:NSW|VIC|QLD|TAS|ACT|[WS]A) \d{4})\b(?![-.,/]\d)"
)
_DIRECTION = r"(?:\.?,? (?:[NS]\.?[EW]|[NSEW](?=\.?,)|(?:North|South|East|West)(?=,))\b)?"
_ENGLISH = (
    rf"{_NUMBER}(?:{_GAP}{_WORD}){{0,5}}{_GAP}(?=\p{{Lu}})(?!(?<=\d\s+)(?i:street|court|place|way|run)\b)"
    rf"(?i:{STREET_TYPES})\b(?:(?<=(?i:highway|hwy|route|county road)) \d{{1,4}}\b)?{_DIRECTION}"
)
_LOWER_NAME = rf"{_NUMBER}(?: (?!the |an? |of |on |in )[a-z]{{2,20}}){{1,3}}"
_LOWER_CASE = (
    rf"{_LOWER_NAME} (?:(?:{STREET_TYPES})(?:,? [a-z]{{2,20}}| \d{{1,4}}\b){{1,6}}? \d{{5}}|{_COMMON_TYPES})\b"
)
_BOX = r"(?i:p\.? ?o\.? box|post office box|postfach|(?:psc|unit) \d{1,5},? box) \d{1,6}\b"
_TYPE_FIRST = r"(?i:rue|avenue|boulevard|chemin|allée|via|viale|piazza|corso|calle|avenida|av\.|plaza|rua|ulica|ul\.)"
_TYPE_LAST = r"(?:stra(?:ße|sse|at)|str\.|weg|gasse|platz|allee|laan|gatan?|vägen|vej|gade|veien|katu|tie)"
_OTHER = (
    rf"{_NUMBER},? {_TYPE_FIRST}(?: {_NAME}){{1,6}}|{_TYPE_FIRST}(?: {_NAME}){{1,6}},? {_NUMBER}"
    rf"|(?:{_WORD} )?\p{{Lu}}[\p{{L}}-]{{0,30}}(?<=(?i:{_TYPE_LAST})|[Ss]tr)\.? {_NUMBER}"
    r"|\p{Han}{2,24}[路街道巷]\d{1,5}[号號](?:[\p{Han}\d]{0,12}\d[室楼樓])?"
)
_UNITS = rf"(?:\.?{_SEPARATOR}{_UNIT}){{0,2}}"
_PLACE_WORD = rf"{_SEPARATOR}(?:{_WORD}|[A-Z]\.?[A-Z]\.|Box \d{{1,4}})"
_TO_POSTCODE = rf"(?:{_PLACE_WORD}){{0,7}}?{_SEPARATOR}{_POSTCODE}"

STREET = rf"(?:{_UNIT},? )?(?:{_ENGLISH}|{_LOWER_CASE}|{_BOX}|{_OTHER}){_UNITS}(?:{_TO_POSTCODE})?"
"""One that has a word for a street."""
ANY_STREET = (
    rf"(?!(?i:section|rule|article|chapter|page|exhibit|schedule|line|see|same)\b)"
    rf"(?=[^\n,]{{0,40}}\p{{L}}{{4}})"
    rf"(?:(?:{_NUMBER} ){{1,2}}{_WORD}(?: {_NAME}){{0,4}}(?: {_NUMBER})?|{_WORD}(?: {_NAME}){{0,4}} {_NUMBER})"
    rf"{_UNITS}(?:{_TO_POSTCODE}|(?=[,.;]?(?:\s*\n|\s*\Z)|, ))"
)
"""A name and a number, which only a label makes an address."""
UNNUMBERED = rf"{_WORD}(?=[^\n,]{{1,60}}[\n,])(?:{_PLACE_WORD}){{2,12}}?{_SEPARATOR}{_POSTCODE}"
"""A house's name or a number in words, with a town and a postcode."""
_PREMISES = r"(?i:premises|property|parcel|building|offices?|business|facility|store|located|situated|known as)\b"
POSTAL = (
    rf"(?<![\w.,§$/-])(?=[\dPpU])(?<!\b{_PREMISES}[^\n.]{{0,30}})(?:{_ENGLISH}|{_BOX})"
    r"(?=[^,\n\d]{0,40}(?:[,\n]|\d+[,\n]\D|\b[A-Z]{2} \d{5}\b))"
    rf"(?:{_UNITS}{_TO_POSTCODE}|(?=\.?,? {_DWELLING}){_UNITS})"
)
"""One that needs no label, since it has a postcode or a flat. The premises that a text is about are left."""
CONTINENTAL = rf"(?<![\w.,§$/-])(?<!\b{_PREMISES}[^\n.]{{0,30}})(?:{_OTHER}){_UNITS}{_SEPARATOR}\d{{4,5}}\Z"
"""The same where the postcode comes before the town. It is for a text that ends with the postcode."""
ENDING_AHEAD = re.compile(rf"\.?,? {_DWELLING}|[\D\d]{{0,160}}?(?<!\w){_POSTCODE}")
