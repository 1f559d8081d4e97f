"""The line that corrects the log hazard of a forecast.

A joint likelihood fits a hazard with hindsight: it knows each subject's whole course. A forecast
has to extend that course as a line, and where real courses bend, its risks are too sure. So the
cohort's own subjects are forecast from a few landmarks, each from the visits up to it. If a
Poisson regression of their events on the forecast log hazard clearly has another intercept than 0
or another slope than 1, that line is kept.

Normal draws of a log hazard's parameters also raise its mean, many times over if events are few.
The intercept takes that out.
"""

from typing import NamedTuple

import numpy as np

from dps_core.dps.estimation.dropout import baseline_basis
from dps_core.dps.estimation.estimates import Unpacked
from dps_core.dps.likelihood import arrays as at
from dps_core.dps.likelihood import hazard, quadrature
from dps_core.dps.likelihood.arrays import LANES, Parameters, Scratch
from dps_core.dps.likelihood.design import TIMED, Cases, Panel, Subjects
from dps_core.dps.likelihood.parameters import excess_hazards
from dps_core.dps.likelihood.subject import filter_markers
from dps_core.dps.prediction.incidence import Competing, log_hazards
from dps_core.dps.prediction.posterior import Posterior
from dps_core.model.compiling import kernel
from dps_core.model.optimiser import Evaluation, maximise
from dps_core.records import Floats, Ints

FEW_EVENTS = 20
"""With fewer, a hazard rests much on the prior, and its forecasts cannot be tested."""

_LANDMARKS, _HORIZON = (0, 0.1, 0.25, 0.45), 1 / 3  # shares of the cohort's follow-up
_MOST_SUBJECTS, _POINTS, _STEPS = 1000, 256, 8
_CRITICAL = 5.99  # of chi-squared with two degrees of freedom, at 5%
_LEAST_SLOPE = 0.1  # a patient's own hazard always counts


class _Courses(NamedTuple):
    """Points of each case's posterior."""

    lines: (
        Floats  # (cases, hazards, 2, points): as in `Projection.hazards`, over subtype 1's baseline
    )
    weights: Floats  # (cases, points)
    means: Floats  # (cases, 2): of start and rate
    own: Floats  # (cases, markers): the mean of each one's own level
    chances: Floats  # (cases, subtypes)


def recalibration(fit: Unpacked, panel: Panel) -> tuple[tuple[float, float], ...]:
    """For each hazard, the intercept and slope."""
    design, rows = fit.layout.design, fit.subtypes[0].hazards
    if not design.hazards:
        return ()
    panel = panel.of_subjects(np.arange(0, len(panel.ids), -(-len(panel.ids) // _MOST_SUBJECTS)))
    landmarks = design.baseline_times[-1] * np.array(_LANDMARKS)
    horizon = design.baseline_times[-1] * _HORIZON
    subject, which = np.nonzero(panel.exit_time.max(axis=1)[:, None] >= landmarks)
    since, step = landmarks[which], horizon / _STEPS
    courses = _courses(fit, panel.subjects, panel.up_to(subject, since))
    logs = np.empty((len(subject), _STEPS, len(rows)))
    for kinds in slice(len(design.events)), slice(len(design.events), None):
        competing = Competing.of(rows[None, kinds], design.baseline_times, courses.lines.shape[-1])
        for case, begin in enumerate(since if len(rows[kinds]) else ()):
            lines, weights = courses.lines[case, kinds], courses.weights[case]
            if kinds.start is not None:  # staging does not know that there was no diagnosis
                weights = competing.incidence(lines, 0.0, begin, weights, _STEPS).survival
            ahead = competing.incidence(lines, begin, begin + horizon, weights, _STEPS)
            logs[case, :, kinds] = ahead.shares
        logs[..., kinds] = log_hazards(logs[..., kinds], step)
    left = (panel.exit_time[subject] - since[:, None])[:, None] / step - np.arange(_STEPS)[:, None]
    exposures, events = (
        step * left.clip(0, 1),
        panel.event[subject, None] * (left > 0) * (left <= 1),
    )
    expected = (exposures * np.exp(logs)).sum(axis=1) + 1e-300
    raised = _raised_by_draws(
        fit, courses, panel.covariates[subject], since + horizon / 2, expected
    )
    found = [
        _regress(logs[..., e], exposures[..., e], events[..., e], subject) for e in range(len(rows))
    ]
    return tuple((float(a - b * c), float(b)) for (a, b), c in zip(found, raised, strict=True))


def _raised_by_draws(
    fit: Unpacked, courses: _Courses, covariates: Floats, time: Floats, expected: Floats
) -> Floats:
    """For each hazard, the log of the factor by which the draws raise the `expected` events."""
    (start, rate), drawn, estimated = courses.means.T, fit.drawn[0], fit.subtypes[0]
    basis = baseline_basis(fit.layout.design, time)
    terms = np.column_stack([start + rate * time, rate, start, basis, covariates[:, TIMED:]])
    moves = (drawn.hazards - estimated.hazards) @ terms.T
    associations = (drawn.markers - estimated.markers)[..., -len(estimated.hazards) :]
    moves += associations.swapaxes(1, 2) @ courses.own.T
    shifts = excess_hazards(fit.drawn) - excess_hazards(fit.subtypes)[:, None]
    factors = np.exp((moves + shifts[..., None]).clip(max=hazard.HIGHEST))
    # No draw can give a subject more than one event.
    risks = np.einsum("ng,gen->en", courses.chances, -np.expm1(-expected.T * factors).mean(axis=1))
    return np.log(risks.sum(axis=1) / -np.expm1(-expected).sum(axis=0))


def _regress(logs: Floats, exposures: Floats, events: Floats, subject: Ints) -> tuple[float, float]:
    """Each is (cases, steps). A subject's landmarks overlap, so errors are by the sandwich."""
    if len(np.unique(subject[events.any(axis=1)])) < FEW_EVENTS:
        return 0.0, 1.0
    used = exposures > 0
    logs, exposures, events = logs[used], exposures[used], events[used]
    centre = events @ logs / events.sum()
    terms, prior = np.column_stack([np.ones(len(logs)), logs - centre]), np.eye(2)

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
    if pull @ np.linalg.solve(gradients @ gradients.T + prior, pull) < _CRITICAL:
        return 0.0, 1.0
    slope = max(1 + change[1], _LEAST_SLOPE)
    return change[0] + (1 - slope) * centre, slope


def _courses(fit: Unpacked, data: Subjects, cases: Cases) -> _Courses:
    posterior, lines, weights = (
        Posterior.of(fit.layout, fit.vector, data, cases, rough=True),
        [],
        [],
    )
    own = np.zeros((len(cases.subject), len(fit.layout.design.scales)))
    for subtype, parameters in enumerate(fit.subtypes):
        samples = posterior.samples(subtype, _POINTS)
        samples[:, quadrature.WEIGHT] *= posterior.chances[:, subtype, None]
        weights.append(samples[:, quadrature.WEIGHT])
        lines.append(np.empty((len(samples), len(parameters.hazards), 2, _POINTS)))
        work = Scratch.sized(data, parameters)
        _fill_lines(data, cases, parameters, samples, work, lines[-1], own)
        lines[-1][:, :, 0] += excess_hazards(fit.subtypes)[subtype, :, None]
    points = np.concatenate(lines, axis=-1), np.hstack(weights)
    return _Courses(*points, posterior.means, own, posterior.chances)


@kernel
def _fill_lines(
    data: Subjects,
    cases: Cases,
    parameters: Parameters,
    samples: Floats,
    work: Scratch,
    out: Floats,
    own: Floats,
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
            for k in markers:
                for m in range(LANES):
                    level = work.ends[k, at.LAST_OFFSET + m]
                    level += work.ends[k, at.LAST_SLOPE + m] * cases.until[case]
                    own[case, k] += samples[case, quadrature.WEIGHT, first + m] * level
