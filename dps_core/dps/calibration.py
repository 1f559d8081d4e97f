"""The score's origin, unit and direction, which the likelihood leaves open (the paper's 3.4)."""

from typing import Self

import numpy as np
from pydantic import NonNegativeFloat, model_validator

from dps_core.cohort.cohort import Cohort
from dps_core.cohort.diagnoses import stage_of
from dps_core.dps.curves import Curve
from dps_core.model.summary import MIN_GROUP, stages_of
from dps_core.records import Floats, Ints, Record


class Calibration(Record):
    """score = (uncalibrated - origin) / unit"""

    origin: float
    unit: float
    group: str | None  # the diagnosis whose visits set the scale; else all first visits did
    # Standard errors of origin and unit, in units, from which subjects are in that group.
    errors: tuple[NonNegativeFloat, NonNegativeFloat] = (0.0, 0.0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.unit == 0:
            raise ValueError("the score's unit must not be zero")
        return self

    @property
    def description(self) -> str:
        visits = f"the visits with the diagnosis {self.group}"
        if self.group is None:
            visits = "all first visits, since the cohort has no normal group"
        return f"The score has median 0 and median absolute deviation 1 over {visits}."

    def scores(self, uncalibrated: Floats) -> Floats:
        return (uncalibrated - self.origin) / self.unit

    def curve(self, uncalibrated: Curve) -> Curve:
        return uncalibrated.rescaled(self.origin, self.unit)


class Calibrator:
    """Calibrates any fit to one cohort's visits, a bootstrap replicate too."""

    def __init__(self, cohort: Cohort, owner: Ints) -> None:
        self.owner, self.stages = owner, stages_of(cohort.visits, cohort.diagnoses)
        normal = self.stages == 0
        # A first diagnosis of unknown meaning is one that the user put first.
        named_normal = bool(cohort.diagnoses) and (stage_of(cohort.diagnoses[0]) or 0) <= 1
        has_group = named_normal and len(np.unique(owner[normal])) >= MIN_GROUP
        self.group = cohort.diagnoses[0] if has_group else None
        self.reference = normal if has_group else np.diff(owner, prepend=-1) != 0

    def __call__(self, scores: Floats, rates: Floats, counts: Ints) -> Calibration:
        """From each visit's score, and each subject's rate and number of times in the sample."""
        repeats = counts[self.owner]
        reference = np.repeat(scores[self.reference], repeats[self.reference])
        if not len(reference):
            raise ArithmeticError("No subject of the reference group has a score.")
        origin = np.median(reference)
        unit = np.median(np.abs(reference - origin)) or reference.std() or 1.0
        sign = self._direction(scores, repeats) or np.sign(np.median(rates[counts > 0])) or 1.0
        return Calibration(origin=origin, unit=sign * unit, group=self.group)

    def with_errors(self, calibration: Calibration, scores: Floats) -> Calibration:
        """By the influence functions of the median and the deviation, summed within subjects."""
        scores, owner = calibration.scores(scores[self.reference]), self.owner[self.reference]
        width = 1.5 * len(np.unique(owner)) ** -0.2
        near = np.exp(-0.5 * ((scores - np.c_[[-1, 0, 1]]) / width) ** 2).mean(axis=1)
        below, middle, above = np.maximum(near / (width * np.sqrt(2 * np.pi)), 0.01)
        on_origin = np.sign(scores) / (2 * middle)
        on_unit = (np.sign(np.abs(scores) - 1) / 2 - (above - below) * on_origin) / (above + below)
        sums = [np.bincount(owner, each) / len(scores) for each in (on_origin, on_unit)]
        return calibration.model_copy(
            update={"errors": tuple(np.linalg.norm(sums, axis=1).tolist())}
        )

    def _direction(self, scores: Floats, repeats: Ints) -> float:
        """The sign of the score's rank correlation with diagnosis, or 0 if it is unclear."""
        rows = np.flatnonzero((self.stages >= 0) & (repeats > 0))
        if not len(rows) or np.ptp(self.stages[rows]) == 0:
            return 0.0
        correlation = np.corrcoef(scores[rows].argsort().argsort(), self.stages[rows])[0, 1]
        subjects = len(np.unique(self.owner[rows]))
        return float(np.sign(correlation)) * (abs(correlation) * np.sqrt(subjects) > 2)
