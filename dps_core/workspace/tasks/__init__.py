"""Background work, one module a task. A job names its task by the module's name.

A module has a `TITLE`, a `RESULT_PAGE` in which `{cohort_id}` and `{model_id}` are filled in, and
`run(job: RunningJob)`. With `LOW_PRIORITY = True` it gives way to the other tasks.
"""

import pkgutil
from importlib import import_module
from types import ModuleType

from dps_core.errors import InputError

NAMES = tuple(module.name for module in pkgutil.iter_modules(__path__))


def task_named(name: str) -> ModuleType:
    if name not in NAMES:
        raise InputError(f"This installation has no task named {name!r}.")
    return import_module(f"{__name__}.{name}")
