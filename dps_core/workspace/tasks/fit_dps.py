"""Fit a Disease Progression Score. Options: those of `fit_dps`, a `name`, and `replicates`."""

from dps_core.dps.fit import fit_dps
from dps_core.dps.scored import Scored, subject_table
from dps_core.progress import portion
from dps_core.workspace.dps_results import EXPLAINED, SUBJECTS
from dps_core.workspace.running import FOLLOW_UP_MAX_SUBJECTS, RunningJob

TITLE = "DPS fit"
RESULT_PAGE = "/models/{model_id}/dps"


def run(job: RunningJob) -> None:
    cohort, options = job.cohort(), dict(job.options)
    name, replicates = options.pop("name", ""), options.pop("replicates", 100)
    model = fit_dps(cohort, **options, progress=portion(job.progress, 0, 0.95))
    job.progress(0.95, "Scoring the subjects")
    results = {SUBJECTS: subject_table(model, cohort)}
    if model.cohort.subjects > FOLLOW_UP_MAX_SUBJECTS:  # too slow to wait for in a page
        results[EXPLAINED] = Scored(model, cohort, results[SUBJECTS]).explained_variance()
    follow_ups = {"bootstrap": {"replicates": replicates}} if replicates else {}
    job.add_model(
        model,
        name,
        results=results,
        follow_ups={} if model.why_not_for_staging else follow_ups | {"validate": {}},
    )
