"""The probability of each diagnosis, from draws of a patient's course."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from dps_core.cohort.cohort import Cohort
from dps_core.model.base import Paths, ProgressionModel
from dps_core.model.diagnosis import LEAST_CHANCE, DiagnosisLink
from dps_core.model.summary import stages_of
from dps_core.records import Floats, Ints

HORIZONS = (0.0, 1.0, 2.0, 3.0, 5.0)


def latest_diagnoses(cohort: Cohort) -> pd.DataFrame:
    """By subject, the `age` and `stage` of the last diagnosis; else the last visit's, and -1."""
    visits = cohort.visits[["subject", "age"]].assign(
        stage=stages_of(cohort.visits, cohort.diagnoses)
    )
    diagnosed_last = visits.iloc[np.argsort(visits["stage"].to_numpy() >= 0, kind="stable")]
    return diagnosed_last.drop_duplicates("subject", keep="last").set_index("subject")


class Projection(NamedTuple):
    """The probabilities, (rows, diagnoses), are None if the model has no diagnoses."""

    paths: Paths
    probabilities: Floats | None  # NaN for a patient whose diagnosis the model has not seen
    from_markers: Floats | None  # at visits, as if no diagnosis were known; NaN at other rows


def project(
    model: ProgressionModel, cohort: Cohort, at: pd.DataFrame, *, in_study: bool
) -> Projection:
    """Draws at the rows of `at`, and each diagnosis's probability there."""
    return _project(model, cohort, at, partial(model.paths, cohort, in_study=in_study))


def project_quickly(
    model: ProgressionModel, cohort: Cohort, at: pd.DataFrame, *, markers: bool
) -> Projection:
    """The same, from the model's `quick_paths`."""
    return _project(model, cohort, at, partial(model.quick_paths, cohort, markers=markers))


def _project(
    model: ProgressionModel,
    cohort: Cohort,
    at: pd.DataFrame,
    paths_at: Callable[[pd.DataFrame], Paths],
) -> Projection:
    summary, count = model.cohort, len(at)
    if (link := summary.diagnosis_link) is None:
        return Projection(paths_at(at), None, None)
    latest = latest_diagnoses(cohort)
    whose = latest.index.get_indexer(at["subject"])
    stages = latest["stage"].to_numpy()[whose]
    years = at["age"].to_numpy() - latest["age"].to_numpy()[whose]
    ahead = years > 0
    if model.capabilities.onset:  # then its hazard, and not the link, gives the later years
        years = np.minimum(years, 0)
    soon = (years > 0) & (years < link.shortest_gap)
    early, early_row = np.unique(whose[soon], return_inverse=True)
    anchors = latest.reset_index()
    at_gap = anchors.iloc[early].assign(age=lambda each: each["age"] + link.shortest_gap)
    rows = pd.concat([at, anchors, at_gap], ignore_index=True)[["subject", "age"]]
    # An anchor that was also asked for is drawn once.
    first = rows.index.to_series().groupby([rows["subject"], rows["age"]], dropna=False)
    same = np.append(np.arange(count), first.transform("first")[count:])
    kept, drawn_at = np.unique(same, return_inverse=True)
    rows = rows.iloc[kept].reset_index(drop=True)
    paths = paths_at(rows)
    visit = pd.MultiIndex.from_frame(cohort.visits[["subject", "age"]]).get_indexer(
        pd.MultiIndex.from_frame(rows)
    )
    readings = paths.score
    if name := summary.diagnosis_marker:
        results = np.append(cohort.visits[name], np.nan)[visit, None]
        drawn = paths.measured[:, model.marker_names.index(name)]
        readings = np.where(np.isnan(results), drawn, results)
    later = np.arange(count)
    later[soon] = count + len(anchors) + early_row
    chances = diagnosis_probabilities(
        link, stages, readings[drawn_at[count + whose]], readings[drawn_at[later]], years
    )
    if model.capabilities.onset:
        asked = at.assign(since=latest["age"].to_numpy()[whose])[ahead]
        chances[ahead] += np.outer(chances[ahead, 0] * model.onset_risks(cohort, asked), [-1, 1])
    chances[np.isin(stages, [summary.diagnoses.index(d) for d in summary.absent_diagnoses])] = (
        np.nan
    )
    from_markers, visited = np.full_like(chances, np.nan), np.flatnonzero(visit[:count] >= 0)
    from_markers[visited] = link.at_visit(readings[visited]).mean(axis=1)
    own_rows = Paths(**{name: draws[:count] for name, draws in vars(paths).items()})
    return Projection(own_rows, chances, from_markers)


def diagnosis_probabilities(
    link: DiagnosisLink, stages: Ints, scores: Floats, later_scores: Floats, years: Floats
) -> Floats:
    """(rows, diagnoses), `years` after a visit whose diagnosis was `stages` (-1 if not known).

    `scores` and `later_scores` are joint draws, (rows, draws). A known diagnosis also tells of
    the score, so it weighs the draws. Later rows are NaN if the cohort showed no changes.
    Before the link's shortest gap they run straight to it, and `later_scores` are those at it.
    """
    weights = link.at_visit(scores) + LEAST_CHANCE
    count = weights.shape[-1]
    possible = (stages[:, None] == np.arange(count)) | (stages[:, None] < 0)
    weights *= possible[:, None, :]
    weights /= weights.sum(axis=(1, 2), keepdims=True)
    probabilities = weights.sum(axis=1)
    later = years > 0
    way = np.clip(years / link.shortest_gap, 0, 1)[:, None]
    probabilities[later] *= 1 - way[later] if link.later else np.nan
    for stage in range(len(link.later)):
        rows = later & possible[:, stage]
        moved = link.after(stage, scores[rows], later_scores[rows], years[rows, None])
        probabilities[rows] += way[rows] * np.einsum("rd,rdk->rk", weights[rows, :, stage], moved)
    return probabilities
