"""When a patient is likely to reach a diagnosis, or a marker a level."""

import re
from dataclasses import dataclass

import numpy as np

from dps_core.cohort.cohort import ONSET_COLUMNS
from dps_core.cohort.diagnoses import AFTER_ONSET
from dps_core.cohort.names import key
from dps_core.errors import InputError
from dps_core.evaluation.patient.outlook import Outlook
from dps_core.model.base import INTERVAL, ProgressionModel
from dps_core.records import Floats

_DEMENTIA = re.compile(r"(age(at|of)?)?dem(entia)?(onset|dx|diagnosis)?(age)?")


@dataclass(frozen=True)
class Crossing:
    """`chances` is the probability of having crossed by each of `years`."""

    what: str
    years: Floats
    chances: Floats
    result_past: float | None = None  # the latest result, if it is already beyond the level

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
    what = diagnosis_in_words(outlook.model, diagnoses[stage])
    what += " or worse" if stage < len(diagnoses) - 1 else ""
    return Crossing(what, outlook.years, reached)


def marker_crossing(outlook: Outlook, name: str, level: float) -> Crossing:
    """Of the marker's underlying level, so that one bad day does not count.

    A yes/no or ordinal marker has only its results, so there it is their chance at a visit.
    """
    index = outlook.model.marker_names.index(name)
    marker, sign = outlook.model.markers[index], outlook.worsening[index]
    lower = -np.inf if marker.lower is None else marker.lower
    upper = np.inf if marker.upper is None else marker.upper
    if not lower <= level <= upper:
        raise InputError(f"{marker.title} cannot be {level:g}: choose a level on its scale.")

    def beyond(values: Floats) -> np.ndarray:
        return values >= level if sign > 0 else values < level

    if outlook.model.levels_of(name):
        chances = beyond(outlook.paths.measured[outlook.now :, index]).mean(axis=1)
    else:
        crossed = np.maximum.accumulate(beyond(outlook.paths.expected[outlook.now :, index]))
        chances = crossed.mean(axis=1)
    latest = outlook.patient.visits[name].dropna().to_numpy()[-1:]
    amount = f"{level:g} {marker.unit}".strip()
    what = f"{marker.label or name} is " + (f"{amount} or above" if sign > 0 else f"below {amount}")
    past = float(latest[0]) if beyond(latest).any() else None
    return Crossing(what, outlook.years, np.maximum.accumulate(chances), past)


def diagnosis_in_words(model: ProgressionModel, diagnosis: str) -> str:
    """A label that was derived from an age at onset does not say what was diagnosed."""
    study = model.provenance.conventions
    if diagnosis != AFTER_ONSET or not (study and study.onset_age):
        return diagnosis
    if study.onset_age in ONSET_COLUMNS:  # a tidy file's, which names no condition
        return diagnosis
    if _DEMENTIA.fullmatch(key(study.onset_age)):
        return f"diagnosed with dementia (“{study.onset_age}” in the cohort)"
    return f"diagnosed with the condition whose onset is “{study.onset_age}” in the cohort"
