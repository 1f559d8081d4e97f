import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dps_core.model.fastmath import exp, log


@settings(max_examples=300)
@given(st.floats(-300, 300))
def test_exp(x):
    assert exp(x) == pytest.approx(math.exp(x), rel=2e-13, abs=0)


@settings(max_examples=300)
@given(st.floats(1e-300, 1e300))
def test_log(x):
    assert log(x) == pytest.approx(math.log(x), rel=2e-13, abs=1e-13)


def test_exp_saturates():
    assert (exp(-1e9), exp(1e9)) == (exp(-300.0), exp(300.0))
