"""The Disease Progression Score, as the registry knows it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import dps_core
from dps_core.errors import InputError
from dps_core.progress import Progress
from dps_core.registry import Demo, FollowUp, Option, Outcome, Plugin, Work

if TYPE_CHECKING:
    import pandas as pd

    from dps_core.cohort.cohort import Cohort
    from dps_core.dps.model import DpsModel
    from dps_core.figures.sections import Block, Contents

SUBJECTS, EXPLAINED = "subjects", "explained"  # the stored tables
_QUICK_TO_EXPLAIN = 1_000_000  # visits × pairs of markers; more is too slow to wait for in a page

_GROUPING = (
    Option("group", "Groups", "compare its groups in the report.", "--group", metavar="COL"),
    Option(
        "kind",
        "Kind of group",
        "as for dps compare.",
        "--group-kind",
        choices=("observed", "randomised", "started"),
    ),
    Option("against", "Against", "as for dps compare.", "--against", metavar="LEVEL"),
    Option("adjusted_for", "Adjusted for", "as for dps compare.", "--adjusted-for", "names"),
)


def _take_grouping(options: dict[str, Any]) -> dict[str, Any]:
    """Remove from a report's options, and give, those that ask for a comparison of groups."""
    given = {each.name: options.pop(each.name, None) for each in _GROUPING}
    grouping = {name: value for name, value in given.items() if value is not None}
    if grouping and "group" not in grouping:
        raise InputError("Name the group to compare by, with --group.")
    return grouping


def _bootstrap(work: Work[DpsModel]) -> Outcome:
    model = dps_core.bootstrap_dps(work.model, work.cohort, **work.options, progress=work.progress)
    return Outcome(fields={"bootstrap": model.bootstrap})


class Dps(Plugin["DpsModel"]):
    kind = "dps"
    about = "Puts every visit on one scale of disease, and fits a curve for each marker along it."
    options = (
        Option("method", "Method", "the estimator.", "--method", choices=("marginal", "paper")),
        Option("markers", "Markers"),
        Option("covariates", "Covariates of start and rate, besides age"),
        Option(
            "at_least",
            "Only subjects with this many values",
            "keep subjects with N values of it.",
            "--at-least",
            "named numbers",
            "MARKER=N",
        ),
        Option("worse", "Direction of worsening"),  # the command line has column options for it
        Option(
            "adjust",
            "Markers adjusted for",
            "adjust markers for these of age, practice, trend and the covariates; '' for none. "
            "By default the data decide.",
            "--adjust",
            "names",
        ),
        Option(
            "events",
            "Events modelled",
            "leave out the cohort's events.",
            "--no-events",
            "nothing",
            value=False,
        ),
        Option(
            "subtypes",
            "Subtypes",
            "how many orders of the markers there are; 1 by default.",
            "--subtypes",
            metavar="N|auto",
        ),
        Option(
            "reference",
            "Years count from",
            "count years from this diagnosis or cut point; by default the last diagnosis.",
            "--reference",
            metavar="DIAGNOSIS|MARKER=VALUE",
        ),
    )
    report_options = (
        Option(
            "cut_points",
            "Cut points",
            "order the report's markers by these.",
            "--cut-point",
            "named numbers",
            "MARKER=VALUE",
        ),
        *_GROUPING,
    )
    follow_ups = (FollowUp("bootstrap", "Bootstrap", _bootstrap, tab="order"),)
    demo = Demo(
        "Shaped like the cohort of the Disease Progression Score paper: seven markers, from "
        "normal ageing to dementia.",
        lambda **given: dps_core.simulate_dps_cohort(**given),
    )
    other_demos = (
        Demo(
            "The same markers over eight years, in which the old and the sick die sooner.",
            lambda **given: dps_core.simulate_cohort_with_deaths(**given),
            showing="deaths",
        ),
        Demo(
            "An imaging study of dementia, whose patients lose grey matter in one of three orders.",
            lambda **given: dps_core.simulate_subtype_cohort(**given),
            showing="subtypes",
        ),
    )

    @property
    def model_class(self) -> type[DpsModel]:
        return dps_core.DpsModel

    def fit(self, cohort: Cohort, **options: Any) -> DpsModel:
        return dps_core.fit_dps(cohort, **options)

    def covariate_options(self, names: list[str]) -> dict[str, Any]:
        return {"covariates": names}

    def default_name(self, model: DpsModel) -> str:
        name = super().default_name(model)
        return f"{name}, by the paper's method" if model.method == "paper" else name

    def fit_page(self, cohort_id: str) -> str:
        return f"/cohorts/{cohort_id}/fit-dps"

    def result_page(self, model_id: str) -> str:
        return f"/models/{model_id}/dps"

    def further_pages(self, model_id: str) -> dict[str, str]:
        return {"Groups": f"/models/{model_id}/groups"}

    def replicates(self, model: DpsModel) -> int:
        return len(model.bootstrap.replicates) + model.bootstrap.failed if model.bootstrap else 0

    def tables(
        self, model: DpsModel, cohort: Cohort, progress: Progress
    ) -> dict[str, pd.DataFrame]:
        progress(0, "Scoring the subjects")
        scored = dps_core.Scored.of(model, cohort)
        tables = {SUBJECTS: scored.subjects}
        if len(cohort.visits) * len(model.markers) ** 2 > _QUICK_TO_EXPLAIN:
            progress(0.4, "Comparing the score with each marker")
            tables[EXPLAINED] = scored.explained_variance()
        return tables

    def after_fit(self, model: DpsModel, replicates: int) -> dict[str, dict[str, Any]]:
        wanted = replicates and model.convergence.converged
        return {"bootstrap": {"replicates": replicates}} if wanted else {}

    def check_report(self, cohort: Cohort, **options: Any) -> None:
        from dps_core.dps.estimation.exposure import Grouping
        from dps_core.dps.ordering import check_cut_points

        if grouping := _take_grouping(options):
            Grouping.checked(grouping).check(cohort)
        check_cut_points(cohort.marker_names, options.get("cut_points", {}))

    def headline(self, model: DpsModel) -> str:
        from dps_core.figures.dps.text import headline

        return headline(model)

    def report(self, model: DpsModel, cohort: Cohort, **options: Any) -> Contents:
        from dps_core.figures.dps.groups import with_groups
        from dps_core.figures.dps_report import contents

        grouping = _take_grouping(options)
        found = contents(model, cohort, **options)
        return with_groups(found, model, cohort, **grouping) if grouping else found

    def comparison(
        self, first: DpsModel, second: DpsModel, scores: pd.DataFrame | None
    ) -> list[Block]:
        from dps_core.figures.dps.comparison import curve_comparison

        return curve_comparison(first, second, scores)


PLUGIN = Dps()
