"""Load every kernel before a job is forked, so that no job has to. The first time, they compile."""

import threading

import numpy as np

from dps_core.cohort.cohort import Cohort
from dps_core.model.base import ProgressionModel
from dps_core.workspace import tasks

warming = threading.Lock()
"""Held while `warm_up` runs."""

_SUBJECTS = 60


def warm_up() -> None:
    """Do each kind of work once, on a small cohort."""
    with warming:
        from dps_core import fit_dot, fit_dps, simulate_dot_cohort, simulate_dps_cohort

        for name in tasks.NAMES:
            tasks.task_named(name)
        cohort = simulate_dps_cohort(_SUBJECTS)
        model = fit_dps(cohort)
        _use(model, cohort)
        # Only a cohort whose sicker subjects leave sooner needs the kernels of attendance.
        leaving = model.estimates.attendance.model_copy(update={"by_score": 1.0})
        model.staging(cohort).paths(cohort.visits.head(2), leaving)
        fit_dps(cohort, method="paper")
        cohort = simulate_dot_cohort(_SUBJECTS)
        _use(fit_dot(cohort), cohort)


def _use(model: ProgressionModel, cohort: Cohort) -> None:
    patient = cohort.where(cohort.visits["subject"] == cohort.visits["subject"][0])
    model.score_visits(patient)
    model.paths(patient, patient.visits[["subject", "age"]])
    model.simulate(2, np.arange(2.0))
