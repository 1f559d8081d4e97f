"""Fit the Disease Onset Time model to a cohort, and check the fit."""

from dps_core.dot.analysis import CHECKS, Analysis
from dps_core.dot.fit import fit_dot
from dps_core.progress import portion
from dps_core.workspace.running import FOLLOW_UP_MAX_SUBJECTS, RunningJob

TITLE = "DOT fit"
RESULT_PAGE = "/models/{model_id}/dot"


def run(job: RunningJob) -> None:
    cohort = job.cohort()
    model = fit_dot(cohort, **job.options, progress=portion(job.progress, 0, 0.7))
    check_later = model.has_classes and model.cohort.subjects <= FOLLOW_UP_MAX_SUBJECTS
    names = tuple(name for name in CHECKS if name != "visual_check" or not check_later)
    checks = Analysis(model, cohort).tables(names, portion(job.progress, 0.7, 1))
    follow_ups = ["dot_check"] * check_later + ["dot_classes"] * model.has_classes
    follow_ups += ["dot_bootstrap", "validate"] * model.has_onsets
    job.add_model(model, results=checks, follow_ups={task: {} for task in follow_ups})
