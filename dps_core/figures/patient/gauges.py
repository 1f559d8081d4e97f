"""A statement at a glance: a range and a point on a labelled line."""

from dataclasses import dataclass

from dps_core.evaluation.patient.crossing import Crossing
from dps_core.evaluation.patient.outlook import Estimate
from dps_core.model.base import INTERVAL


@dataclass(frozen=True)
class Gauge:
    """Every place is a share of the line's length."""

    low: float
    high: float
    point: float | None
    labels: dict[float, str]


def pace_gauge(pace: Estimate, typical: float) -> Gauge:
    reach = 1.25 * max(pace.high - typical, typical - pace.low) or 1.0
    point, low, high = (0.5 + (each - typical) / (2 * reach) for each in pace)
    return Gauge(low, high, point, {0: "slower", 0.5: "typical", 1: "faster"})


def visit_gauge(worse_than: float) -> Gauge:
    return Gauge(*INTERVAL, worse_than, {0: "better", 0.5: "projected", 1: "worse"})


def crossing_gauge(crossing: Crossing) -> Gauge | None:
    """None if the crossing's whole range is behind the patient, or past the horizon."""
    horizon = crossing.years[-1]
    earliest, middle, latest = crossing.likely_times
    if earliest is None or latest == 0:
        return None
    return Gauge(
        earliest / horizon,
        1.0 if latest is None else latest / horizon,
        None if middle is None else middle / horizon,
        {0: "now", 0.5: f"{horizon / 2:g}", 1: f"{horizon:g} years"},
    )
