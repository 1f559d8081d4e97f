"""A patient's risks, and their recalibration as forecasts.

A joint likelihood fits a hazard with hindsight: it knows each subject's whole course. A forecast
has to extend that course as a line, and where real courses bend, its risks are too sure. So the
cohort's own subjects are forecast from a few landmarks, each from the visits up to it. If a
Poisson regression of their events on the forecast log hazard clearly has another intercept than 0
or another slope than 1, every forecast's hazard is corrected by that line.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.stats import chi2

from dps_core.dps.likelihood import arrays as at
from dps_core.dps.likelihood import hazard, quadrature
from dps_core.dps.likelihood.arrays import LANES, Parameters, Scratch
from dps_core.dps.likelihood.design import Cases, Panel, Subjects
from dps_core.dps.likelihood.parameters import Layout
from dps_core.dps.likelihood.subject import filter_markers
from dps_core.dps.prediction.posterior import Posterior
from dps_core.model.compiling import kernel
from dps_core.model.optimiser import Evaluation, maximise
from dps_core.records import Floats

AS_FITTED = (0.0, 1.0)

_STEPS = 24
_LANDMARKS, _HORIZON = (0, 0.1, 0.25, 0.45), 1 / 3  # shares of the cohort's follow-up
_MOST_SUBJECTS, _POINTS, _LANDMARK_STEPS = 1000, 256, 8
_FEWEST_EVENTS, _SIGNIFICANCE, _PRIOR_SD = 20, 0.05, 1.0
_LEAST_SLOPE = 0.1  # a patient's own hazard always counts


class Incidence(NamedTuple):
    survival: Floats  # (draws): the chance of no event
    risks: Floats  # (events, draws): the chance of each kind being the first
    shares: Floats  # (steps, events): what each takes in a step, of all that got that far


@dataclass(frozen=True)
class Competing:
    """Hazards of which only the first event counts."""

    rows: Floats  # of `Parameters.hazards`
    times: Floats  # of the baseline's knots
    recalibration: Floats | None = None  # (events, 2): intercept and slope

    def incidence(
        self, lines: Floats, since: float, until: float, weights: Floats, steps: int = _STEPS
    ) -> Incidence:
        """As fitted. `lines` is (events, 2, draws), and each draw counts by its weight."""
        events = len(self.rows)
        survival, shares = weights.copy(), np.empty((steps, events))
        room = np.zeros((2 * events + 1, len(weights)))
        hazard.incidence(self.rows, self.times, lines, since, until, survival, room, shares)
        return Incidence(survival, room[:events], shares)

    def forecast(
        self, lines: Floats, since: float, until: float, weights: Floats
    ) -> tuple[Floats, Floats]:
        """The survival as fitted, and the risks recalibrated. `weights` have a mean of 1."""
        survival, risks, shares = self.incidence(lines, since, until, weights)
        if self.recalibration is None or until <= since:
            return survival, risks
        (intercept, slope), span = self.recalibration.T, (until - since) / _STEPS
        hazards = span * np.exp(intercept + slope * _log_hazards(shares, span))
        total = hazards.sum(axis=1)
        wanted = np.exp(total - total.cumsum()) * -np.expm1(-total) / total @ hazards
        # A lower risk is taken from each draw's own, and a higher one from what it has left.
        risks *= np.minimum(wanted / (risks.mean(axis=1) + 1e-300), 1)[:, None]
        left = (weights - risks.sum(axis=0)).clip(1e-300)
        risks += np.outer(wanted - risks.mean(axis=1), left / left.mean()).clip(0)
        return survival, risks


def _log_hazards(shares: Floats, span: float) -> Floats:
    """In steps of this `span`. The kinds are on the last axis."""
    total = shares.sum(axis=-1, keepdims=True).clip(1e-300)
    hazards = -np.log1p(-total.clip(max=1 - 1e-12)) * shares / total / span
    return np.log(hazards.clip(1e-20))


def recalibration(layout: Layout, vector: Floats, panel: Panel) -> tuple[tuple[float, float], ...]:
    """For each hazard, the intercept and slope that correct its forecasts."""
    design = layout.design
    if not design.hazards:
        return ()
    panel = panel.of_subjects(np.arange(0, len(panel.ids), -(-len(panel.ids) // _MOST_SUBJECTS)))
    last, times = design.baseline_times[-1], np.array(design.baseline_times)
    landmarks, step = last * np.array(_LANDMARKS), last * _HORIZON / _LANDMARK_STEPS
    subject, which = np.nonzero(panel.exit_time.max(axis=1)[:, None] > landmarks)
    since, rows = landmarks[which], layout.split(vector).hazards
    lines, weights = _courses(layout, vector, panel.subjects, panel.up_to(subject, since))
    logs = np.empty((len(subject), _LANDMARK_STEPS, len(rows)))
    for kinds in slice(len(design.events)), slice(len(design.events), None):
        competing = Competing(rows[kinds], times)
        for case, begin in enumerate(since if len(competing.rows) else ()):
            own = lines[case, kinds]
            there = weights[case]
            if kinds.start is not None:  # staging does not know that there was no diagnosis
                there = competing.incidence(own, 0.0, begin, there, _LANDMARK_STEPS).survival
            ahead = competing.incidence(own, begin, begin + last * _HORIZON, there, _LANDMARK_STEPS)
            logs[case, :, kinds] = ahead.shares
        logs[..., kinds] = _log_hazards(logs[..., kinds], step)
    left = (panel.exit_time[subject] - since[:, None])[:, None] / step
    left = left - np.arange(_LANDMARK_STEPS)[:, None]
    events = panel.event[subject, None] * (left > 0) * (left <= 1)
    return tuple(
        _regress(logs[..., e], step * left[..., e].clip(0, 1), events[..., e], subject)
        for e in range(len(rows))
    )


def _regress(
    logs: Floats, exposures: Floats, events: Floats, subject: np.ndarray
) -> tuple[float, float]:
    """Each is (cases, steps). A subject's landmarks overlap, so errors are by the sandwich."""
    if len(np.unique(subject[events.any(axis=1)])) < _FEWEST_EVENTS:
        return AS_FITTED
    used = exposures > 0
    logs, exposures, events = logs[used], exposures[used], events[used]
    centre = events @ logs / events.sum()
    terms, prior = np.column_stack([np.ones(len(logs)), logs - centre]), np.eye(2) / _PRIOR_SD**2

    def expected(change: Floats) -> Floats:
        return exposures * np.exp(logs + terms @ change)

    def objective(change: Floats) -> Evaluation:
        means = expected(change)
        return Evaluation(
            float(events @ terms @ change - means.sum() - change @ prior @ change / 2),
            (events - means) @ terms - prior @ change,
            lambda: terms.T * means @ terms + prior,
        )

    change = maximise(objective, np.zeros(2), tolerance=1e-3, learn_below=0).parameters
    means, owner = expected(change), subject[np.nonzero(used)[0]]
    gradients = np.array([np.bincount(owner, (events - means) * term) for term in terms.T])
    pull = (terms.T * means @ terms + prior) @ change
    if chi2.sf(pull @ np.linalg.solve(gradients @ gradients.T + prior, pull), 2) > _SIGNIFICANCE:
        return AS_FITTED
    slope = max(1 + change[1], _LEAST_SLOPE)
    return float(change[0] + (1 - slope) * centre), float(slope)


def _courses(layout: Layout, vector: Floats, data: Subjects, cases: Cases) -> tuple[Floats, Floats]:
    """The log hazards' lines (cases, hazards, 2, points) over each posterior, and their weights."""
    posterior, lines, weights = Posterior.of(layout, vector, data, cases, rough=True), [], []
    for subtype, chances in enumerate(posterior.chances.T):
        parameters, samples = layout.natural(vector, subtype), posterior.samples(subtype, _POINTS)
        lines.append(np.empty((len(samples), len(parameters.hazards), 2, _POINTS)))
        _fill_lines(data, cases, parameters, samples, Scratch.sized(data, parameters), lines[-1])
        weights.append(samples[:, quadrature.WEIGHT] * chances[:, None])
    return np.concatenate(lines, axis=-1), np.concatenate(weights, axis=-1)


@kernel
def _fill_lines(
    data: Subjects,
    cases: Cases,
    parameters: Parameters,
    samples: Floats,
    work: Scratch,
    out: Floats,
) -> None:
    for case, subject in enumerate(cases.subject):
        markers = data.marker[data.first_series[subject] : data.first_series[subject + 1]]
        for first in range(0, samples.shape[-1], LANES):
            for m in range(LANES):
                work.lanes[at.START + m] = samples[case, quadrature.START, first + m]
                work.lanes[at.PACE + m] = samples[case, quadrature.RATE, first + m]
                work.lanes[at.FACTOR + m] = 0.0
            filter_markers(data, subject, cases.until[case], parameters, 1.0, work)
            hazard.set_lines(parameters, data.covariates[subject], markers, work)
            for e in range(len(parameters.hazards)):
                for m in range(LANES):
                    out[case, e, 0, first + m] = work.hazards[e, at.INTERCEPT + m]
                    out[case, e, 1, first + m] = work.hazards[e, at.TREND + m]
