import io
import json
import threading

from numba.core.compiler_lock import global_compiler_lock

from dps_core.web.manager import drain_queue
from dps_core.workspace import kernels
from dps_core.workspace.settings import Settings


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


def test_a_jobs_threads_can_load_a_kernel(tmp_path):
    def child():
        drain_queue(Settings(home=tmp_path))
        loader = threading.Thread(target=global_compiler_lock.acquire, daemon=True)
        loader.start()
        loader.join(20)
        assert not loader.is_alive()

    process = kernels.processes.Process(target=child)
    with global_compiler_lock:  # as the manager forks
        process.start()
    process.join()
    assert process.exitcode == 0
