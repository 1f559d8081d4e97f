"""What the fork server imports, so that each job starts with its code and kernels in memory."""

from contextlib import suppress

with suppress(KeyboardInterrupt, Exception):  # a job meets any fault again, and reports it
    from threadpoolctl import threadpool_limits

    import dps_core.web.manager  # noqa: F401
    from dps_core.workspace import kernels

    threadpool_limits(1)
    kernels.load()
