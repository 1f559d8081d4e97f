"""What the fork server imports, so that each job starts with its code and kernels in memory."""

from contextlib import suppress

from threadpoolctl import threadpool_limits

import dps_core.web.manager  # noqa: F401
from dps_core.workspace import kernels

threadpool_limits(1)
with suppress(Exception):  # a job meets the fault again, and reports it
    kernels.load()
