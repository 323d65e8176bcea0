"""Dates and numbers as people write them, through a source's CAST."""

import datetime
from decimal import Decimal

import pytest

from calve.catalog.errors import CalveError, Place
from calve.sql.parsing import SqlText
from calve.sql.raw_fields import compile_raw
from calve.sql.raw_values import evaluate

DAY = datetime.date(2021, 4, 25)


def value_of(sql, field):
    ((_, values),) = evaluate(compile_raw(SqlText(sql, Place("job.yaml")), lenient_casts=True), [[field]])
    return values[0].as_py()


@pytest.mark.parametrize(
    "text",
    [
        *("2021-04-25", " 2021/4/25 ", "2021.04.25", "20210425", "2021年4月25日", "2021-04-25T23:10:00"),
        *("25/04/21", "25-04-21", "4/25/21", "04/25/2021", "25.4.2021", "25.04.21", "25/04/2021 14:30"),
        *("25 April 2021", "April 25th, 2021", "25-Apr-21", "Apr 25, 21", "Sunday, 25 APR 2021", "44311", DAY),
    ],
)
def test_dates(text):
    assert value_of("CAST(day AS DATE)", text) == DAY


@pytest.mark.parametrize(
    ("sql", "text", "expected"),
    [
        ("day::DATE", "01.02.2021", datetime.date(2021, 2, 1)),
        ("day::DATE", "3/3/99", datetime.date(1999, 3, 3)),
        ("day::DATE", "0800-12-25", datetime.date(800, 12, 25)),
        ("CAST(trim(day, '*') AS DATE)", "*25/04/21", DAY),
        ("strptime(day, '%d/%m/%Y')::DATE", "01/02/2021", datetime.date(2021, 2, 1)),
        *(("day::DATE", text, None) for text in ("2021", "April 2021", "18742", "99/04/31", "31/02/21", "soon", None)),
        ("TRY_CAST(day AS DATE)", "01/02/2021", None),
        ("day::TIMESTAMP", "4/25/2021 3:05 PM", datetime.datetime(2021, 4, 25, 15, 5)),
        ("day::TIMESTAMP", "2021-04-25 12:05 am", datetime.datetime(2021, 4, 25, 0, 5)),
        ("epoch(day::TIMESTAMPTZ)", "Sun, 25 Apr 2021 02:00:00 +0200", 1619308800),
        *(("n::DOUBLE", text, 1234.5) for text in ("1234.5", "1234,5", "1,234.5", "1.234,50", "1\xa0234,5", "1'234.5")),
        *(("n::BIGINT", text, 1234567) for text in ("1,234,567", "1.234.567", "12,34,567", "1 234 567", "1234567.0")),
        *(("n::DOUBLE", text, -40.5) for text in ("(40.50)", "40,5-", "-$40.5", "-\uff14\uff10.5 €")),
        ("n::DOUBLE", "1.234", 1.234),
        ("n::DOUBLE", "\u22120,125", -0.125),
        ("n::DOUBLE", "1e-3", 0.001),
        ("n::DECIMAL(6, 2)", "2,75", Decimal("2.75")),
        ("n::INT", "1,234", 1234),
        ("n::INT", 1.234, 1),
        ("n::INT", True, 1),
        *(("n::DOUBLE", text, None) for text in ("1,2,3", "12%", "1.2.3", "4 5")),
        ("n > 1", "1,5", True),
        ("day >= '2021-01-01'", "25/04/1999", False),
        ("day BETWEEN '2021-01-01' AND '2025-01-01'", "13/01/2024", True),
    ],
)
def test_values(sql, text, expected):
    assert value_of(sql, text) == expected


@pytest.mark.parametrize(
    ("sql", "text", "cause"),
    [
        ("day::DATE", "01/02/2021", "day or its month first"),
        ("day::TIMESTAMP", "1-2-21 9:00", "day or its month first"),
        ("n::DOUBLE", "1,234", "decimal mark or a thousands mark"),
        ("n::INT", "1.234", "decimal mark or a thousands mark"),
        ("n > 1", "1,234", "decimal mark or a thousands mark"),
    ],
)
def test_what_can_be_read_in_two_ways_is_refused(sql, text, cause):
    with pytest.raises(CalveError, match=f"job.yaml: In (day|n): The .* '{text}' may have .*{cause}"):
        value_of(sql, text)
