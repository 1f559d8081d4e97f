"""Fit a Disease Progression Score. Options: those of `fit_dps`, a `name`, and `replicates`."""

from dps_core.dps.fit import fit_dps
from dps_core.dps.scored import Scored
from dps_core.progress import portion
from dps_core.workspace.dps_results import EXPLAINED, SUBJECTS
from dps_core.workspace.running import RunningJob

TITLE = "DPS fit"
RESULT_PAGE = "/models/{model_id}/dps"

_QUICK_TO_EXPLAIN = 1_000_000  # visits × pairs of markers; more is too slow to wait for in a page


def run(job: RunningJob) -> None:
    cohort, options = job.cohort(), dict(job.options)
    name, replicates = options.pop("name", ""), options.pop("replicates", 100)
    model = fit_dps(cohort, **options, progress=portion(job.progress, 0, 0.95))
    job.progress(0.95, "Scoring the subjects")
    scored = Scored.of(model, cohort)
    results = {SUBJECTS: scored.subjects}
    if len(cohort.visits) * len(model.markers) ** 2 > _QUICK_TO_EXPLAIN:
        job.progress(0.97, "Comparing the score with each marker")
        results[EXPLAINED] = scored.explained_variance()
    follow_ups: dict[str, dict[str, int]] = {}
    if replicates and model.convergence.converged:
        follow_ups["bootstrap"] = {"replicates": replicates}
    if not model.why_not_for_staging:
        follow_ups["validate"] = {}
    if model.method == "paper":
        name = name or f"DPS of {cohort.name}, by the paper's method"
    job.add_model(model, name, results=results, follow_ups=follow_ups)
