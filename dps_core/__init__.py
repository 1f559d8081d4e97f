"""Disease progression models: read a cohort, fit a model, stage and forecast patients."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that `dps --help` does not wait for pandas and numba.
_PUBLIC_NAMES = {
    "InputError": "errors",
    "Cohort": "cohort.cohort",
    "read_cohort": "cohort.read",
    "fit_dps": "dps.fit",
    "bootstrap_dps": "dps.bootstrap",
    "simulate_dps_cohort": "dps.demo",
    "fit_dot": "dot.fit",
    "bootstrap_dot": "dot.fit",
    "simulate_dot_cohort": "dot.demo",
    "load_model": "model_file",
    "validate": "evaluation.validation",
    "TrialDesign": "evaluation.trial.design",
    "plan_trial": "evaluation.trial.plan",
    "write_report": "figures.report",
}
__all__ = list(_PUBLIC_NAMES)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC_NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_PUBLIC_NAMES[name]}"), name)
