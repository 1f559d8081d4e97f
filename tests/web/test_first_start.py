import io
import json

from dps_core.workspace import kernels


def test_a_waiting_job_and_the_page_say_that_the_kernels_are_compiling(lab):
    workspace, visitor = lab.member("early")
    cohort_id = workspace.cohorts.upload("visits.csv", io.BytesIO(b"subject,age"))
    job_id = workspace.jobs.submit("read_cohort", cohort_id=cohort_id)

    def shown():
        visitor.poll_jobs()
        status = json.dumps(visitor.get({"job": "status", "name": job_id}, "children"))
        return not visitor.get("preparing", "hidden"), kernels.PREPARING in status

    visitor.open("/jobs")
    kernels.warming.set()
    try:
        assert shown() == (True, True)
    finally:
        kernels.warming.clear()
    assert shown() == (False, False)
