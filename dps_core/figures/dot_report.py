"""The sections of a Disease Onset Time model's results, for its page and for its report."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pandas as pd

from dps_core.cohort.cohort import Cohort
from dps_core.dot.analysis import Analysis
from dps_core.dot.estimates import estimates
from dps_core.dot.model import DotModel
from dps_core.dot.results.tables import FEWEST_IN_CLASS
from dps_core.figures.dot import checks, classes, tables, timelines, words
from dps_core.figures.fit_blocks import cohort_blocks, convergence_chart, labelled
from dps_core.figures.predictive_check import predictive_check_blocks
from dps_core.figures.sections import Block, Contents, Notice, Section, Table
from dps_core.model.base import ProgressionModel

_NO_COHORT = "This part needs the cohort that the model was fitted to, which is not available."
_MOST_BIOMARKERS = 12


def contents(model: DotModel, cohort: Cohort, dps: ProgressionModel | None = None) -> Contents:
    """`dps` is a DPS model of the same cohort, to be related to years since onset."""
    analysis = Analysis(model, cohort)
    results = Results(model, lambda name: getattr(analysis, name), lambda: cohort)
    return Contents(results.sections(dps=dps), results.exports())


@dataclass(frozen=True)
class Results:
    """`table` gives one of `Analysis`'s by name. It and `cohort` give None for what is absent."""

    model: DotModel
    table: Callable[[str], pd.DataFrame | None]
    cohort: Callable[[], Cohort | None]

    def sections(
        self, marker: str | None = None, dps: ProgressionModel | None = None
    ) -> list[Section]:
        """Of the biomarkers, `marker` is shown, or else the cohort's first few."""
        parts: list[tuple[str, str, Callable[[], list[Block]]]] = [
            ("course", "Course and estimates", self.course),
            ("classes", "Slow and fast", self.classes),
            ("covariates", "Covariates", self.covariates),
            ("biomarkers", "Biomarkers", lambda: self.biomarkers(marker, dps)),
            ("checks", "Diagnostics", self.checks),
            ("methods", "Data and methods", self.methods),
        ]
        return [Section(name, title, partial(self._labelled, each)) for name, title, each in parts]

    def _labelled(self, blocks: Callable[[], list[Block]]) -> list[Block]:
        return labelled(blocks(), self.model)

    def exports(self) -> dict[str, pd.DataFrame]:
        model = self.model
        found = {"estimates": estimates(model).reset_index()}
        if model.search:
            found["covariate_search"] = pd.DataFrame(step.model_dump() for step in model.search)
        names = {"residuals": "residuals", "visual_check": "visual_check"}
        names |= {"subjects": "patients"} if model.has_onsets else {}
        names |= {"gam": "gam_terms"} if model.has_classes else {}
        return found | {
            file: table for file, name in names.items() if (table := self.table(name)) is not None
        }

    def course(self) -> list[Block]:
        if not self.model.has_onsets:
            return [words.NO_ONSETS, *tables.estimates_tables(self.model)]
        cohort, patients = self.cohort(), self.table("patients")
        chart = timelines.course_chart(self.model, cohort and cohort.visits, patients)
        return [words.ONSET, chart, *tables.estimates_tables(self.model)]

    def classes(self) -> list[Block]:
        model = self.model
        if not model.has_classes:
            return [words.NO_CLASSES if model.has_onsets else words.NO_ONSETS]
        patients, chances = self.table("patients"), self.table("chances")
        if patients is None or chances is None:
            return [Notice(_NO_COHORT)]
        blocks = classes.class_tables(model, patients, self.table("held_out"))
        if any(effect.target == "slow_share" for effect in model.population.effects):
            blocks.append(classes.chances_chart(model, chances, "chances", "the model"))
        return blocks

    def covariates(self) -> list[Block]:
        model = self.model
        if not model.has_onsets:
            return [words.NO_ONSETS]
        searched: list[Block] = [*tables.search_tables(model)] if model.search else []
        if not model.has_classes:
            return [*searched, words.NO_CLASSES]
        patients = self.table("patients")
        return searched + ([Notice(_NO_COHORT)] if patients is None else self._gams(patients))

    def _gams(self, patients: pd.DataFrame) -> list[Block]:
        terms, effects = self.table("gam_terms"), self.table("gam_effects")
        steps, chances = self.table("gam_steps"), self.table("gam_chances")
        if terms is None or effects is None or steps is None or chances is None:
            return [
                Notice("The GAMs of slow against fast take further fits, which have not finished.")
            ]
        mild = classes.mild_patients(patients)
        if terms.empty:
            return [
                f"No generalised additive model was fitted: that needs a base model that "
                f"converges, with {FEWEST_IN_CLASS} slow and {FEWEST_IN_CLASS} fast among {mild}."
            ]
        blocks: list[Block] = [
            f"What tells slow from fast progressors at entry, among {mild}? These generalised "
            "additive models (GAMs) use the classes of the base model, in which no covariate acts "
            "on the class.",
            *classes.gam_blocks("univariate", terms, effects),
        ]
        if steps.empty:
            return [*blocks, "No covariate entered the multivariate model."]
        return [
            *blocks,
            classes.gam_steps_table(steps),
            *classes.gam_blocks("multivariate", terms, effects),
            classes.chances_chart(self.model, chances, "gam-chances", "the GAM"),
        ]

    def biomarkers(self, marker: str | None, dps: ProgressionModel | None) -> list[Block]:
        if not self.model.has_onsets:
            return [words.NO_ONSETS]
        cohort, patients = self.cohort(), self.table("patients")
        if cohort is None or patients is None:
            return [Notice(_NO_COHORT)]
        markers = [each for each in cohort.markers if marker in (None, each.name)][
            :_MOST_BIOMARKERS
        ]
        charts = [timelines.biomarker_chart(self.model, cohort, patients, m) for m in markers]
        return [*charts, *([timelines.dps_chart(self.model, dps, cohort, patients)] if dps else [])]

    def checks(self) -> list[Block]:
        model, residuals, check = self.model, self.table("residuals"), self.table("visual_check")
        statistics = tables.statistics_table(model, self.table("shrinkage"))
        if residuals is None or check is None:
            return [statistics, convergence_chart(model), Notice(_NO_COHORT)]
        return [
            *checks.visual_check_charts(model, check),
            *(predictive_check_blocks(model) if model.has_onsets else []),
            checks.predictions_chart(model, residuals),
            checks.residuals_chart(model, residuals),
            statistics,
            convergence_chart(model),
        ]

    def methods(self) -> list[Block]:
        log = Table("Data steps", pd.DataFrame({"Step": self.model.data_steps}))
        return [*words.methods(self.model), log, *cohort_blocks(self.model)]
