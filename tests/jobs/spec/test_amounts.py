import pytest

from calve.jobs.spec.amounts import COUNTS, read_amount


@pytest.mark.parametrize(
    ("text", "amount"),
    [("1.5B", 1_500_000_000), ("1,500", 1500), ("1,500,000k", 1_500_000_000), ("1_000 k", 10**6)]
    + [(text, None) for text in ("1,5B", "1,500B", "0,500", "15,00", "1.500,5")],
)
def test_a_comma_that_may_be_a_decimal_one_is_refused(text, amount):
    assert read_amount(text, COUNTS) == amount
