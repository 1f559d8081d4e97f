"""A model together with its cohort's subjects: the tables behind every figure that shows one."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dps_core.cohort.cohort import Cohort
from dps_core.cohort.tables.sources import Source
from dps_core.dps.estimation.paper_cohort import PaperCohort
from dps_core.dps.estimation.screening import without_wild_values
from dps_core.dps.likelihood import arrays as at
from dps_core.dps.likelihood.design import TIMED
from dps_core.dps.model import DpsModel
from dps_core.dps.results.explained import explained_variance
from dps_core.dps.results.identifiability import with_at_least
from dps_core.dps.results.own_age import own_ages, subject_lines
from dps_core.dps.results.timeline import Timeline
from dps_core.errors import require_type
from dps_core.model.base import SUFFIXES, as_cohort
from dps_core.model.summary import stages_of
from dps_core.records import Floats, Ints

MOSTLY = 0.5
_CURVE_POINTS = 1000

FILTERED = "Left out by the filter on the number of values."
NO_VALUES = "Left out: none of the model's markers was measured."
SHORT = "Left out by the paper's method: no marker was measured at two different times."
UNPLACED = "Unplaced by the paper's method: these values fix no score and rate."

_LINE = ["entry_age", "start", "rate", "start_sd", "rate_sd", "covariance", "prior_share"]


def subject_table(model: DpsModel, cohort: Cohort) -> pd.DataFrame:
    """A row for each subject of the whole cohort, in its order. `note` says why one has no score.

    `start` is the score at `entry_age`; `stage` is the place of their first diagnosis, or -1.
    """
    table = cohort.visits.groupby("subject", sort=False).size().to_frame("visits")
    notes = pd.Series(FILTERED, table.index)
    passed = with_at_least(cohort, model.options.at_least).visits["subject"].unique()
    notes[passed] = SHORT if model.method == "paper" else NO_VALUES
    lines = _subject_lines(model, model.fitted_cohort(cohort)).set_index("subject")
    notes[lines.index] = np.where(lines["unplaced"], UNPLACED, "")
    table = table.join(
        lines[~lines["unplaced"]].reindex(columns=[*_LINE, *lines.filter(like="p_subtype")])
    )
    stages = pd.Series(stages_of(cohort.visits, cohort.diagnoses))
    first = stages.where(stages >= 0).groupby(cohort.visits["subject"], sort=False).first()
    return table.assign(stage=first.fillna(-1).astype(int), note=notes).reset_index()


def _subject_lines(model: DpsModel, cohort: Cohort) -> pd.DataFrame:
    """One row a subject of `model.fitted_cohort`: score = start + rate · (age - entry_age).

    `prior_share` is how much of the rate's own variation the visits leave unknown: near 1, the
    rate is the population's. The paper's method uses no prior and gives no standard deviations,
    and its line means nothing where `unplaced`.
    """
    if model.method == "paper":
        arrays = PaperCohort.of(cohort)
        placed = arrays.place(model.curves, model.paper_sigmas)
        firsts = cohort.visits.iloc[arrays.offsets[:-1]]
        columns = {"start": placed.start, "rate": placed.rate, "unplaced": placed.unplaced}
        table = firsts[["subject", "age"]].rename(columns={"age": "entry_age"})
        return table.assign(**columns, prior_share=0.0)
    staging = model.staging(cohort)
    posterior, table = staging.posterior, subject_lines(staging).reset_index()
    table = table.assign(prior_share=posterior.prior_shares, unplaced=False)
    chances = posterior.chances.T[: len(model.subtypes)]
    return table.assign(**{f"p_subtype_{g + 1}": each for g, each in enumerate(chances)})


@dataclass(frozen=True)
class Scored:
    model: DpsModel
    cohort: Cohort
    subjects: pd.DataFrame  # from `subject_table`; a subject is known by their row in it

    @classmethod
    def of(cls, model: DpsModel, cohort: Cohort | Source) -> Self:
        require_type(model, DpsModel, "a DPS model")
        model.require_own_cohort(cohort := as_cohort(cohort))
        return cls(model, cohort, subject_table(model, cohort))

    @cached_property
    def rows(self) -> Ints:
        """Each visit's subject."""
        return np.repeat(np.arange(len(self.subjects)), self.subjects["visits"])

    @cached_property
    def placed(self) -> NDArray[np.bool_]:
        return self.subjects["start"].notna().to_numpy()

    @property
    def unplaced(self) -> int:
        return int((self.subjects["note"] == UNPLACED).sum())

    @cached_property
    def rate_from_prior(self) -> NDArray[np.bool_]:
        return (self.subjects["prior_share"] > MOSTLY).to_numpy()

    @cached_property
    def stages(self) -> Ints:
        return stages_of(self.cohort.visits, self.cohort.diagnoses)

    @cached_property
    def scores(self) -> Floats:
        """Of each visit; NaN for a subject who has none."""
        return self._at_visits("start") + self._at_visits("rate") * self._years

    def visits_of(self, row: int) -> slice:
        return slice(*np.searchsorted(self.rows, [row, row + 1]))

    def row_of(self, subject: str) -> int | None:
        names, typed = self.subjects["subject"], subject.strip()
        for matches in names == typed, names.str.lower() == typed.lower():
            if matches.any():
                return int(matches.argmax())
        return None

    def values(self, visits: slice | Ints) -> Floats:
        """(visits, markers), in the markers' units, less those that the fit left out as wild."""
        return self._values[visits]

    def expected(self, visits: slice) -> Floats:
        """(visits, markers): typical at these scores, with each subject's adjustments and subtype.

        `visits` must hold whole subjects.
        """
        model, design = self.model, self.model.estimates.design
        chosen = pd.Series(False, self.cohort.visits.index)
        chosen.iloc[visits] = True
        panel = design.panel(self.cohort.where(chosen))
        scores, values = self.scores[visits], self._values[visits]
        latent = model.calibration.uncalibrated(np.nan_to_num(scores))
        facts = panel.covariates[panel.owner]
        facts[:, :TIMED] *= panel.time[:, None]
        earlier = pd.DataFrame(np.isfinite(values)).groupby(panel.owner).cumsum().to_numpy()
        chances = self.subjects.filter(like="p_subtype").to_numpy()[self.rows[visits]].T
        out = np.zeros(values.shape)
        for index, name in enumerate(model.marker_names):
            row = model.unpacked.subtypes[0].markers[list(design.scales).index(name)]
            shifts = facts @ row[at.ADJUSTMENT : at.ADJUSTMENT + facts.shape[1]]
            shifts += row[at.PRACTICE] * (earlier[:, index] - np.isfinite(values[:, index]) == 0)
            weights = chances if model.subtypes else [1.0]
            for typical, chance in zip(model.unpacked.typical, weights, strict=True):
                out[:, index] += chance * typical.values(name, latent, shifts)
        return np.where(np.isnan(scores)[:, None], np.nan, out)

    def residuals(self, visits: slice) -> Floats:
        """About what is `expected`, on the scale that is modelled."""
        return self._modelled(self._values[visits]) - self._modelled(self.expected(visits))

    def explained_variance(self) -> pd.DataFrame:
        """By the curves alone."""
        model, known = self.model, self.scores[np.isfinite(self.scores)]
        grid = np.unique(np.quantile(known, np.linspace(0, 1, _CURVE_POINTS)))
        curves = [
            np.interp(self.scores, grid, model.typical_values(m, grid)) for m in model.marker_names
        ]
        values = pd.DataFrame(self._modelled(self._values), columns=model.marker_names)
        return explained_variance(
            self.rows, self.scores, values, self._modelled(np.transpose(curves))
        )

    def visit_table(
        self, visits: slice = slice(None), reference: str | None = None
    ) -> pd.DataFrame:
        """Each visit's score and its subject's rate, with the 90% intervals of `stage`.

        Years count from `reference`, as in `Timeline.of`, and so does the subject's age there.
        The paper's method has its own least-squares lines here, with no intervals.
        """
        own, model = self.subjects.iloc[self.rows[visits]], self.model
        facts = ["subject", "age", *(["diagnosis"] if self.cohort.diagnoses else [])]
        table = self.cohort.visits[facts].iloc[visits].reset_index(drop=True)
        if model.method == "paper":
            names = [f"{name}{end}" for name in ("score", "rate") for end in SUFFIXES]
            lines = table.assign(score=self.scores[visits], rate=own["rate"].to_numpy())
            table = lines.reindex(columns=[*facts, *names])
        else:
            fitted = self._fitted.where(self._fitted.visits["subject"].isin(own["subject"]))
            staged = model.score_visits(fitted, at_visit=False)
            staged = staged.drop(columns="assumed_typical", errors="ignore")
            table = table.merge(staged.drop_duplicates(facts[:2]), "left", facts[:2])
        if model.capabilities.forecasts:
            timeline = Timeline.of(model, reference) if reference else model.timeline
            table = table.assign(**timeline.columns(table))
            chosen = self.cohort.where(self.cohort.visits["subject"].isin(own["subject"]))
            lines = self.subjects.loc[own.index.unique()].set_index("subject")
            table = table.join(own_ages(timeline, lines, chosen), on="subject")
            table["rate_share_from_population"] = own["prior_share"].to_numpy()
        return table.assign(note=own["note"].to_numpy())

    @cached_property
    def _fitted(self) -> Cohort:
        return self.model.fitted_cohort(self.cohort)

    @cached_property
    def _values(self) -> Floats:
        cohort = without_wild_values(replace(self.cohort, markers=self.model.markers))[0]
        return cohort.visits[self.model.marker_names].to_numpy(float)

    @cached_property
    def _years(self) -> Floats:
        return self.cohort.visits["age"].to_numpy() - self._at_visits("entry_age")

    def _at_visits(self, column: str) -> Floats:
        return self.subjects[column].to_numpy(float)[self.rows]

    def _modelled(self, values: Floats) -> Floats:
        logged = np.array([curve.log for curve in self.model.curves])
        return np.log(np.maximum(values, 1e-300), out=values.copy(), where=logged)
