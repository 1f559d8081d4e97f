"""The data steps: from a cohort to the patients, scores and entry covariates that are fitted."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from dps_core.cohort.cohort import Cohort, Marker
from dps_core.cohort.diagnoses import stage_of
from dps_core.dot.estimation.published import (
    HIPPOCAMPAL_RATIO,
    SCORE,
    Normalisation,
    normalisation_for,
    papers_name,
)
from dps_core.dot.likelihood.observation import OPEN_END, Scale
from dps_core.dot.options import NO_CONTROLS, DotOptions
from dps_core.errors import InputError
from dps_core.model.summary import stages_of
from dps_core.records import Floats, Ints

_SCREENING_YEARS = 0.5
"""A marker that is blank at entry is taken from a visit at most this long before."""


@dataclass(frozen=True)
class Histories:
    """Entry is a subject's first visit with a score, or their first visit if none has one."""

    subjects: pd.Index
    owners: Ints  # (visits,): each visit's place in `subjects`
    years: Floats  # (visits,): since entry
    entry_rows: Ints  # (subjects,)
    counted: np.ndarray  # (visits,): whose score is in the likelihood
    scores: Floats  # (counted visits, 3): years, and the logits that bound the score
    bounds: Ints  # (subjects + 1,): subject i has scores[bounds[i]:bounds[i + 1]]

    @classmethod
    def of(cls, cohort: Cohort, scale: Scale, count_entry: bool) -> Self:
        owners, subjects = pd.factorize(cohort.visits["subject"])
        ages, values = (cohort.visits[name].to_numpy(float) for name in ("age", scale.name))
        scored = np.isfinite(values)
        entry_rows = np.searchsorted(owners, np.arange(len(subjects)))
        with_score, first = np.unique(owners[scored], return_index=True)
        entry_rows[with_score] = np.flatnonzero(scored)[first]
        years, counted = ages - ages[entry_rows][owners], scored.copy()
        counted[entry_rows] &= count_entry
        low, high = scale.intervals(values[counted])
        if scale.name in cohort.censoring:
            beyond = cohort.censoring[scale.name].to_numpy()[counted] * scale.sign
            low, high = np.where(beyond < 0, -OPEN_END, low), np.where(beyond > 0, OPEN_END, high)
        bounds = np.searchsorted(owners[counted], np.arange(len(subjects) + 1))
        scores = np.column_stack([years[counted], low, high])
        return cls(subjects, owners, years, entry_rows, counted, scores, bounds)

    @property
    def entry_scores(self) -> Floats:
        """A row of `scores` a subject; one that says nothing, if the entry score is not counted."""
        scored = self.counted[self.entry_rows]
        rows = np.tile([0, -OPEN_END, OPEN_END], (len(scored), 1))
        rows[scored] = self.scores[self.bounds[:-1][scored]]
        return rows

    def with_entry_scores(self, rows: Floats) -> Self:
        scored, scores = self.counted[self.entry_rows], self.scores.copy()
        scores[self.bounds[:-1][scored]] = rows[scored]
        return replace(self, scores=scores)

    def entry(self, cohort: Cohort) -> pd.DataFrame:
        """By subject: `age` and every marker and covariate, a category as its level's place."""
        visits = cohort.visits
        columns = {"age": visits["age"].to_numpy(float)[self.entry_rows]}
        near = np.flatnonzero((self.years <= 0) & (self.years >= -_SCREENING_YEARS))
        for name in cohort.marker_names:
            values, columns[name] = (
                visits[name].to_numpy(float),
                np.full(len(self.subjects), np.nan),
            )
            rows = near[np.isfinite(values[near])]
            columns[name][self.owners[rows]] = values[rows]  # the latest row is written last
        for covariate in cohort.covariates:
            at_entry = visits[covariate.name].iloc[self.entry_rows]
            if covariate.levels:
                places = pd.Index(covariate.levels).get_indexer(at_entry)
                columns[covariate.name] = np.where(places < 0, np.nan, places)
            else:
                columns[covariate.name] = at_entry.to_numpy(float)
        return pd.DataFrame(columns, index=self.subjects)


_CLEAR_AGREEMENT = 2.0  # standard errors of a rank correlation
MIN_PATIENTS = 10
MAX_MISSING = 0.2
"""A covariate is nearly complete, and so imputed, if no more than this share is missing."""


@dataclass(frozen=True)
class Study:
    """`cohort` holds the patients who are fitted. Entry tables are as `Histories.entry` gives."""

    cohort: Cohort
    scale: Scale
    histories: Histories
    observed: pd.DataFrame  # the patients at entry, with their gaps
    controls: pd.DataFrame  # the controls at entry
    control_diagnosis: str | None
    stages: Ints  # each patient's first diagnosis, as its place among the cohort's, or -1
    normalisation: Normalisation | None
    oriented: bool  # more than time says which way the scale worsens
    log: tuple[str, ...]

    @cached_property
    def entry(self) -> pd.DataFrame:
        """`observed`, with each gap filled by the diagnostic group's median, or commonest level."""
        filled = self.observed.copy()
        for name in filled.columns[filled.isna().any() & filled.notna().any()]:
            column = filled[name]
            typical = (lambda x: x.mode().min()) if self.levels(name) else pd.Series.median
            by_group = column.groupby(self.stages).transform(typical)
            filled[name] = column.fillna(by_group).fillna(typical(column))
        return filled

    @property
    def diagnoses(self) -> pd.Series:
        """Each patient's first diagnosis, or "" if there is none."""
        names = np.array([*self.cohort.diagnoses, ""])
        return pd.Series(names[self.stages], index=self.observed.index)

    @cached_property
    def converted(self) -> np.ndarray:
        """Who entered `mild` and had a worse diagnosis at the end."""
        return self.mild & (_diagnosed(self.cohort, "last") > self.stages[self.mild].max())

    @cached_property
    def mild(self) -> np.ndarray:
        """Who entered with MCI; if nobody did, short of the worst diagnosis; else everyone."""
        diagnoses, mci = self.cohort.diagnoses, {stage_of(name) for name in ("EMCI", "MCI", "LMCI")}
        places = [place for place, name in enumerate(diagnoses) if stage_of(name) in mci]
        choices = np.isin(self.stages, places), np.isin(self.stages, range(len(diagnoses) - 1))
        return next((each for each in choices if each.any()), np.ones(len(self.stages), bool))

    @property
    def follow_up(self) -> Floats:
        return self.histories.scores[self.histories.bounds[1:] - 1, 0]

    @cached_property
    def _centred(self) -> pd.DataFrame:
        """Each score's logit and time, less the patient's means."""
        logits = self.scale.logits(self.cohort.visits[self.scale.name].to_numpy(float))
        table = pd.DataFrame({"years": self.histories.years, "logit": logits})
        table = table.set_index(self.histories.owners).dropna()
        return table - table.groupby(level=0).transform("mean")

    @cached_property
    def yearly_changes(self) -> pd.Series:
        """Each patient's least-squares slope of the score's logit, with no model."""
        sums = self._centred.mul(self._centred["years"], axis=0).groupby(level=0).sum()
        return (sums["logit"] / sums["years"]).dropna()

    @cached_property
    def scatter(self) -> float:
        """The SD of logits about each patient's own line. NaN if nobody has a third score."""
        centred, slopes = self._centred, self.yearly_changes
        left = centred["logit"] - centred["years"] * slopes.reindex(centred.index)
        spare = left.count() - 2 * len(slopes)
        return float(np.sqrt((left**2).sum() / spare)) if spare > 0 else np.nan

    def levels(self, name: str) -> tuple[str, ...]:
        return next((each.levels for each in self.cohort.covariates if each.name == name), ())

    def missing(self, name: str) -> float:
        return float(self.observed[name].isna().mean())

    def steps(self, covariates: list[str]) -> list[str]:
        """What was done to the data, for a model with these covariates."""
        scale, gaps = self.scale, self.observed[covariates].isna().sum()
        steps = [
            f"The score is {scale.name}, from {scale.best:g} (best) to {scale.worst:g} (worst), "
            f"in steps of {scale.step:.3g}.",
            *self.log,
        ]
        if self.normalisation and HIPPOCAMPAL_RATIO in covariates:
            steps.append(self.normalisation.description)
        return steps + [
            f"Blanks of {name} at entry that take their diagnostic group's "
            f"{'commonest category' if self.levels(name) else 'median'}: {count}."
            for name, count in gaps[gaps > 0].items()
        ]


def prepare(cohort: Cohort, options: DotOptions) -> Study:
    scale, oriented = _scale_of(cohort, _score_marker(cohort, options.score), options.bounds)
    control_diagnosis = _control_diagnosis(cohort, options.controls)
    is_control, log = _controls(cohort, control_diagnosis)
    if not oriented:
        log.append(
            f"Only its change with time says that {scale.name} worsens as it "
            f"{'rises' if scale.sign > 0 else 'falls'}. If not, say which way is worse."
        )
    if cohort.events:
        log.append(
            f"The onset model does not use the cohort's events ({', '.join(cohort.events)})."
        )
    visits = cohort.visits
    scored = visits[scale.name].notna().groupby(visits["subject"]).transform("sum")
    single = ~is_control & (scored < 2)
    if single.any():
        count = visits["subject"][single].nunique()
        log.append(f"Subjects left out for having fewer than two values of {scale.name}: {count}.")
    patients = cohort.where(~is_control, "visits of controls").where(
        (~single[~is_control]).reset_index(drop=True), "visits of subjects with a single score"
    )
    if (count := patients.visits["subject"].nunique()) < MIN_PATIENTS:
        raise InputError(
            f"The onset model needs {MIN_PATIENTS} patients with two or more values of "
            f"{scale.name}, and there are {count}. {' '.join(log)}".strip()
        )
    histories, healthy = (
        Histories.of(patients, scale, options.count_entry),
        cohort.where(is_control),
    )
    observed, controls = (
        histories.entry(patients),
        Histories.of(healthy, scale, False).entry(healthy),
    )
    normalisation = None
    if options.hippocampus != "auto" or HIPPOCAMPAL_RATIO not in map(papers_name, observed):
        normalisation = normalisation_for(
            observed, controls, options.hippocampus, cohort.time_is_age
        )
    if normalisation:
        observed[HIPPOCAMPAL_RATIO] = normalisation.ratio(observed)
        controls[HIPPOCAMPAL_RATIO] = normalisation.ratio(controls)
    stages = _diagnosed(patients, "first")
    return Study(
        patients,
        scale,
        histories,
        observed,
        controls,
        control_diagnosis,
        stages,
        normalisation,
        oriented,
        tuple(log),
    )


def default_score(cohort: Cohort) -> Marker | None:
    """CDR-SOB, ADAS-Cog or MMSE; else the only bounded marker, or the only one of all."""
    bounded = [each for each in cohort.markers if None not in (each.lower, each.upper)]
    usual = [[m for m in bounded if papers_name(m.name) == n] for n in (SCORE, "ADAS11", "MMSE")]
    return next((each[0] for each in (*usual, bounded, cohort.markers) if len(each) == 1), None)


def _score_marker(cohort: Cohort, name: str | None) -> Marker:
    named = [each for each in cohort.markers if each.name == name]
    marker = next(iter(named), None) if name else default_score(cohort)
    if marker is None:
        problem = f"There is no marker {name}." if name else "The onset model follows one score."
        names = ", ".join(cohort.marker_names)
        raise InputError(f"{problem} Choose the score (--score) among {names}.")
    return marker


def _scale_of(
    cohort: Cohort, marker: Marker, bounds: tuple[float, float] | None
) -> tuple[Scale, bool]:
    """And whether more than time gave its direction."""
    values, oriented = cohort.visits[marker.name].dropna(), True
    if bounds is None:
        if marker.lower is None or marker.upper is None:
            raise InputError(
                f"The onset model needs a bounded scale, and the range of {marker.name} is not "
                "known. Give its best and its worst possible score (--bounds BEST WORST)."
            )
        rises, oriented = _direction(cohort, marker)
        bounds = (marker.lower, marker.upper) if rises else (marker.upper, marker.lower)
    elif marker.direction_stated and (marker.worsens == "up") != (bounds[1] > bounds[0]):
        raise InputError(
            f"The bounds make {bounds[1]:g} the worst value of {marker.name}, but "
            f"{'higher' if marker.worsens == 'up' else 'lower'} was said to be worse. "
            "Give the best score first."
        )
    if outside := int((~values.between(min(bounds), max(bounds))).sum()):
        raise InputError(
            f"{outside} values of {marker.name} lie outside {min(bounds):g} to {max(bounds):g}."
        )
    if values.nunique() < 2:
        raise InputError(f"{marker.name} never changes, so there is no progression to model.")
    return Scale.of(marker.name, *bounds, values.to_numpy(float)), oriented


def _direction(cohort: Cohort, marker: Marker) -> tuple[bool, bool]:
    """Whether higher is worse: by the user's word or a known scale, diagnoses, or else time."""
    if marker.worsens:
        return marker.worsens == "up", True
    visits = cohort.visits.assign(stage=stages_of(cohort.visits, cohort.diagnoses))
    visits = visits.dropna(subset=marker.name)
    latest = visits[visits["stage"] >= 0].drop_duplicates("subject", keep="last")
    ranks = latest[["stage", marker.name]].rank()
    if (ranks.nunique() > 1).all():
        agreement = ranks.corr().to_numpy()[0, 1] * np.sqrt(len(ranks) - 1)
        if abs(agreement) > _CLEAR_AGREEMENT:
            return bool(agreement > 0), True
    return bool(visits.groupby("subject")[marker.name].diff().sum() >= 0), False


def _control_diagnosis(cohort: Cohort, chosen: str | None) -> str | None:
    if chosen is None:
        return next((name for name in cohort.diagnoses if stage_of(name) == stage_of("CN")), None)
    if chosen not in (*cohort.diagnoses, NO_CONTROLS):
        names = ", ".join((*cohort.diagnoses, NO_CONTROLS))
        raise InputError(f"No visit has the diagnosis {chosen}. The controls are one of: {names}.")
    return chosen if chosen in cohort.diagnoses else None


def _controls(cohort: Cohort, diagnosis: str | None) -> tuple[pd.Series, list[str]]:
    """Which visits are a control's. Where most patients enter healthy, controls stay so."""
    if diagnosis is None:
        return pd.Series(False, index=cohort.visits.index), []
    place = cohort.diagnoses.index(diagnosis)
    healthy, which = _diagnosed(cohort, "first") == place, "at entry"
    ever_ill = _diagnosed(cohort, "max") > place
    if (~healthy).sum() < (healthy & ever_ill).sum():
        healthy, which = healthy & ~ever_ill, "at every visit"
    owners = pd.factorize(cohort.visits["subject"])[0]
    log = [f"Controls left out ({diagnosis} {which}): {healthy.sum()}."] if healthy.any() else []
    return pd.Series(healthy[owners], index=cohort.visits.index), log


def _diagnosed(cohort: Cohort, which: str) -> Ints:
    """Each subject's "first", "last" or "max" diagnosis, as its place among the cohort's, or -1."""
    stages = pd.Series(stages_of(cohort.visits, cohort.diagnoses))
    by_subject = stages.where(stages >= 0).groupby(pd.factorize(cohort.visits["subject"])[0])
    return by_subject.agg(which).fillna(-1).to_numpy(int)
