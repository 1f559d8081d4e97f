"""When a patient is likely to reach a diagnosis, or a marker a level."""

from dataclasses import dataclass

import numpy as np

from dps_core.errors import InputError
from dps_core.evaluation.patient.outlook import Outlook
from dps_core.model.base import INTERVAL
from dps_core.records import Floats


@dataclass(frozen=True)
class Crossing:
    """`chances` is the probability of having crossed by each of `years`."""

    what: str
    years: Floats
    chances: Floats
    measured_past: bool = False  # the latest result is already beyond the level

    @property
    def likely_times(self) -> list[float | None]:
        """The start of the 90% range, the median, and the end of the range."""
        return [self.when(level) for level in (INTERVAL[0], 0.5, INTERVAL[1])]

    def when(self, chance: float) -> float | None:
        """The years until `chance` is reached; None if that is past the horizon."""
        after = int(np.searchsorted(self.chances, chance))
        if after in (0, len(self.years)):
            return None if after else 0.0
        between = slice(after - 1, after + 1)
        return float(np.interp(chance, self.chances[between], self.years[between]))


def diagnosis_crossing(outlook: Outlook, diagnosis: str | None = None) -> Crossing:
    """Of `diagnosis` or a worse one; by default, the one after the patient's."""
    diagnoses, chances = outlook.model.cohort.diagnoses, outlook.probabilities
    if chances is None or np.isnan(chances[-1]).any():
        raise InputError("The cohort cannot say when this diagnosis changes. Choose a test.")
    if not diagnosis and outlook.stage == len(diagnoses) - 1:
        raise InputError(f"{diagnoses[-1]} is the last stage. Choose a test as the threshold.")
    current = outlook.stage if outlook.stage >= 0 else int(chances[outlook.now].argmax())
    stage = diagnoses.index(diagnosis) if diagnosis else min(current + 1, len(diagnoses) - 1)
    reached = np.maximum.accumulate(chances[outlook.now :, stage:].sum(axis=1))
    what = diagnoses[stage] + (" or worse" if stage < len(diagnoses) - 1 else "")
    return Crossing(what, outlook.years, reached)


def marker_crossing(outlook: Outlook, name: str, level: float) -> Crossing:
    """Of the marker's underlying level, so that one bad day does not count."""
    index = outlook.model.marker_names.index(name)
    marker, sign = outlook.model.markers[index], outlook.worsening[index]
    lower = -np.inf if marker.lower is None else marker.lower
    upper = np.inf if marker.upper is None else marker.upper
    if not lower <= level <= upper:
        raise InputError(f"{marker.title} cannot be {level:g}: choose a level on its scale.")

    def beyond(values: Floats) -> np.ndarray:
        return values >= level if sign > 0 else values < level

    crossed = np.maximum.accumulate(beyond(outlook.paths.expected[outlook.now :, index]), axis=0)
    latest = outlook.patient.visits[name].dropna().to_numpy()[-1:]
    amount = f"{level:g} {marker.unit}".strip()
    what = f"{marker.label or name} is " + (f"{amount} or above" if sign > 0 else f"below {amount}")
    return Crossing(what, outlook.years, crossed.mean(axis=1), bool(beyond(latest).any()))
