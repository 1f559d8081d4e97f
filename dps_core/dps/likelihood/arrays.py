"""The arrays that the kernels share, and the meaning of their columns.

A subject's likelihood is taken at LANES values of their start and rate at once. What differs
between those lies in runs of LANES numbers at fixed places in one row, so that the compiler can
tell that they do not overlap, and uses SIMD. A name that starts with BY is a derivative of the
log-likelihood by what it names.
"""

from typing import NamedTuple, Self

import numpy as np

from dps_core.dps.likelihood.design import BASELINE_KNOTS, Subjects
from dps_core.records import Floats

LANES = 32

# A marker's parameters: its curve, its warp, its residuals and its noise. After PRACTICE comes an
# adjustment for each column of the covariates, and then its association with each event.
A, B, C, D, WARP = range(5)
NOISE, OFFSET, SLOPE, DRIFT, DECAY, LOADING, OCCASION = range(WARP + 4, WARP + 11)
SHAPE, WIDTH, CONSTANT, PRACTICE, ADJUSTMENT = range(OCCASION + 1, OCCASION + 6)

# The population's. Then come each feature's effect on the start, and then each on η.
RATE, SKEW, COUPLING, RATE_SD, LOCATION, SCALE, TAIL, ASYMMETRY, EFFECT = range(9)

# An event's. After the baseline comes each feature's log hazard ratio.
ON_SCORE, ON_RATE, ON_START, BASELINE = range(4)
RATIO = BASELINE + BASELINE_KNOTS

# `Scratch.lanes`. PACE is the subject's rate, and OWN marks the three states of the filter.
START, PACE, ETA, DENSITY, WEIGHT, SIZES, PRODUCT = range(0, 7 * LANES, LANES)
FACTOR, OWN_OFFSET, OWN_SLOPE, OWN_DRIFT = range(7 * LANES, 11 * LANES, LANES)
BY_FACTOR, BY_OFFSET, BY_SLOPE, BY_DRIFT = range(11 * LANES, 15 * LANES, LANES)
BY_START, BY_PACE, BY_MEAN, BY_INNOVATION, BY_ERROR = range(15 * LANES, 20 * LANES, LANES)
USUAL = 20 * LANES

# `Scratch.tape`, for a value. The runs are followed by what is the same in every lane.
SIGMOID, MEAN, ERROR, INNOVATION = range(0, 4 * LANES, LANES)
DRIFT_BEFORE, VISIT_BEFORE, UPPER, LOWER, PERSISTENCE = range(4 * LANES, 9 * LANES, LANES)
PRECISION, GAIN, DRIFT_COVARIANCE = PERSISTENCE + 1, PERSISTENCE + 2, PERSISTENCE + 5
CONDITIONAL, CORRELATION, ERROR_SD, VARIANCE_BEFORE = range(PERSISTENCE + 8, PERSISTENCE + 12)

# `Scratch.visits`: what is known of a visit's shared error.
VISIT_MEAN, BY_VISIT_MEAN, VISIT_VARIANCE = range(0, 3 * LANES, LANES)
BY_VISIT_VARIANCE = VISIT_VARIANCE + 1

# `Scratch.ends`, for a series.
LAST_OFFSET, LAST_SLOPE, FACTOR_BEFORE, LOG_KERNEL, FACTOR_VARIANCE = range(0, 5 * LANES, LANES)
OFFSET_LEFT = FACTOR_VARIANCE + 1

# `Scratch.hazards`, for an event: its log hazard is a line in time, plus the baseline.
INTERCEPT, TREND, BY_INTERCEPT, BY_TREND, _HAZARDS_END = range(0, 5 * LANES, LANES)


class Parameters(NamedTuple):
    markers: Floats  # (markers, columns)
    population: Floats
    hazards: Floats  # (events, columns)
    knots: Floats  # (markers, 4), of the warps
    baseline_times: Floats


class Gradient(NamedTuple):
    """By the fields of `Parameters`, with a first axis for the cases."""

    markers: Floats
    population: Floats
    hazards: Floats

    @classmethod
    def zeros(cls, cases: int, parameters: Parameters) -> Self:
        return cls._make(np.zeros((cases, *part.shape)) for part in parameters[:3])


class Scratch(NamedTuple):
    """What one subject's forward pass leaves for the backward one."""

    lanes: Floats
    tape: Floats
    visits: Floats
    ends: Floats
    hazards: Floats

    @classmethod
    def sized(cls, subjects: Subjects, parameters: Parameters) -> Self:
        most = np.diff(subjects.first_value[subjects.first_series]).max(initial=1)
        return cls(
            np.zeros(USUAL + LANES),
            np.zeros((most, VARIANCE_BEFORE + 1)),
            np.zeros((subjects.visits.max(initial=1), VISIT_VARIANCE + 4)),
            np.zeros((parameters.markers.shape[-2], OFFSET_LEFT + 3)),
            np.zeros((parameters.hazards.shape[-2], _HAZARDS_END)),
        )
