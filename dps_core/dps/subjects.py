"""The line of each subject of a model's own cohort."""

import numpy as np
import pandas as pd

from dps_core.cohort.cohort import Cohort
from dps_core.dps.model import DpsModel
from dps_core.dps.paper_cohort import PaperCohort
from dps_core.dps.staging import score_errors


def subject_lines(model: DpsModel, cohort: Cohort) -> pd.DataFrame:
    """One row a subject of `model.fitted_cohort`: score = start + rate · (age - entry_age).

    `prior_share` is how much of the rate's own variation the visits leave unknown: near 1, the
    rate is the population's. The paper's method uses no prior and gives no standard deviations,
    and its line means nothing where `unplaced`.
    """
    if model.method == "paper":
        arrays = PaperCohort.of(cohort)
        placed = arrays.place(model.curves, model.paper_sigmas)
        firsts = cohort.visits.iloc[arrays.offsets[:-1]]
        subjects, ages = firsts["subject"].to_numpy(), firsts["age"].to_numpy()
        start, rate, unplaced = placed.start, placed.rate, placed.unplaced
        start_sd = rate_sd = covariance = np.full(len(start), np.nan)
        share = np.zeros(len(start))
    else:
        staging = model.staging(cohort)
        subjects, ages = staging.panel.subjects, staging.panel.entry_age
        lines, root = staging.posterior.lines, staging.posterior.latents.root
        start, rate = model.calibration.scores(lines[:, 0]), lines[:, 1] / staging.rate_unit
        start_sd = score_errors(lines, np.zeros(len(lines))) / abs(model.calibration.unit)
        rate_sd = np.sqrt(np.maximum(lines[:, 4] - lines[:, 1] ** 2, 0)) / abs(staging.rate_unit)
        covariance = lines[:, 3] - lines[:, 0] * lines[:, 1]
        covariance /= model.calibration.unit * staging.rate_unit
        share, unplaced = (root[:, 1] ** 2).sum(axis=1).clip(0, 1), np.zeros(len(start), bool)
    return pd.DataFrame(
        {
            "subject": subjects,
            "entry_age": ages,
            "start": start,
            "start_sd": start_sd,
            "rate": rate,
            "rate_sd": rate_sd,
            "covariance": covariance,
            "prior_share": share,
            "unplaced": unplaced,
        }
    )
