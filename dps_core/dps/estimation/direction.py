"""Which way is worse. The likelihood cannot tell, since a score and its negative fit alike.

The first of these that says anything decides: the user's word, known scales, diagnoses, events,
and last the passing of time.
"""

import re
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from dps_core.cohort.cohort import Cohort
from dps_core.dps.likelihood.design import Design, Panel
from dps_core.model.diagnosis import logistic
from dps_core.model.summary import stages_of
from dps_core.records import Floats, Ints

Source = Literal["stated", "scales", "diagnoses", "events", "time"]

_CLEAR = 3.0  # standard errors
_NOT_ADVERSE = re.compile(r"withdr|lost|drop|left|recover|remiss|respon|discharg|cure", re.I)


@dataclass(frozen=True)
class Direction:
    source: Source
    names: tuple[str, ...]
    owner: Ints
    markers: Floats  # a unit vector: how each goes with disease, on scales that all rise
    known: np.ndarray  # (markers): the model holds them to that
    outcome: Floats | None  # (visits): higher is worse; NaN where there is none

    @classmethod
    def of(cls, cohort: Cohort, design: Design, panel: Panel) -> Self:
        """`design` must not have reversed any scale yet."""
        by_name = {marker.name: marker for marker in cohort.markers}
        markers = [by_name[name] for name in design.scales]
        signs = np.array([{"up": 1.0, "down": -1.0, None: 0.0}[m.worsens] for m in markers])
        stated = signs * [marker.direction_stated for marker in markers]
        correlations = marker_correlations(panel.standard)
        changes = subject_changes(panel)
        with_time = _unit(correlations @ _leading_change(changes, correlations))
        source, evidence, outcome = _anchor(cohort, design, panel, stated, signs)
        direction = _unit(correlations @ evidence)
        direction = _unit(direction + with_time * (direction @ with_time))
        if source == "time":
            direction = with_time if with_time.any() else _unit(correlations[0])
        if source == "stated":  # a known scale gives way where it goes against the user's word
            signs = np.where((stated == 0) & (signs * direction < 0), 0, signs)
        direction = np.where(signs * direction < 0, 1e-3 * signs, direction)
        return cls(source, tuple(design.scales), panel.owner, _unit(direction), signs != 0, outcome)

    def reversed_from(self, rising: dict[str, float]) -> Self:
        """Where to start again, after a fit that ran the other way."""
        return replace(self, markers=-_unit(np.array([rising[name] for name in self.names])))

    def agreement(self, rising: dict[str, float], severity: Floats) -> float:
        """Above zero if a fit runs this way.

        `rising` is by how many SDs each marker's own values rise along the fit's score, and
        `severity` is `visible_severity` at each visit, or NaN.
        """
        rises = np.array([rising[name] for name in self.names])
        if self.known.any():
            return float(rises[self.known] @ np.sign(self.markers[self.known]))
        if self.outcome is not None:
            centred = severity[:, None] - np.nanmean(severity)
            return float(_evidence(centred, self.outcome, self.owner)[0])
        # Most subjects may be healthy and not change, so those who do count for more.
        changes = own_changes(severity, self.owner)
        return float(np.nansum(changes * np.abs(changes))) or float(rises @ self.markers)


def visible_severity(curves: Floats, scores: Floats) -> Floats:
    """How far along their curves (a, b, c, d) the markers are. A plateau hides a score's change."""
    parts = (abs(a) * logistic(b * (scores - c)) for a, b, c, _ in curves)
    return sum(parts, np.zeros(len(scores))) / len(curves)


def own_changes(values: Floats, owner: Ints) -> Floats:
    """From each subject's first visit to their last."""
    firsts = np.flatnonzero(np.diff(owner, prepend=-1))
    return values[np.append(firsts[1:], len(owner)) - 1] - values[firsts]


def _anchor(
    cohort: Cohort, design: Design, panel: Panel, stated: Floats, signs: Floats
) -> tuple[Source, Floats, Floats | None]:
    if signs.any():
        return ("stated", stated, None) if stated.any() else ("scales", signs, None)
    stages = stages_of(cohort.visits, cohort.diagnoses).astype(float)
    outcomes: dict[Source, Floats] = {"diagnoses": np.where(stages < 0, np.nan, stages)}
    adverse = [k for k, name in enumerate(design.events) if not _NOT_ADVERSE.search(name)]
    if adverse:
        happened = panel.event[:, adverse].sum(axis=1) > 0
        outcomes["events"] = _excess_events(panel.exit_time[:, 0], happened)[panel.owner]
    for source, outcome in outcomes.items():
        evidence = _evidence(panel.standard, outcome, panel.owner)
        if np.abs(evidence).max() > _CLEAR:
            return source, evidence, outcome
    return "time", np.zeros_like(signs), None


def _evidence(values: Floats, outcome: Floats, owner: Ints) -> Floats:
    """For each centred column, the z statistic of its going with `outcome`, over subjects."""
    if np.isnan(outcome).all():
        return np.zeros(values.shape[1])
    products = np.nan_to_num(values * (outcome - np.nanmean(outcome))[:, None])
    means = np.add.reduceat(products, np.flatnonzero(np.diff(owner, prepend=-1)))
    means /= np.bincount(owner)[:, None] ** 0.5
    return means.sum(axis=0) / (np.linalg.norm(means, axis=0) + 1e-12)


def _excess_events(times: Floats, happened: np.ndarray) -> Floats:
    """Martingale residuals, from the Nelson-Aalen estimate."""
    order = np.argsort(times, kind="stable")
    expected = np.empty(len(times))
    expected[order] = np.cumsum(happened[order] / np.arange(len(times), 0, -1))
    return happened - expected


def _leading_change(changes: Floats, correlations: Floats) -> Floats:
    """Each marker's change with time, as those subjects show it who change most overall."""
    axis = np.linalg.eigh(changes.T @ changes + 0.5 * correlations)[1][:, -1]
    return np.abs(changes @ axis) @ changes


def subject_changes(panel: Panel, visits: np.ndarray | bool = True) -> Floats:
    """(subjects, markers): each column sums to the z statistic of a change with time."""
    changes = np.zeros((len(panel.ids), panel.standard.shape[1]))
    for values, change in zip(panel.standard.T, changes.T, strict=True):
        seen = ~np.isnan(values) & visits
        who, when = panel.owner[seen], panel.time[seen]
        counts = np.bincount(who, minlength=len(change))
        mean_time = np.bincount(who, when, len(change)) / np.maximum(counts, 1)
        products = np.bincount(who, (when - mean_time[who]) * values[seen], len(change))
        if (size := np.linalg.norm(products)) > 1e-9:
            change[:] = products / size
    return changes


def marker_correlations(standard: Floats) -> Floats:
    filled = np.nan_to_num(standard)
    sizes = np.linalg.norm(filled, axis=0)
    return filled.T @ filled / np.outer(sizes, sizes)


def _unit(vector: Floats) -> Floats:
    return vector / (np.linalg.norm(vector) or 1.0)
