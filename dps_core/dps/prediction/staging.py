"""Scores and futures of patients, on the calibrated scale and in the markers' units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from dps_core.dps.estimation.calibration import Calibration
from dps_core.dps.estimation.estimates import Unpacked
from dps_core.dps.likelihood import arrays as at
from dps_core.dps.likelihood import quadrature
from dps_core.dps.likelihood.design import Panel
from dps_core.dps.likelihood.parameters import excess_hazards
from dps_core.dps.likelihood.scales import Continuous
from dps_core.dps.prediction.incidence import Competing
from dps_core.dps.prediction.posterior import (
    DRAWS,
    Posterior,
    resampled,
    score_variances,
    weighted_quantiles,
)
from dps_core.dps.prediction.projection import Asked, Projection, at_quantiles, in_blocks, project
from dps_core.model.base import INTERVAL, Paths
from dps_core.records import Floats, Ints

_SHUFFLED = np.random.default_rng(0).permutation(DRAWS)
_SPREAD_OUT = in_blocks((np.arange(DRAWS) * 633 % DRAWS + 0.5) / DRAWS).ravel()
_LONG_HISTORY = 12  # visits, after which a posterior is normal enough for the fit's own rule
# The mildest tenth of courses weigh alike. Else a patient who is unlikely to stay would be
# projected from the few draws in which they recover.
_LEVEL_SHARE = 0.1


@dataclass(frozen=True)
class Staging:
    """Of the subjects in `panel`, who were free of events at their last row."""

    fit: Unpacked
    calibration: Calibration
    panel: Panel

    @cached_property
    def posterior(self) -> Posterior:
        return self._posterior(np.arange(len(self.panel.ids)), self.panel.last_time)

    @cached_property
    def covariances(self) -> Floats:
        """(subjects, 2, 2): of start and rate, with the error of the parameters."""
        return self.posterior.covariances + self._slopes @ self._slopes.swapaxes(1, 2)

    @property
    def rate_unit(self) -> float:
        return self.calibration.unit * self.fit.layout.design.time_unit

    def visit_columns(self, *, at_visit: bool = True) -> dict[str, Floats]:
        owner, time, chances = self.panel.owner, self.panel.time, self.posterior.chances
        samples = np.concatenate(self._samples, axis=-1)
        weights = samples[:, quadrature.WEIGHT] * chances.repeat(DRAWS, axis=1)
        levels = np.array(INTERVAL)
        scores = samples[owner, 0] + samples[owner, 1] * time[:, None]
        scores = self._scores(weighted_quantiles(scores, weights[owner], levels), owner, time)
        columns = _with_interval("score", self._mean_scores(self.posterior, owner, time), scores)
        if self.fit.layout.design.followed:
            rates = self._rates(weighted_quantiles(samples[:, 1], weights, levels))
            mean = self.posterior.means[owner, 1] / self.rate_unit
            columns |= _with_interval("rate", mean, rates[owner])
        if at_visit:
            columns["score_at_visit"] = self.running(rough=False)[0]
        if chances.shape[1] > 1:
            columns["subtype"] = 1 + chances.argmax(axis=1)[owner]
            columns |= {f"p_subtype_{g + 1}": each[owner] for g, each in enumerate(chances.T)}
        return columns

    def running(self, *, rough: bool) -> tuple[Floats, Floats]:
        """Each visit's score and chances of the subtypes, from no later visit.

        If `rough`, in a fraction of the time.
        """
        owner, time = self.panel.owner, self.panel.time
        scores, last = np.full(len(owner), np.nan), time == self.panel.last_time[owner]
        chances = np.tile(self.fit.layout.shares(self.fit.vector), (len(owner), 1))
        quick = rough | (np.arange(len(owner)) - self.panel.first_visit[owner] >= _LONG_HISTORY)
        if not rough:
            scores[last] = self._mean_scores(self.posterior, owner[last], time[last])
            chances[last] = self.posterior.chances[owner[last]]
        for way in True, False:
            if len(rows := np.flatnonzero(np.isnan(scores) & (time >= 0) & (quick == way))):
                posterior = self._posterior(owner[rows], time[rows], way)
                scores[rows] = self._mean_scores(posterior, np.arange(len(rows)), time[rows])
                chances[rows] = posterior.chances
        return np.where(self._has_values[owner], scores, np.nan), chances

    def paths(self, asked: pd.DataFrame, markers: list[str]) -> Paths:
        rows, owner, time = self._answerable(asked)
        latents, (expected, measured, noise, hazards) = self._draws(owner, time)
        weights, risks = self._staying(latents, hazards, owner, time)
        # Each time has noise of its own, though its distribution is that of the shared numbers.
        fresh = [np.random.default_rng(seed).normal(size=DRAWS) for seed in _seeds(time)]
        like = expected + noise * _by_marker(np.reshape(fresh, (-1, DRAWS)), len(markers))
        if len(rows):
            measured = at_quantiles(measured, weights, like)
        parts = [
            _weighed(self._course(latents, owner, time), weights),
            _weighed(self._rates(latents[:, 1])[owner], weights),
            self._in_units(_weighed(expected, weights), markers, owner, recorded=False),
            self._in_units(measured, markers, owner, recorded=True),
        ]
        parts += [risks] if self.fit.layout.design.events else []
        return Paths(*(_placed(part.take(_SHUFFLED, axis=-1), rows, len(asked)) for part in parts))

    def quick_paths(self, asked: pd.DataFrame, markers: list[str]) -> Paths:
        """As `ProgressionModel.quick_paths`, for some `markers` or none."""
        rows, owner, time = self._answerable(asked)
        shown = slice(None if markers else 0)
        latents, projection = self._draws(owner[shown], time[shown], only_measured=True)
        weights, risks = self._staying(latents, projection.hazards, owner, time)
        measured = _weighed(projection.measured, weights[shown])
        nothing = np.empty((len(rows), 0))
        parts = [_weighed(self._course(latents, owner, time), weights), nothing, nothing]
        parts += [self._in_units(measured, markers, owner, recorded=True)]
        parts += [risks] if self.fit.layout.design.events else []
        return Paths(*(_placed(part, rows, len(asked)) for part in parts))

    def onset_risks(self, asked: pd.DataFrame) -> Floats:
        """As `ProgressionModel.onset_risks`."""
        panel, design = self.panel, self.fit.layout.design
        owner = panel.ids.get_indexer(asked["subject"])
        times = asked[["since", "age"]].to_numpy(float) - panel.entry_age[owner, None]
        since, until = times.T / design.time_unit
        latents, projection = self._draws(owner[:0], until[:0])
        weights = self._staying(latents, projection.hazards, owner, until)[0]
        onset, risks = self._competing(slice(-1, None)), np.empty(len(owner))
        for r, lines in enumerate(projection.hazards[i, -1:] for i in owner):
            well = onset.incidence(lines, 0.0, since[r], weights[r]).survival + 1e-300
            risks[r] = onset.forecast(lines, since[r], until[r], well / well.mean())[1].mean()
        return np.where(np.append(self._has_values, False)[owner], risks, np.nan)

    def _competing(self, kinds: slice) -> Competing:
        rows, design = self.fit.drawn[0].hazards[:, kinds], self.fit.layout.design
        lines = self.fit.estimates.recalibration[kinds]
        return Competing.of(rows, design.baseline_times, DRAWS, lines, design.ageing)

    def _answerable(self, asked: pd.DataFrame) -> tuple[Ints, Ints, Floats]:
        """The rows of those who can be staged, by subject; and whose and when each is."""
        panel = self.panel
        asker, ages = panel.ids.get_indexer(asked["subject"]), asked["age"].to_numpy(float)
        known = np.append(self._has_values, False)[asker] & np.isfinite(ages)
        rows = np.flatnonzero(known)[np.argsort(asker[known], kind="stable")]
        owner = asker[rows]
        return rows, owner, (ages[rows] - panel.entry_age[owner]) / self.fit.layout.design.time_unit

    def _course(self, latents: Floats, owner: Ints, time: Floats) -> Floats:
        return self._scores(latents[owner, 0] + latents[owner, 1] * time[:, None], owner, time)

    def _posterior(self, subjects: Ints, until: Floats, rough: bool = False) -> Posterior:
        cases = self.panel.up_to(subjects, until)
        near = np.array([quadrature.chained(cases)] * len(self.fit.subtypes)) if rough else None
        return Posterior.of(
            self.fit.layout, self.fit.vector, self.panel.subjects, cases, rough=rough, near=near
        )

    @cached_property
    def _has_values(self) -> np.ndarray:
        return np.diff(self.panel.subjects.first_series) > 0

    @cached_property
    def _samples(self) -> list[Floats]:
        return [self.posterior.samples(g) for g in range(len(self.fit.subtypes))]

    @cached_property
    def _slopes(self) -> Floats:
        return self.posterior.sensitivities(self.fit.jacobians, self.fit.root)

    def _mean_scores(self, posterior: Posterior, cases: Ints, time: Floats) -> Floats:
        start, rate = posterior.means[cases].T
        return self.calibration.scores(start + rate * time)

    def _scores(self, given_parameters: Floats, owner: Ints, time: Floats) -> Floats:
        """Calibrated, and spread about their mean to hold the parameters' error too."""
        whole, given = self.covariances[owner], self.posterior.covariances[owner]
        stretch = np.sqrt(score_variances(whole, time) / score_variances(given, time))[:, None]
        start, rate = self.posterior.means[owner].T
        mean = (start + rate * time)[:, None]
        return self.calibration.scores(mean + (given_parameters - mean) * stretch)

    def _rates(self, given_parameters: Floats) -> Floats:
        stretch = np.sqrt(self.covariances[:, 1, 1:] / self.posterior.covariances[:, 1, 1:])
        mean = self.posterior.means[:, 1:]
        return (mean + (given_parameters - mean) * stretch) / self.rate_unit

    def _draws(
        self, owner: Ints, time: Floats, *, only_measured: bool = False
    ) -> tuple[Floats, Projection]:
        """Starts and rates at the estimates, and all that follows from them, over the subtypes."""
        asked = Asked(np.searchsorted(owner, np.arange(len(self.panel.ids) + 1)), time)
        moves = (self._slopes @ self.fit.normals.T)[..., None]
        before = self.posterior.chances.cumsum(axis=1) - self.posterior.chances
        excess = excess_hazards(self.fit.drawn).swapaxes(1, 2)[..., None]
        parts: list[Floats] = []
        for g, (estimated, drawn) in enumerate(zip(self.fit.subtypes, self.fit.drawn, strict=True)):
            latents = in_blocks(resampled(self._samples[g]))
            moved = latents + moves * _bulk_share(latents)
            own = project(
                self.panel.subjects, estimated, drawn, moved, asked, only_measured=only_measured
            )
            own.hazards[:, :, 0] += excess[g]  # all draws then share the first subtype's baseline
            flat = [part.reshape(*part.shape[:-2], DRAWS) for part in (latents, *own)]
            taken = before[:, g, None] <= _SPREAD_OUT
            masks = taken[:, None], *[taken[owner, None]] * 3, taken[:, None, None]
            for part, new, mask in zip(parts, flat, masks, strict=False):
                np.copyto(part, new, where=mask)
            parts = parts or flat
        return parts[0], Projection(*parts[1:])

    def _staying(
        self, latents: Floats, hazards: Floats, owner: Ints, time: Floats
    ) -> tuple[Floats, Floats]:
        """Each draw's weight, for a patient who is still free of events; and their risks."""
        design, dropout = self.fit.layout.design, np.array([self.fit.estimates.dropout])
        exits = self._competing(slice(len(design.events)))
        if dropout.size:  # the cohort says nothing of who leaves after its own follow-up
            exits = Competing.of(dropout[None], design.baseline_times, DRAWS)
            time = np.minimum(time, exits.times[-1])
            # Getting better is not taken to keep anyone in a study.
            since, rate = self.panel.last_time[:, None], latents[:, 1]
            trend = dropout[0, at.ON_SCORE] * rate.clip(0)
            now = dropout[0, at.ON_SCORE] * (latents[:, 0] + rate * since)
            now += dropout[0, at.ON_START] * latents[:, 0]
            hazards = np.stack([now - trend * since, trend], axis=1)[:, None]
        kinds = len(exits.baselines)
        survival, risks = np.ones((len(owner), DRAWS)), np.empty((len(owner), kinds, DRAWS))
        for r, (i, until) in enumerate(zip(owner, time, strict=True) if kinds else ()):
            since = self.panel.last_time[i]
            survival[r], risks[r] = exits.forecast(hazards[i, :kinds], since, until, survival[r])
        rank = int((1 - _LEVEL_SHARE) * DRAWS)
        weights = np.minimum(survival, np.partition(survival, rank)[:, rank, None]) + 1e-300
        return _without_invented_recovery(weights, latents[owner, 1] < 0), risks

    def _in_units(
        self, draws: Floats, markers: list[str], owner: Ints, *, recorded: bool
    ) -> Floats:
        """Of these `markers`. If `recorded`, as a visit would write them down."""
        scales, out = self.fit.layout.design.scales, np.empty((len(owner), len(markers), DRAWS))
        for place, name in enumerate(markers):
            k, scale = list(scales).index(name), scales[name]
            if not isinstance(scale, Continuous):
                out[:, place] = scale.recorded(draws[:, k])
                continue
            # A limit that the cohort only suggested does not hold a patient who is past it.
            seen = scale.in_units(self.panel.standard[:, k])
            lowest, highest = (
                way.reduceat(seen, self.panel.first_visit)[owner, None]
                for way in (np.fmin, np.fmax)
            )
            (floor, ceiling), slack = scale.limits, 1e-9 * abs(scale.spread)
            floors = np.where(lowest < floor - slack, -np.inf, floor)
            ceilings = np.where(highest > ceiling + slack, np.inf, ceiling)
            values = (scale.recorded if recorded else scale.in_units)(draws[:, k])
            np.minimum(np.maximum(values, floors, out=values), ceilings, out=out[:, place])
        return out


def _weighed(draws: Floats, weights: Floats) -> Floats:
    """Equally likely draws, as they are already unless the weights differ by more than rounding."""
    return at_quantiles(draws, weights) if (np.ptp(weights, axis=1) > 1e-12).any() else draws


def _bulk_share(latents: Floats) -> Floats:
    """How much of a move of their mean most draws take part in: less, where a tail makes it."""
    low, high = np.quantile(latents, [0.25, 0.75], axis=(2, 3), keepdims=True)
    return np.minimum((high - low) / 1.349 / (latents.std(axis=(2, 3), keepdims=True) + 1e-12), 1)


def _without_invented_recovery(weights: Floats, improves: np.ndarray) -> Floats:
    """Weights that sum to one, and by themselves never make improving likelier than not.

    Else the less likely a patient is to live, the better their projection would be.
    """
    weights = weights / weights.sum(axis=1, keepdims=True)
    better, others = ((weights * each).sum(axis=1, keepdims=True) for each in (improves, ~improves))
    allowed = np.minimum(better, np.maximum(improves.mean(axis=1, keepdims=True), 0.5))
    with np.errstate(all="ignore"):
        return weights * np.where(improves, allowed / better, (1 - allowed) / others)


def _with_interval(name: str, mean: Floats, ends: Floats) -> dict[str, Floats]:
    low, high = np.sort(ends, axis=1).T
    return {name: mean, f"{name}_low": low, f"{name}_high": high}


def _seeds(time: Floats) -> list[int]:
    return np.abs(time * 1e6).round().astype(np.int64).tolist()


def _by_marker(normals: Floats, markers: int) -> Floats:
    """(rows, markers, DRAWS): each marker gets the row's numbers in another order."""
    return normals[:, (np.arange(DRAWS) + 37 * np.arange(markers)[:, None]) % DRAWS]


def _placed(part: Floats, rows: Ints, count: int) -> Floats:
    if np.array_equal(rows, np.arange(count)):
        return part
    out = np.full((count, *part.shape[1:]), np.nan)
    out[rows] = part
    return out
