"""Numbers as people write them, such as 500M or 1.5GB."""

import re
from collections.abc import Mapping
from decimal import Decimal

COUNTS = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "t": 10**12}
BYTES = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}


def read_amount(text: str, units: Mapping[str, int]) -> int | None:
    """None if it is not a number with one of the `units`, or if a comma in it could be a decimal comma."""
    if "," in text and not re.fullmatch(r"[1-9][0-9]{0,2}(?:,[0-9]{3}|(?:,[0-9]{3}){2,} ?[A-Za-z]*)", text):
        return None
    match = re.fullmatch(r"([0-9]{1,30}(?:\.[0-9]+)?(?:e[0-9]{1,2})?) ?([a-z]*)", re.sub("[_,]", "", text.lower()))
    return int(Decimal(match[1]) * units[match[2]]) if match and match[2] in units else None
