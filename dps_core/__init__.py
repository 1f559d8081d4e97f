"""Disease progression models: read a cohort, fit a model, stage and forecast patients."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0"

__all__ = [
    "Analysis",
    "Cohort",
    "DotModel",
    "DpsModel",
    "GroupComparison",
    "InputError",
    "Ordering",
    "ProgressionModel",
    "Scored",
    "TrialDesign",
    "bootstrap_dot",
    "bootstrap_dps",
    "compare_groups",
    "fit_dot",
    "fit_dps",
    "load_model",
    "plan_trial",
    "read_cohort",
    "report_sections",
    "simulate_cohort_with_deaths",
    "simulate_dot_cohort",
    "simulate_dps_cohort",
    "simulate_subtype_cohort",
    "validate",
    "with_validation",
    "write_report",
]

if TYPE_CHECKING:
    from dps_core.cohort.cohort import Cohort
    from dps_core.cohort.read import read_cohort
    from dps_core.dot.analysis import Analysis
    from dps_core.dot.demo import simulate_dot_cohort
    from dps_core.dot.fit import bootstrap_dot, fit_dot
    from dps_core.dot.model import DotModel
    from dps_core.dps.demo import simulate_cohort_with_deaths, simulate_dps_cohort
    from dps_core.dps.demo_subtypes import simulate_subtype_cohort
    from dps_core.dps.fit import bootstrap_dps, fit_dps
    from dps_core.dps.groups import compare_groups
    from dps_core.dps.model import DpsModel
    from dps_core.dps.ordering import Ordering
    from dps_core.dps.results.comparison import GroupComparison
    from dps_core.dps.scored import Scored
    from dps_core.errors import InputError
    from dps_core.evaluation.trial.design import TrialDesign
    from dps_core.evaluation.trial.plan import plan_trial
    from dps_core.evaluation.validation import validate, with_validation
    from dps_core.figures.report import report_sections, write_report
    from dps_core.model.base import ProgressionModel
    from dps_core.model_file import load_model
else:
    # Imported on first use, so that `dps --help` does not wait for pandas and numba.
    _HOMES = {
        "Cohort": "cohort.cohort",
        "read_cohort": "cohort.read",
        "Analysis": "dot.analysis",
        "simulate_dot_cohort": "dot.demo",
        "bootstrap_dot": "dot.fit",
        "fit_dot": "dot.fit",
        "DotModel": "dot.model",
        "bootstrap_dps": "dps.fit",
        "simulate_cohort_with_deaths": "dps.demo",
        "simulate_dps_cohort": "dps.demo",
        "simulate_subtype_cohort": "dps.demo_subtypes",
        "fit_dps": "dps.fit",
        "GroupComparison": "dps.results.comparison",
        "compare_groups": "dps.groups",
        "DpsModel": "dps.model",
        "Ordering": "dps.ordering",
        "Scored": "dps.scored",
        "InputError": "errors",
        "TrialDesign": "evaluation.trial.design",
        "plan_trial": "evaluation.trial.plan",
        "validate": "evaluation.validation",
        "with_validation": "evaluation.validation",
        "report_sections": "figures.report",
        "write_report": "figures.report",
        "ProgressionModel": "model.base",
        "load_model": "model_file",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
