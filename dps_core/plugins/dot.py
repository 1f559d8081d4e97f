"""The Disease Onset Time model, as the registry knows it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import dps_core
from dps_core.progress import Progress
from dps_core.registry import (
    FOLLOW_UP_MAX_SUBJECTS,
    Demo,
    FollowUp,
    Option,
    Outcome,
    Plugin,
    Work,
)

if TYPE_CHECKING:
    import pandas as pd

    from dps_core.cohort.cohort import Cohort
    from dps_core.dot.model import DotModel
    from dps_core.figures.sections import Contents

_VISUAL_CHECK = "visual_check"  # by class, it takes longer than the fit


def _check(work: Work[DotModel]) -> Outcome:
    analysis = dps_core.Analysis(work.model, work.cohort)
    return Outcome(tables=analysis.tables((_VISUAL_CHECK,), work.progress))


def _classes(work: Work[DotModel]) -> Outcome:
    from dps_core.dot.analysis import REFITS

    return Outcome(tables=dps_core.Analysis(work.model, work.cohort).tables(REFITS, work.progress))


def _bootstrap(work: Work[DotModel]) -> Outcome:
    model = dps_core.bootstrap_dot(work.model, work.cohort, **work.options, progress=work.progress)
    return Outcome(fields={"bootstrap": model.bootstrap})


def _simulate(*, with_controls: bool = False, **given: Any) -> Cohort:
    from dps_core.dot.demo import PAPER_CONTROLS

    return dps_core.simulate_dot_cohort(**given, controls=PAPER_CONTROLS if with_controls else 0)


def _checked_later(model: DotModel) -> bool:
    return model.has_classes and model.cohort.subjects <= FOLLOW_UP_MAX_SUBJECTS


class Dot(Plugin["DotModel"]):
    kind = "dot"
    about = "Follows one clinical scale from each patient's own onset, in slow and fast classes."
    options = (
        Option("score", "Scale", "the scale to model.", "--score", metavar="COL"),
        Option(
            "bounds",
            "Best and worst score",
            "the ends of a scale that is not a known one.",
            "--bounds",
            "pair",
            "BEST WORST",
        ),
        Option(
            "covariate_model",
            "Covariate model",
            "the paper's final (default) or base model, or a stepwise search.",
            "--covariate-model",
            choices=("final", "base", "search"),
        ),
        Option(
            "onset_covariates",
            "Covariates of the onset",
            "covariates of the onset; '' for none.",
            "--on-onset",
            "names",
        ),
        Option(
            "acceleration_covariates",
            "Covariates of the acceleration",
            "covariates of the acceleration.",
            "--on-acceleration",
            "names",
        ),
        Option(
            "class_covariates",
            "Covariates of the class",
            "covariates of slow against fast.",
            "--on-class",
            "names",
        ),
        Option(
            "candidates",
            "Candidate covariates",
            "what the search and the GAMs may try.",
            "--candidates",
            "names",
        ),
        Option(
            "mixture", "Slow and fast", "one class only.", "--no-mixture", "nothing", value=False
        ),
        Option(
            "placebo", "Placebo term", "no placebo term.", "--no-placebo", "nothing", value=False
        ),
        Option("fixed", "Fixed", "fix a parameter; repeatable.", "--fix", "named numbers"),
        Option("free", "Freed", "estimate baseline_logit or placebo_rate.", "--free", "names"),
        Option(
            "count_entry",
            "Entry score counted",
            "the entry score is an observation too.",
            "--count-entry",
            "nothing",
        ),
        Option(
            "controls",
            "Healthy controls",
            "who is left out as healthy, or 'none'.",
            "--controls",
            metavar="DIAGNOSIS",
        ),
        Option(
            "hippocampus",
            "Healthy hippocampal volume",
            "the regression that gives the healthy volume.",
            "--hippocampus",
            choices=("auto", "controls", "published"),
        ),
    )
    report_options = (Option("dps", "A DPS model of the same cohort"),)
    follow_ups = (
        FollowUp("dot_check", "DOT predictive check", _check, tab="checks"),
        FollowUp("dot_classes", "DOT class analysis", _classes, tab="covariates"),
        FollowUp("dot_bootstrap", "DOT bootstrap", _bootstrap),
    )
    demo = Demo(
        "Shaped like the cohort of the Disease Onset Time paper: CDR-SOB in slow and fast "
        "progressors.",
        _simulate,
        on_page={"with_controls": True},
    )

    @property
    def model_class(self) -> type[DotModel]:
        return dps_core.DotModel

    def fit(self, cohort: Cohort, **options: Any) -> DotModel:
        return dps_core.fit_dot(cohort, **options)

    def fit_page(self, cohort_id: str) -> str:
        return f"/cohorts/{cohort_id}/fit-dot"

    def result_page(self, model_id: str) -> str:
        return f"/models/{model_id}/dot"

    def headline(self, model: DotModel) -> str:
        from dps_core.figures.dot.headline import headline

        return headline(model)

    def replicates(self, model: DotModel) -> int:
        return model.bootstrap.replicates if model.bootstrap else 0

    def tables(
        self, model: DotModel, cohort: Cohort, progress: Progress
    ) -> dict[str, pd.DataFrame]:
        from dps_core.dot.analysis import CHECKS

        later = [_VISUAL_CHECK] if _checked_later(model) else []
        names = tuple(name for name in CHECKS if name not in later)
        return dps_core.Analysis(model, cohort).tables(names, progress)

    def after_fit(self, model: DotModel, replicates: int) -> dict[str, dict[str, Any]]:
        wanted = {
            "dot_check": _checked_later(model),
            "dot_classes": model.has_classes,
            "dot_bootstrap": model.has_onsets and replicates,
        }
        options = {"dot_bootstrap": {"replicates": replicates}}
        return {task: options.get(task, {}) for task, applies in wanted.items() if applies}

    def report(self, model: DotModel, cohort: Cohort, **options: Any) -> Contents:
        from dps_core.figures.dot_report import contents

        return contents(model, cohort, **options)


PLUGIN = Dot()
