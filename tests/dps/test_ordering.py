from types import SimpleNamespace

import numpy as np
import pytest

from dps_core.dps.curves import Curve
from dps_core.dps.ordering import Ordering
from dps_core.errors import InputError


def model(curves, replicates):
    bootstrap = SimpleNamespace(replicates=replicates)
    scales = {"MMSE": SimpleNamespace(limits=(11, 40)), "TAU": SimpleNamespace(limits=(0, np.inf))}
    estimates = SimpleNamespace(design=SimpleNamespace(scales=scales))
    return SimpleNamespace(
        marker_names=list(scales), curves=curves, bootstrap=bootstrap, estimates=estimates
    )


def curves(mmse, tau):
    return Curve(a=-20, b=1, c=mmse, d=30), Curve(a=2, b=0.5, c=tau, d=4, log=True)


def test_inflection_points_are_ordered_with_intervals_and_probabilities():
    replicates = [curves(3, tau) for tau in np.linspace(0.04, 3.96, 99) + 0.001]
    ordering = Ordering.by_inflection(model(curves(3, 2), replicates))
    assert list(ordering.scores.index) == ["TAU", "MMSE"]
    assert ordering.intervals().loc["TAU"].tolist() == pytest.approx([2, 0.201, 3.801])
    assert ordering.probabilities().loc["TAU", "MMSE"] == pytest.approx(74 / 99)
    assert ordering.probabilities().loc["MMSE", "TAU"] == pytest.approx(25 / 99)


def test_cut_points_can_reverse_the_order():
    cuts = {"TAU": np.exp(5), "MMSE": 28}
    table = Ordering.by_cut_points(model(curves(3, 2), []), cuts).intervals()
    assert table["score"].to_dict() == pytest.approx({"MMSE": 3 - np.log(9), "TAU": 2})
    assert table.index[0] == "MMSE"
    assert table["low"].isna().all()


@pytest.mark.parametrize(
    ("name", "value", "score"),
    [
        ("MMSE", 31, -np.inf),
        ("MMSE", 5, np.inf),
        ("MMSE", 10.5, np.inf),  # on the sigmoid, but under the floor
        ("TAU", 0, -np.inf),
        ("TAU", 1e4, np.inf),
    ],
)
def test_a_cut_point_that_is_never_crossed(name, value, score):
    ordering = Ordering.by_cut_points(model(curves(3, 2), [curves(3, 2)] * 3), {name: value})
    assert ordering.intervals().loc[name].tolist() == [score] * 3


@pytest.mark.parametrize("cuts", [{"ADAS": 1}, {"TAU": np.nan}])
def test_bad_cut_points_are_refused(cuts):
    with pytest.raises(InputError, match=next(iter(cuts))):
        Ordering.by_cut_points(model(curves(3, 2), []), cuts)
