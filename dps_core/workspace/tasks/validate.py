"""Cross-validate a model on its own cohort, or test it on another."""

from dps_core.evaluation.validation import cross_validate, validate, with_validation
from dps_core.workspace.running import RunningJob

TITLE = "Validation"
RESULT_PAGE = "/models/{model_id}/card"
LOW_PRIORITY = True


def run(job: RunningJob) -> None:
    own = job.cohort_id in ("", job.workspace.models.entry(job.model_id).cohort_id)
    test = cross_validate if own else validate
    result = test(job.cohort(), job.model(), progress=job.progress)
    # The model is read again, to keep a validation that finished meanwhile.
    with job.finishing():
        evidence = with_validation(job.model(), result).evidence
        job.workspace.models.amend(job.model_id, evidence=evidence)
