"""Add the subject bootstrap to a Disease Progression Score. Option: `replicates`."""

from dps_core.dps.bootstrap import bootstrap_dps
from dps_core.workspace.dps_results import load_dps
from dps_core.workspace.running import RunningJob

TITLE = "Bootstrap"
RESULT_PAGE = "/models/{model_id}/dps?tab=order"
LOW_PRIORITY = True


def run(job: RunningJob) -> None:
    model = load_dps(job.workspace, job.model_id)
    model = bootstrap_dps(
        model, job.cohort(), **job.options, threads=job.threads, progress=job.progress
    )
    job.amend_model(bootstrap=model.bootstrap)
