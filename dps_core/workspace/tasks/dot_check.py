"""The onset model's visual predictive check, which by class takes longer than the fit."""

from dps_core.dot.analysis import Analysis
from dps_core.dot.model import onset_model
from dps_core.workspace.running import RunningJob

TITLE = "DOT predictive check"
RESULT_PAGE = "/models/{model_id}/dot"
LOW_PRIORITY = True


def run(job: RunningJob) -> None:
    analysis = Analysis(onset_model(job.model()), job.cohort())
    job.save_tables(analysis.tables(("visual_check",), job.progress))
