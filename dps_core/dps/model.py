"""A fitted Disease Progression Score model."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, PositiveFloat, model_validator

from dps_core.cohort.cohort import Cohort
from dps_core.dps.curves import Curve
from dps_core.dps.estimation.calibration import Calibration
from dps_core.dps.estimation.direction import Source
from dps_core.dps.estimation.estimates import Estimates, SubtypeCount, Unpacked
from dps_core.dps.likelihood.design import Panel
from dps_core.dps.migration import from_format_1
from dps_core.dps.options import DpsOptions, Method
from dps_core.dps.prediction.simulation import simulate_visits
from dps_core.dps.prediction.staging import Staging
from dps_core.dps.results import effects
from dps_core.dps.results.own_age import own_ages, subject_lines
from dps_core.dps.results.subtypes import descriptions
from dps_core.dps.results.timeline import Timeline
from dps_core.model.base import Capabilities, Paths, ProgressionModel, simulation_years
from dps_core.model.provenance import simulated_ids
from dps_core.model.threads import map_in_threads
from dps_core.records import Floats, Record

_VISITS_A_BATCH = 2000


class Subtype(Record):
    share: float = Field(ge=0, le=1)
    curves: tuple[Curve, ...]


class Bootstrap(Record):
    """Refits to subjects drawn with replacement, each on the model's own scale."""

    seed: int
    replicates: tuple[tuple[Curve, ...], ...]
    subtypes: tuple[tuple[Subtype, ...], ...] = ()  # of each replicate, in the model's order
    failed: int


class DpsModel(ProgressionModel):
    title = "Disease Progression Score"
    score_column = "score"
    score_label = "Disease progression score"
    pace_label = "Score points a year"

    kind: Literal["dps"] = "dps"
    method: Method
    direction: Source  # what says which way is worse
    curves: tuple[Curve, ...]  # with subtypes, their average
    subtypes: tuple[Subtype, ...] = ()  # largest first; none if there is one
    subtype_counts: tuple[SubtypeCount, ...] = ()  # the numbers of subtypes that were tried
    weak_markers: tuple[str, ...] = ()  # they hardly change with the score
    calibration: Calibration
    estimates: Estimates
    paper_sigmas: tuple[PositiveFloat, ...] = ()  # the weights of Algorithm 1, line 5
    bootstrap: Bootstrap | None = None

    @classmethod
    def migrate(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return from_format_1(fields)

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        design, count = self.estimates.design, len(self.markers)
        bootstrap = self.bootstrap or Bootstrap(seed=0, replicates=(), failed=0)
        mixtures = [self.subtypes, *bootstrap.subtypes]
        curve_sets = [self.curves, *bootstrap.replicates, *(s.curves for m in mixtures for s in m)]
        columns = {"age", *(covariate.name for covariate in self.covariates)}
        if (
            sorted(design.scales) != sorted(self.marker_names)
            or any(len(curves) != count for curves in curve_sets)
            or any((len(mixture) or 1) != design.subtypes for mixture in mixtures)
            or len(self.paper_sigmas) != count * (self.method == "paper")
            or any(feature.column not in columns for feature in design.features)
        ):
            raise ValueError("the markers, curves, scales and covariates do not match")
        DpsOptions.model_validate(self.provenance.options)
        return self

    @cached_property
    def unpacked(self) -> Unpacked:
        curves = dict(zip(self.marker_names, self.curves, strict=True))
        return Unpacked.of(
            self.estimates, curves if self.method == "paper" else None, self.calibration
        )

    @cached_property
    def timeline(self) -> Timeline:
        """From the score to the years of a typical subject."""
        return Timeline.of(self)

    @property
    def options(self) -> DpsOptions:
        return DpsOptions.model_validate(self.provenance.options)

    @property
    def capabilities(self) -> Capabilities:
        design = self.estimates.design
        return Capabilities(
            forecasts=design.followed,
            oriented=self.direction != "time",
            dropout=bool(self.estimates.dropout),
            events=design.events,
            onset=design.onset,
            subtypes=design.subtypes,
        )

    @property
    def years_origin(self) -> str:
        return "" if self.timeline.why_undefined else self.timeline.label

    @property
    def subtype_descriptions(self) -> tuple[str, ...]:
        return descriptions(self)

    @property
    def subtype_shares(self) -> tuple[float, ...]:
        return tuple(each.share for each in self.subtypes)

    @property
    def score_meaning(self) -> str:
        return f"A score of 0 is typical of {self.calibration.group or 'the cohort at entry'}."

    @property
    def covariates_used(self) -> list[str]:
        return list(dict.fromkeys(feature.column for feature in self.estimates.design.features))

    @property
    def parameter_count(self) -> int:
        return len(self.estimates.covariance_root) + 4 * len(self.paper_sigmas)

    def parameter_table(self) -> pd.DataFrame:
        return effects.parameter_table(self)

    def levels_of(self, marker: str) -> tuple[float, ...]:
        return self.estimates.design.scales[marker].levels

    def typical_values(self, marker: str, scores: Floats, subtype: int | None = None) -> Floats:
        """A continuous marker's median, or else the mean. `subtype` counts from 1."""
        latent = self.calibration.uncalibrated(np.asarray(scores, dtype=float))
        return self._over_subtypes(
            [t.values(marker, latent) for t in self.unpacked.typical], subtype
        )

    def level_chances(self, marker: str, scores: Floats, subtype: int | None = None) -> Floats:
        """(scores, levels), for a marker that has `levels_of`."""
        latent = self.calibration.uncalibrated(np.asarray(scores, dtype=float))
        return self._over_subtypes(
            [t.chances(marker, latent) for t in self.unpacked.typical], subtype
        )

    def fitted_cohort(self, cohort: Cohort) -> Cohort:
        """The markers and subjects of its own `cohort` that the model was fitted to."""
        design = self.estimates.design
        cohort = replace(cohort, events=design.events, onsets=design.onset)
        return self.options.reselect(cohort, self.markers, self.covariates)

    def account(self) -> list[str]:
        years = [self.timeline.description] if self.capabilities.forecasts else []
        told = [*effects.description(self), *years, *super().account()]
        if self.bootstrap:
            kept, failed = len(self.bootstrap.replicates), self.bootstrap.failed
            told.append(f"Bootstrap: {kept} replicates kept, {failed} failed.")
        return told

    def staging(self, cohort: Cohort) -> Staging:
        return Staging(self.unpacked, self.calibration, self.estimates.design.panel(cohort))

    def score_visits(
        self, cohort: Cohort, *, in_study: bool = True, at_visit: bool = True
    ) -> pd.DataFrame:
        visits = cohort.visits
        panel = self.estimates.design.panel(self._as_modelled(cohort))

        def staged(part: Panel) -> tuple[dict[str, Floats], pd.DataFrame]:
            staging = Staging(self.unpacked, self.calibration, part)
            return staging.visit_columns(at_visit=at_visit), subject_lines(staging)

        parts = list(panel.parts(_VISITS_A_BATCH))
        batches, lines = zip(*map_in_threads(staged, parts), strict=True)
        columns = {name: np.concatenate([b[name] for b in batches]) for name in batches[0]}
        table = pd.DataFrame({"subject": visits["subject"], "age": visits["age"], **columns})
        if self.capabilities.forecasts:
            table = table.assign(**self.timeline.columns(table))
            if at_visit:
                table = table.join(own_ages(self.timeline, pd.concat(lines), cohort), on="subject")
        if self.covariates:
            blank = visits[[covariate.name for covariate in self.covariates]].isna()
            table["assumed_typical"] = [", ".join(blank.columns[row]) for row in blank.to_numpy()]
        return table

    def running_scores(self, cohort: Cohort) -> pd.DataFrame:
        scores, chances = self.staging(self._as_modelled(cohort)).running(rough=True)
        table = pd.DataFrame({"score": scores})
        return table.assign(subtype=1 + chances.argmax(axis=1)) if self.subtypes else table

    def paths(self, cohort: Cohort, at: pd.DataFrame, *, in_study: bool = True) -> Paths:
        if not self.estimates.design.followed:
            visits = cohort.visits[["subject", "age"]].reset_index(names="visit")
            nearest = at[["subject", "age"]].reset_index(drop=True).reset_index(names="row")
            pairs = nearest.merge(visits, on="subject", how="left", suffixes=("_asked", ""))
            pairs["gap"] = (pairs["age"] - pairs["age_asked"]).abs()
            pairs = pairs.sort_values(["row", "gap"], kind="stable").drop_duplicates("row")
            at = pd.DataFrame({"subject": pairs["visit"].fillna(-1), "age": pairs["age"]})
        return self.staging(self._as_modelled(cohort)).paths(at, self.marker_names)

    def quick_paths(self, cohort: Cohort, at: pd.DataFrame, *, markers: bool = True) -> Paths:
        return self.staging(cohort).quick_paths(at, self.marker_names if markers else [])

    def onset_risks(self, cohort: Cohort, at: pd.DataFrame) -> Floats:
        return self.staging(cohort).onset_risks(at)

    def simulate(
        self,
        subjects: int,
        years: Floats,
        *,
        slowing: float = 0.0,
        shift: float = 0.0,
        seed: int = 0,
        parameter_seed: int | None = None,
    ) -> Cohort:
        fit, years = self.unpacked, simulation_years(subjects, years, seed, slowing, shift)
        vector = fit.vector if parameter_seed is None else fit.draw(parameter_seed)
        visits = simulate_visits(
            fit.layout, vector, self.calibration, subjects, years, slowing, shift, seed
        )
        visits.insert(0, "subject", simulated_ids(subjects).repeat(len(years)))
        return Cohort(
            visits,
            self.markers,
            self.covariates,
            name="Simulated",
            time_is_age=self.cohort.time_is_age,
        )

    def _as_modelled(self, cohort: Cohort) -> Cohort:
        """With no rates, nothing ties a patient's visits together, so each stands alone."""
        if self.estimates.design.followed:
            return cohort
        return replace(cohort, visits=cohort.visits.assign(subject=cohort.visits.index))

    def _over_subtypes(self, values: list[Floats], subtype: int | None) -> Floats:
        if subtype is not None:
            return values[subtype - 1]
        return np.tensordot(self.unpacked.layout.shares(self.unpacked.vector), values, 1)
