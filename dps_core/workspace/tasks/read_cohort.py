"""Read the whole of a large upload, with a mapping that was confirmed on its first rows."""

from dps_core.cohort.mapping import Mapping
from dps_core.cohort.read import read_with_report
from dps_core.workspace.running import RunningJob

TITLE = "Reading the cohort"
RESULT_PAGE = "/cohorts/{cohort_id}"


def run(job: RunningJob) -> None:
    path = job.workspace.cohorts.upload_path(job.cohort_id)
    job.save_reading(
        read_with_report(path, Mapping().changed(**job.options), progress=job.progress)
    )
