"""Plan a trial. The plan stays with its job, as one of the account's designs for that model."""

from dps_core.evaluation.trial.design import TrialDesign
from dps_core.evaluation.trial.plan import plan_trial
from dps_core.workspace.running import RunningJob

TITLE = "Trial simulation"
RESULT_PAGE = "/trial?model={model_id}&job={job_id}"


def run(job: RunningJob) -> None:
    plan = plan_trial(job.model(), TrialDesign(**job.options), progress=job.progress)
    job.save_result(plan.model_dump(mode="json"))
