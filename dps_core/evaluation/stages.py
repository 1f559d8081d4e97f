"""The probability of each diagnosis, from draws of a patient's course."""

import numpy as np
import pandas as pd

from dps_core.cohort.cohort import Cohort
from dps_core.model.base import Paths, ProgressionModel
from dps_core.model.diagnosis import DiagnosisLink
from dps_core.model.summary import stages_of
from dps_core.records import Floats, Ints

# A diagnosis that no draw supports is still believed, and then favours no draw.
_LEAST_CHANCE = 1e-6

HORIZONS = (0.0, 1.0, 2.0, 3.0, 5.0)


def latest_diagnoses(cohort: Cohort) -> pd.DataFrame:
    """By subject, the `age` and `stage` of the last diagnosis; else the last visit's, and -1."""
    visits = cohort.visits[["subject", "age"]].assign(
        stage=stages_of(cohort.visits, cohort.diagnoses)
    )
    diagnosed_last = visits.iloc[np.argsort(visits["stage"].to_numpy() >= 0, kind="stable")]
    return diagnosed_last.drop_duplicates("subject", keep="last").set_index("subject")


def project(
    model: ProgressionModel, cohort: Cohort, at: pd.DataFrame, *, in_study: bool
) -> tuple[Paths, Floats | None]:
    """Draws at the rows of `at`, and each diagnosis's probability there if the model has any."""
    link, count = model.cohort.diagnosis_link, len(at)
    if link is None:
        return model.paths(cohort, at, in_study=in_study), None
    latest = latest_diagnoses(cohort)
    rows = pd.concat([at, latest.reset_index()], ignore_index=True)[["subject", "age"]]
    paths = model.paths(cohort, rows, in_study=in_study)
    whose = latest.index.get_indexer(at["subject"])
    probabilities = diagnosis_probabilities(
        link,
        latest["stage"].to_numpy()[whose],
        paths.score[count + whose],
        paths.score[:count],
        at["age"].to_numpy() - latest["age"].to_numpy()[whose],
    )
    return Paths(**{name: draws[:count] for name, draws in vars(paths).items()}), probabilities


def diagnosis_probabilities(
    link: DiagnosisLink, stages: Ints, scores: Floats, later_scores: Floats, years: Floats
) -> Floats:
    """(rows, diagnoses), `years` after a visit whose diagnosis was `stages` (-1 if not known).

    `scores` and `later_scores` are joint draws, (rows, draws). A known diagnosis also tells of
    the score, so it weighs the draws. Later rows are NaN if the cohort showed no changes.
    """
    weights = link.at_visit(scores) + _LEAST_CHANCE
    count = weights.shape[-1]
    possible = (stages[:, None] == np.arange(count)) | (stages[:, None] < 0)
    weights *= possible[:, None, :]
    weights /= weights.sum(axis=(1, 2), keepdims=True)
    probabilities = weights.sum(axis=1)
    later = years > 0
    probabilities[later] = 0.0 if link.later else np.nan
    for stage in range(len(link.later)):
        rows = later & possible[:, stage]
        moved = link.after(stage, scores[rows], later_scores[rows], years[rows, None])
        probabilities[rows] += np.einsum("rd,rdk->rk", weights[rows, :, stage], moved)
    return probabilities
