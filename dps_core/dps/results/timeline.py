"""The score in years: how long a typical subject takes from a reference point to each score.

    years(s) = ∫ du / r(u), from the reference to s

r is the mean rate of the subjects who are at a score at any time in their follow-up. That is the
flow through the score over the number who are at it, so du / r is the mean time spent there. It is
not the rate of those who enter at that score: most get there later, the fast ones first.

Errors are by the delta method. They are kept as roots, with a last axis of independent errors, so
that those of the rates, the reference and a marker's curve add up with their covariances.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from scipy.integrate import cumulative_trapezoid
from scipy.special import logit, ndtri

from dps_core.cohort.diagnoses import AFTER_ONSET
from dps_core.dps.curves import Curve
from dps_core.dps.estimation.estimates import calibrated_curves
from dps_core.dps.likelihood import arrays as at
from dps_core.dps.likelihood import parameters as column
from dps_core.dps.likelihood import population
from dps_core.dps.results.effects import CLEAR, Z, error_root, visit_shares
from dps_core.errors import InputError, require_type
from dps_core.model.base import SUFFIXES
from dps_core.records import Floats

if TYPE_CHECKING:
    from dps_core.dps.model import DpsModel

LONGEST = 40.0
"""Years from the reference. No cohort says what a subject does over more."""

_SEEN_WITHIN = 20.0  # years, in which the markers must change by their scatter
_POINTS = 201
_MARGIN = 0.25  # of the observed scores' range, for the intervals of the outermost visits
_STEP = 1e-3  # of a standard error
_FAR = 100.0  # times the observed scores' range
_KNOTS = 37
_BANDWIDTH = 0.05  # of the observed scores' range
_SPREAD = (np.sqrt([2, 3, 5, 7, 11])[:, None] * np.arange(1, 4097)) % 1  # evenly, in a cube
_WIDER = 1.5  # than the population, and weighted back, so that its tails have points too


@dataclass(frozen=True, eq=False)
class Timeline:
    model: "DpsModel"
    reference: str  # a diagnosis, MARKER=VALUE, or "" for a score of 0
    score: float  # at the reference
    label: str  # of the reference, to follow "before"
    unreached: str | None = None  # why the model's own reference has no score

    @classmethod
    def of(cls, model: "DpsModel", reference: str | None = None) -> Self:
        """From the threshold of a diagnosis, or from a cut point such as "MMSE=24".

        By default it is the model's own reference; else the last diagnosis at which years are
        defined; else a score of 0.
        """
        if reference:
            require_type(reference, str, "a diagnosis or MARKER=VALUE as the reference")
            return cls(model, reference, *_resolved(model, reference))
        if own := model.options.reference:
            try:
                return cls.of(model, own)
            except InputError as error:  # it was chosen before the curves were known
                return cls(model, own, 0.0, own, str(error))
        defaults = [cls.of(model, name) for name in reversed(diagnosis_scores(model))]
        group = model.calibration.group
        typical = f"the typical score {f'of {group}' if group else 'at entry'}"
        defaults.append(cls(model, "", 0.0, typical))
        return next((each for each in defaults if not each.why_undefined), defaults[0])

    @property
    def why_undefined(self) -> str | None:
        if not self.model.capabilities.forecasts:
            return "Years are not defined: subjects were seen once, so the model has no rates."
        if self.model.why_not_for_staging:
            return "Years are not defined, since this fit cannot be trusted."
        if self.unreached:
            return self.unreached
        if len(self._table[0]) < 2:
            return (
                f"Years are not defined: at {self.label}, the typical change is not clearly above "
                "zero, so a typical subject may never pass that point."
            )
        return None

    @property
    def description(self) -> str:
        return self.why_undefined or f"Years count from {self.label}, a score of {self.score:z.1f}."

    @property
    def span(self) -> Floats:
        """The lowest and highest observed scores that have years, if any has."""
        return np.clip(self._table[0][[0, -1]], *self.model.cohort.usual_scores)

    def years(self, scores: Floats) -> Floats:
        """After the reference, for a typical subject. NaN where they are not defined."""
        return self._between(scores, *self._table[:2])

    def scores_at(self, years: Floats) -> Floats:
        return self._between(years, *self._table[1::-1])

    def rates(self, scores: Floats) -> Floats:
        """The typical subject's, in score points a year."""
        return np.interp(scores, self._grid, self._rates[0])

    def intervals(
        self, scores: Floats, low: Floats | None = None, high: Floats | None = None
    ) -> Floats:
        """(3, scores): years, and their 90% interval. `low` and `high` are those of the scores.

        An end is NaN if it lies where years are not defined.
        """
        if self.why_undefined:
            return np.full((3, len(scores)), np.nan)
        years = self.years(scores)
        shared = Z * self._between(scores, self._table[0], self._errors)
        below, above = (
            np.hypot(shared, 0.0 if end is None else self.years(end) - years) for end in (low, high)
        )
        return np.array([years, years - below, years + above])

    def columns(self, staged: pd.DataFrame) -> dict[str, Floats]:
        """`disease_years`, with `_low` and `_high`, from those columns of `score`."""
        years = self.intervals(*(staged[f"score{end}"].to_numpy(float) for end in SUFFIXES))
        return {f"disease_years{end}": each for end, each in zip(SUFFIXES, years, strict=True)}

    def of_markers(self, point: Callable[[str, Curve], float]) -> pd.DataFrame:
        """By marker: the `years`, `low` and `high` of some `point` of its curve, given as a score.

        The paper's method gives its curves no standard errors, and so no interval here.
        """
        model = self.model
        scores, roots = _curve_points(model, model.marker_names, point)
        years, places = self.years(scores), np.searchsorted(self._table[0][:-1], scores)
        errors = np.full(len(scores), np.nan)
        if not self.why_undefined and model.method != "paper":
            whole = self._roots[places]
            whole[:, :-1] += roots / self.rates(scores)[:, None]
            errors = Z * np.linalg.norm(whole, axis=1)
        columns = {"years": years, "low": years - errors, "high": years + errors}
        return pd.DataFrame(columns, model.marker_names)

    @cached_property
    def course(self) -> tuple[Floats, Floats]:
        """Scores and their years, run on far past those that are defined, at the rates there."""
        scores, years, places = self._table
        reach = _FAR * np.ptp(self._grid) * np.array([-1, 1])
        first, last = scores[[0, -1]] + reach
        before, after = years[[0, -1]] + reach / self._rates[0][places[[0, -1]]]
        return np.r_[first, scores, last], np.r_[before, years, after]

    @cached_property
    def spread(self) -> float:
        """The logistic scale of the score at which one subject reaches the reference."""
        here = np.array(self.score)
        error = self._between(here, self._table[0], self._errors) * self.rates(here)
        own, summary = 1e-9, self.model.cohort
        if self.reference in summary.diagnoses:
            chances = _diagnosed(self.model)[summary.diagnoses.index(self.reference) - 1]
            slopes = np.gradient(logit(chances.clip(1e-12, 1 - 1e-12)), summary.score_grid)
            own = 1 / np.interp(here, summary.score_grid, slopes)
        return float(np.hypot(own, error * np.sqrt(3) / np.pi))

    def _between(self, given: Floats, x: Floats, y: Floats) -> Floats:
        if self.why_undefined:
            return np.full(np.shape(given), np.nan)
        return np.interp(given, x, y, left=np.nan, right=np.nan)

    @cached_property
    def _grid(self) -> Floats:
        low, high = self.model.cohort.usual_scores
        even = np.linspace(low - _MARGIN * (high - low), high + _MARGIN * (high - low), _POINTS)
        return np.union1d(even, [self.score])

    @cached_property
    def _rates(self) -> tuple[Floats, Floats, Floats]:
        """On the grid, with a root of their covariance and their standard errors."""
        model, layout = self.model, self.model.unpacked.layout
        places = layout.split(np.arange(layout.size)).population
        knots = np.linspace(self._grid[0], self._grid[-1], _KNOTS)
        values, root = error_root(model, lambda vector: _mean_rates(model, vector, knots), places)
        between = np.array([np.interp(self._grid, knots, row) for row in np.eye(_KNOTS)]).T
        return between @ values, between @ root, np.linalg.norm(between @ root, axis=1)

    @cached_property
    def _table(self) -> tuple[Floats, Floats, np.ndarray]:
        """The scores about the reference that have years, those years, and their grid places."""
        grid, (rates, _, errors) = self._grid, self._rates
        here, clear = np.searchsorted(grid, self.score), rates > CLEAR * errors
        # On a plateau no rate was seen. It is only carried over from the subjects who change.
        clear &= _SEEN_WITHIN * rates * _visibility(self.model, grid) > 1
        years = cumulative_trapezoid(1 / np.where(clear, rates, 1.0), grid, initial=0)
        years -= years[here]
        clear &= np.abs(years) <= LONGEST
        stretch = np.cumsum(~clear)
        places = np.flatnonzero(clear & clear[here] & (stretch == stretch[here]))
        return grid[places], years[places], places

    @cached_property
    def _roots(self) -> Floats:
        """(scores of the table, errors): of the years. The last is that of a threshold."""
        scores, _, places = self._table
        rates, root = (each[places] for each in self._rates[:2])
        roots = cumulative_trapezoid(-root / rates[:, None] ** 2, scores, axis=0, initial=0)
        roots -= roots[np.searchsorted(scores, self.score)]
        rate, own = float(self.rates(np.array(self.score))), 0.0
        if self.reference in self.model.cohort.diagnoses:
            own = _threshold_error(self.model, self.reference) / rate
        elif self.reference:
            name, value = cut_point_of(self.reference)
            limits = self.model.estimates.design.scales[name].limits
            moves = _curve_points(self.model, [name], lambda _, f: f.crossing(value, limits))[1]
            roots -= moves / rate
        return np.column_stack([roots, np.full(len(roots), own)])

    @cached_property
    def _errors(self) -> Floats:
        return np.linalg.norm(self._roots, axis=1)


def diagnosis_scores(model: "DpsModel") -> dict[str, float]:
    """The threshold of each diagnosis that has one: where half of subjects have it or a worse one.

    The score that best separates two groups is no such point, since it ignores their sizes.
    """
    summary, found = model.cohort, {}
    if summary.diagnosis_link:
        for name, chances in zip(summary.diagnoses[1:], _diagnosed(model), strict=True):
            score = float(np.interp(0.5, chances, summary.score_grid))
            if chances[0] < 0.5 < chances[-1] and name not in summary.absent_diagnoses:
                found[name] = score
    return found


def _diagnosed(model: "DpsModel") -> Floats:
    """(diagnoses but the first, score grid): the chance of having each or a worse one."""
    assert model.cohort.diagnosis_link
    chances = model.cohort.diagnosis_link.at_visit(np.array(model.cohort.score_grid))
    return 1 - chances.cumsum(axis=1).T[:-1]


def _threshold_error(model: "DpsModel", diagnosis: str) -> float:
    """From the information on a shift of its logistic curve, with each subject counted once."""
    summary = model.cohort
    chances = _diagnosed(model)[summary.diagnoses.index(diagnosis) - 1]
    slopes = np.gradient(chances, summary.score_grid) ** 2 / (chances * (1 - chances) + 1e-6)
    return float((summary.subjects * visit_shares(model) @ slopes) ** -0.5)


def cut_point_of(reference: str) -> tuple[str, float]:
    """NaN for the value if there is none."""
    name, _, text = reference.rpartition("=")
    return name.strip(), float(pd.to_numeric(text, errors="coerce"))


def check_reference(reference: str, markers: Sequence[str], diagnoses: Sequence[str]) -> None:
    name, value = cut_point_of(reference)
    if reference not in diagnoses[1:] and not (name in markers and np.isfinite(value)):
        either = f"one of the diagnoses {', '.join(diagnoses[1:])}, or " * (len(diagnoses) > 1)
        raise InputError(
            f"Cannot count years from {reference}. Give {either}MARKER=VALUE for one of "
            f"{', '.join(markers)}."
        )


def _resolved(model: "DpsModel", reference: str) -> tuple[float, str]:
    """Its score and its label."""
    check_reference(reference, model.marker_names, model.cohort.diagnoses)
    if reference in model.cohort.diagnoses:
        if (score := diagnosis_scores(model).get(reference)) is None:
            raise InputError(
                f"Cannot count years from {reference}: at no score do half of subjects have it."
            )
        return score, "diagnosis" if reference == AFTER_ONSET else f"the diagnosis of {reference}"
    name, value = cut_point_of(reference)
    place, (low, high) = model.marker_names.index(name), model.cohort.usual_scores
    score = model.curves[place].crossing(value, model.estimates.design.scales[name].limits)
    if name in model.weak_markers or not low <= score <= high:
        why = "hardly changes with the score" if name in model.weak_markers else None
        first, last = model.typical_values(name, np.array([low, high]))
        why = why or f"typically runs only from {first:.3g} to {last:.3g} in this cohort"
        raise InputError(f"Cannot count years from {reference}: {name} {why}.")
    return score, f"{model.markers[place].label or name} {value:g}"


def _visibility(model: "DpsModel", scores: Floats) -> Floats:
    """How far the markers move together for a point of the score, in SDs of their scatter."""
    knots, total = np.linspace(scores[0], scores[-1], _KNOTS), np.zeros(_KNOTS)
    latent, fit = model.calibration.uncalibrated(knots), model.unpacked
    for typical, share in zip(fit.typical, fit.layout.shares(fit.vector), strict=True):
        for name in model.marker_names:
            values = typical.recorded(name, latent)
            variances = values.var(axis=-1)
            slopes = np.gradient(values.mean(axis=-1), knots)
            total += share * slopes**2 / (variances + 1e-3 * variances.max() + 1e-300)
    return np.interp(scores, knots, np.sqrt(total))


def _mean_rates(model: "DpsModel", vector: Floats, scores: Floats) -> Floats:
    """By a local linear regression over the model's subjects, each at some time in follow-up."""
    layout, design = model.unpacked.layout, model.estimates.design
    parameters = layout.natural_population(vector)
    # Age and covariates act through two sums, for which two normal features can stand.
    effects = parameters[at.EFFECT :].reshape(2, -1)
    sums = np.linalg.cholesky(effects @ design.correlations @ effects.T + 1e-10 * np.eye(2))
    normals = ndtri(_SPREAD[:4]) * [[_WIDER], [_WIDER], [1], [1]]
    start, rate = population.draw(np.append(parameters[: at.EFFECT], sums), normals.T, normals)
    # Follow-up is taken to be uniform, with the cohort's mean and ninth decile.
    reach = np.clip((model.cohort.follow_up / design.time_unit - 1) / 0.8, 1e-3, 1)
    time = _SPREAD[4] * (1 + reach)
    weights = np.minimum((1 + reach - time) / (2 * reach), 1)
    weights *= np.exp(-0.5 * (1 - _WIDER**-2) * (normals[:2] ** 2).sum(axis=0))
    width = _BANDWIDTH * np.ptp(model.cohort.usual_scores)
    apart = (model.calibration.scores(start + rate * time) - scores[:, None]) / width
    near = weights * np.exp(-0.5 * np.minimum(apart**2, 400))
    near /= near.sum(axis=1, keepdims=True)
    centre = (near * apart).sum(axis=1)
    moments = near * (apart - centre[:, None])
    slope = moments @ rate / ((moments * apart).sum(axis=1) + 1e-3)
    return (near @ rate - slope * centre) / (model.calibration.unit * design.time_unit)


def _curve_points(
    model: "DpsModel", names: list[str], point: Callable[[str, Curve], float]
) -> tuple[Floats, Floats]:
    """A `point` of each named marker's curve, and a root of their covariance.

    A curve depends on its own marker's parameters alone, so all markers take each step together.
    """
    fit, order = model.unpacked, list(model.estimates.design.scales)
    layout = fit.layout

    def points(vector: Floats) -> Floats:
        curves = calibrated_curves(layout, vector, model.calibration, names, None)
        return np.nan_to_num(list(map(point, names, curves)), posinf=np.nan, neginf=np.nan)

    places = layout.split(np.arange(layout.size)).markers[[order.index(name) for name in names]]
    values, roots = points(fit.vector), np.zeros((len(names), fit.root.shape[1]))
    discrete = any(model.levels_of(name) for name in names)
    # A discrete marker's mean moves in small jumps, and with its scatter as well as its curve.
    size, columns = (0.5, slice(column.PRACTICE)) if discrete else (_STEP, column.CURVE)
    for moved in np.hstack([places[:, columns], places[:, layout.shifts.start :]]).T:
        steps, change = size * np.linalg.norm(fit.root[moved], axis=1), np.zeros(layout.size)
        if steps.any():
            change[moved] = steps
            slopes = (points(fit.vector + change) - points(fit.vector - change)) / 2
            roots += fit.root[moved] * (slopes / np.where(steps > 0, steps, 1))[:, None]
    return values, roots
