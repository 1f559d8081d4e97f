"""The onset model's results that take further fits: the GAMs and the cross-validated classes."""

from dps_core.dot.analysis import REFITS, Analysis
from dps_core.dot.model import onset_model
from dps_core.workspace.running import RunningJob

TITLE = "DOT class analysis"
RESULT_PAGE = "/models/{model_id}/dot"
LOW_PRIORITY = True


def run(job: RunningJob) -> None:
    job.save_tables(Analysis(onset_model(job.model()), job.cohort()).tables(REFITS, job.progress))
