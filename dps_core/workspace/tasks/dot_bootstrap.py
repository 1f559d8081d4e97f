"""Bootstrap an onset model over the patients of its cohort."""

from dps_core.dot.fit import bootstrap_dot
from dps_core.dot.model import onset_model
from dps_core.workspace.running import RunningJob

TITLE = "DOT bootstrap"
RESULT_PAGE = "/models/{model_id}/dot"
LOW_PRIORITY = True


def run(job: RunningJob) -> None:
    model = onset_model(job.model())
    resampled = bootstrap_dot(
        model, job.cohort(), **job.options, threads=job.threads, progress=job.progress
    )
    job.amend_model(bootstrap=resampled.bootstrap)
