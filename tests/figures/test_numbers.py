import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dps_core.figures.numbers import interval, number, p_value, with_error


@given(st.floats(-1e12, 1e12, allow_subnormal=False))
def test_a_printed_number_reads_back_to_three_digits(value):
    text = number(value).replace("−", "-").replace(",", "")
    assert float(text) == pytest.approx(value, rel=0.005, abs=0)


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (29.712, 0.0927, "29.712 (0.093)"),
        (-1226.6, 58.5, "−1,227 (58)"),
        (-0.001, 0.5, "0.00 (0.50)"),
        (3.14159, math.nan, "3.14"),
        (2, 0, "2.00 (0)"),
    ],
)
def test_a_value_has_as_many_decimals_as_its_error(value, error, text):
    assert with_error(value, error) == text


def test_what_is_unknown_or_unbounded_is_not_a_number():
    assert [interval(math.nan, 1), interval(-math.inf, 1, 1)] == ["–", "−∞ to 1.0"]
    assert [p_value(0.0), p_value(0.0304)] == ["< 0.001", "0.030"]
