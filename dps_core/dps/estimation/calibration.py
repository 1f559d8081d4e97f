"""The score's origin and unit, which the likelihood leaves open (the paper's section 3.4)."""

from typing import Self

import numpy as np
from pydantic import NonNegativeFloat, model_validator

from dps_core.cohort.cohort import Cohort
from dps_core.cohort.diagnoses import stage_of
from dps_core.dps.curves import Curve
from dps_core.model.summary import MIN_GROUP, stages_of
from dps_core.records import Floats, Ints, Record

SMALLEST_UNIT = 0.15
"""Of the score's SD at entry. A group that sits at a test's ceiling hardly differs at all."""


class Calibration(Record):
    """score = (uncalibrated - origin) / unit"""

    origin: float
    unit: float
    group: str | None  # the diagnosis whose visits set the scale; else all first visits did
    # Standard errors of origin and unit, in units, from which subjects are in that group.
    errors: tuple[NonNegativeFloat, NonNegativeFloat] = (0.0, 0.0)
    widened: bool = False  # the group's own deviation was too small to be the unit

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.unit == 0:
            raise ValueError("the score's unit must not be zero")
        return self

    @classmethod
    def matching(cls, uncalibrated: Floats, scores: Floats, counts: Ints) -> Self:
        """The one under which these visits, each so many times, come closest to their `scores`."""
        slope, intercept = np.polyfit(uncalibrated, scores, 1, w=np.sqrt(counts))
        return cls(origin=-intercept / slope, unit=1 / slope, group=None)

    @property
    def description(self) -> str:
        visits = f"the visits with the diagnosis {self.group}"
        if self.group is None:
            visits = "all first visits, since the cohort has no control group"
        if self.widened:
            return (
                f"The score has median 0 over {visits}. Their scores are too alike to set the size "
                "of a point, so the whole cohort sets it: its subjects' first scores have a "
                f"standard deviation of roughly {1 / SMALLEST_UNIT:.0f} points."
            )
        return f"The score has median 0 and median absolute deviation 1 over {visits}."

    def scores(self, uncalibrated: Floats) -> Floats:
        return (uncalibrated - self.origin) / self.unit

    def uncalibrated(self, scores: Floats) -> Floats:
        return scores * self.unit + self.origin

    def curve(self, uncalibrated: Curve) -> Curve:
        return uncalibrated.rescaled(self.origin, self.unit)


class Calibrator:
    """Calibrates any fit to one cohort's visits, a bootstrap replicate too."""

    def __init__(self, cohort: Cohort, owner: Ints) -> None:
        self.owner, normal = owner, stages_of(cohort.visits, cohort.diagnoses) == 0
        # A first diagnosis of unknown meaning is one that the user put first.
        named_normal = bool(cohort.diagnoses) and (stage_of(cohort.diagnoses[0]) or 0) <= 1
        has_group = named_normal and len(np.unique(owner[normal])) >= MIN_GROUP
        self.group = cohort.diagnoses[0] if has_group else None
        self.reference = normal if has_group else np.diff(owner, prepend=-1) != 0

    def __call__(self, scores: Floats, counts: Ints, least: float = SMALLEST_UNIT) -> Calibration:
        """From each visit's score, and each subject's number of times in the sample."""
        reference = np.repeat(scores[self.reference], counts[self.owner[self.reference]])
        if not len(reference):
            raise ArithmeticError("No subject of the reference group has a score.")
        origin = np.median(reference)
        unit = np.median(np.abs(reference - origin))
        return Calibration(
            origin=origin,
            unit=max(unit, least) or reference.std() or 1.0,
            group=self.group,
            widened=unit < least,
        )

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
