"""Reads a date as the period that it names: a year, a month, a day or a moment."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import NamedTuple

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_NAMED = {name[:length]: number for number, name in enumerate(_MONTHS, 1) for length in (3, 4, 9)}
_DAY, _YEAR = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?", r"(?P<year>[12]\d{3})"
_LAYOUTS = [
    re.compile(layout, re.IGNORECASE | re.ASCII)
    for layout in (
        rf"{_YEAR}(?:[-/.](?P<month>\d{{1,2}})(?:[-/.]{_DAY})?)?",
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)",
        rf"{_YEAR} ?[年년](?: ?(?P<month>\d{{1,2}}) ?[月월](?: ?{_DAY} ?[日일])?)?",
        rf"(?:[a-z]+day,? )?(?P<month>[a-z]+)\.?,? (?:{_DAY},? )?{_YEAR}",
        rf"(?:[a-z]+day,? )?{_DAY}\.?(?: of)?[ -](?P<month>[a-z]+)\.?,?[ -]{_YEAR}",
        rf"{_DAY}\.(?P<month>\d{{1,2}})\.{_YEAR}",
    )
]
_EITHER_ORDER = re.compile(rf"(\d{{1,2}})[-/](\d{{1,2}})[-/]{_YEAR}", re.ASCII)
_EPOCH = re.compile(r"(1\d{9}|[6-9]\d{8})(?:\d{3}|\.\d+)?", re.ASCII)
"""Seconds or milliseconds, from 1989 to 2033."""
_LONGEST = 60


class Period(NamedTuple):
    start: datetime
    end: datetime
    """The first moment after it."""


def read_date(value: str) -> Period | None:
    """In UTC. None for what is no date, and for 01/02/2003, which may be in January or in February."""
    value = " ".join(value.split())
    if len(value) <= _LONGEST:
        with suppress(ValueError, OverflowError):
            return _calendar_period(value) or _moment(value)
    return None


def _calendar_period(value: str) -> Period | None:
    if either := _EITHER_ORDER.fullmatch(value):
        month, day = sorted(map(int, either.group(1, 2)))
        return _period(int(either["year"]), month, day) if day > 12 or day == month else None
    for layout in _LAYOUTS:
        if found := layout.fullmatch(value):
            number = int(_NAMED.get(found["month"].lower(), found["month"])) if found["month"] else None
            return _period(int(found["year"]), number, int(found["day"]) if found["day"] else None)
    return None


def _period(year: int, month: int | None, day: int | None) -> Period:
    if month is None:
        return Period(datetime(year, 1, 1), datetime(year + 1, 1, 1))
    if day is None:
        return Period(datetime(year, month, 1), datetime(year + month // 12, month % 12 + 1, 1))
    return Period(start := datetime(year, month, day), start + timedelta(days=1))


def _moment(value: str) -> Period | None:
    if epoch := _EPOCH.fullmatch(value):
        moment = datetime.fromtimestamp(int(epoch[1]), UTC)
    elif re.match(r"[12]\d{3}[-/]?\d\d[-/]?\d\d[T ]\d", value):
        moment = datetime.fromisoformat(re.sub(r" ?(?:UTC|GMT)$", "", value.replace("/", "-")))
    elif re.search(r"[a-z] [12]\d{3} \d\d?:", value, re.IGNORECASE):
        moment = parsedate_to_datetime(value)
    else:
        return None
    # Midnight is how a database writes a day whose time it does not know.
    is_day = not (moment.hour or moment.minute or moment.second)
    start = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    return Period(start, start + (timedelta(days=1) if is_day else timedelta(seconds=1)))
