"""The designs that the user has simulated from a model. Each is a finished job."""

from dps_core.evaluation.trial.results import TrialPlan
from dps_core.figures.trial.contents import design_name
from dps_core.web.context import workspace
from dps_core.workspace.shelf import NotFoundError

TASK = "trial"


def design_names(model_id: str) -> dict[str, str]:
    """By job ID, in the order in which they finished, so that a design keeps its number."""
    jobs = [
        job
        for job in workspace().jobs.recent(-1)
        if (job.task, job.model_id, job.state) == (TASK, model_id, "done")
    ]
    jobs.sort(key=lambda job: job.ended or 0)
    return {job.id: design_name(n, job.options["name"]) for n, job in enumerate(jobs, 1)}


def saved_plans(model_id: str, job_ids: list[str]) -> dict[str, TrialPlan]:
    """By name."""
    names = design_names(model_id)
    if any(job_id not in names for job_id in job_ids):
        raise NotFoundError("design")
    return {
        names[each]: TrialPlan.model_validate(workspace().jobs.result(each)) for each in job_ids
    }


def saved_plan(model_id: str, job_id: str) -> TrialPlan:
    return next(iter(saved_plans(model_id, [job_id]).values()))
