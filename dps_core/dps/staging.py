"""Scores and futures of patients, on the calibrated scale and in the markers' units."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from dps_core.dps.attendance import Attendance, reweighted
from dps_core.dps.calibration import Calibration
from dps_core.dps.design import Panel, Series
from dps_core.dps.estimates import Unpacked
from dps_core.dps.likelihood import LANES, Parameters
from dps_core.dps.posterior import BLOCKS, Draws, Posterior, draws, posterior, rough_lines
from dps_core.dps.projection import Asked, project
from dps_core.model.base import INTERVAL, Paths, quantiles_of
from dps_core.records import Floats, Ints

DRAWS = BLOCKS * LANES
_SHUFFLED = np.random.default_rng(0).permutation(DRAWS)


@dataclass(frozen=True)
class Staging:
    """Of the subjects in `panel`. A missing covariate counts as the cohort's mean."""

    fit: Unpacked
    calibration: Calibration
    panel: Panel

    @cached_property
    def series(self) -> Series:
        return self.panel.series()

    @cached_property
    def means(self) -> Floats:
        return self.fit.layout.means(self.fit.vector, self.panel.features)

    @cached_property
    def posterior(self) -> Posterior:
        return posterior(self.series, self.means, self.fit.parameters)

    @cached_property
    def drawn_means(self) -> Floats:
        return self.fit.layout.means(self.fit.vectors, self.panel.features)

    @cached_property
    def draws(self) -> Draws:
        return draws(self.series, self.drawn_means, self.fit.drawn, self.posterior.latents)

    @cached_property
    def lines(self) -> Floats:
        """(subjects, 2, DRAWS): start and rate, on the latent scale of the estimates."""
        shift, stretch = (self.fit.gauge @ (self.fit.vectors - self.fit.vector).T)[..., None]
        lines = (self.draws.lines - [shift, 0 * shift]) * np.exp(-stretch)
        return lines.reshape(-1, 2, DRAWS)

    @property
    def rate_unit(self) -> float:
        return self.calibration.unit * self.fit.layout.design.time_unit

    def visit_columns(self) -> dict[str, Floats]:
        owner, time = self.panel.owner, self.panel.time
        start, rate = self.lines[:, 0], self.lines[:, 1]
        scores = self.calibration.scores(start[owner] + rate[owner] * time[:, None])
        score_low, score_high = quantiles_of(scores, INTERVAL).T
        rate_low, rate_high = quantiles_of(rate / self.rate_unit, INTERVAL)[owner].T
        lines = self.posterior.lines[owner]
        return {
            "score": self.calibration.scores(scores_at(lines, time)),
            "score_low": score_low,
            "score_high": score_high,
            "rate": lines[:, 1] / self.rate_unit,
            "rate_low": rate_low,
            "rate_high": rate_high,
            "score_at_visit": self.calibration.scores(self._scores_at_visit(_exact_lines)),
        }

    def running_scores(self) -> Floats:
        """Close to `score_at_visit`, in a fraction of the time."""
        return self.calibration.scores(self._scores_at_visit(rough_lines))

    def _scores_at_visit(self, lines_of: Callable[[Series, Floats, Parameters], Floats]) -> Floats:
        """Each visit is staged as a subject of its own, with the visits up to it."""
        owner, time = self.panel.owner, self.panel.time
        first = np.searchsorted(owner, owner)
        counts = np.arange(len(owner)) - first + 1
        pseudo = np.repeat(np.arange(len(owner)), counts)
        visits = np.arange(len(pseudo)) - (np.cumsum(counts) - counts - first)[pseudo]
        series = self.panel.series(visits, pseudo)
        lines = lines_of(series, self.means[owner], self.fit.parameters)
        return np.where(np.diff(series.of_subject) > 0, scores_at(lines, time), np.nan)

    def paths(self, at: pd.DataFrame, attendance: Attendance) -> Paths:
        panel, layout = self.panel, self.fit.layout
        asker, ages = panel.subjects.get_indexer(at["subject"]), at["age"].to_numpy(float)
        known = np.append(np.diff(self.series.of_subject) > 0, False)[asker] & np.isfinite(ages)
        rows = np.flatnonzero(known)[np.argsort(asker[known], kind="stable")]
        owner = asker[rows]
        time = (ages[rows] - panel.entry_age[owner]) / layout.design.time_unit
        asked = Asked(np.searchsorted(owner, np.arange(len(panel.subjects) + 1)), time)
        noise = layout.measurement_variances(self.fit.vectors)
        markers = project(self.series, self.drawn_means, self.fit.drawn, noise, self.draws, asked)
        start, rate = self.lines[owner, 0], self.lines[owner, 1]
        parts = [start + rate * time[:, None], rate, *markers]
        if attendance.by_score and len(rows):
            weights = attendance.weights(self.lines, owner, panel.last_time[owner], time)
            parts = [reweighted(part, weights) for part in parts]
        score, pace, expected, measured = parts
        self._to_units(expected, measured, owner)
        in_units = (self.calibration.scores(score), pace / self.rate_unit, expected, measured)
        return Paths(*(_placed(part, rows, len(at)) for part in in_units))

    def _to_units(self, expected: Floats, measured: Floats, owner: Ints) -> None:
        begins = np.flatnonzero(np.diff(self.panel.owner, prepend=-1))
        for k, scale in enumerate(self.fit.layout.design.scales.values()):
            # A limit that the cohort only suggested does not hold a patient who is past it.
            seen = scale.in_units(self.panel.standard[:, k])
            lowest, highest = (
                way.reduceat(seen, begins)[owner, None] for way in (np.fmin, np.fmax)
            )
            floor, ceiling = scale.limits
            slack = 1e-9 * abs(scale.spread)
            floors = np.where(lowest < floor - slack, -np.inf, floor)
            ceilings = np.where(highest > ceiling + slack, np.inf, ceiling)
            expected[:, k] = scale.in_units(expected[:, k]).clip(floors, ceilings)
            measured[:, k] = scale.rounded(scale.in_units(measured[:, k])).clip(floors, ceilings)


def _exact_lines(series: Series, means: Floats, parameters: Parameters) -> Floats:
    return posterior(series, means, parameters).lines


def scores_at(lines: Floats, time: Floats) -> Floats:
    return lines[:, 0] + lines[:, 1] * time


def score_errors(lines: Floats, time: Floats) -> Floats:
    """Posterior standard deviations, from the moments in `Posterior.lines`."""
    squares = lines[:, 2] + 2 * lines[:, 3] * time + lines[:, 4] * time**2
    return np.sqrt(np.maximum(squares - scores_at(lines, time) ** 2, 0))


def _placed(part: Floats, rows: Ints, count: int) -> Floats:
    out = np.full((count, *part.shape[1:]), np.nan)
    out[rows] = part.take(_SHUFFLED, axis=-1)
    return out
