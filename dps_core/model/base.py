"""The interface that staging, validation, trials and the model library are written against."""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Final, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dps_core.cohort.cohort import Cohort, Covariate, Marker
from dps_core.cohort.names import listed
from dps_core.cohort.patients import Patients, read_patients
from dps_core.cohort.read import read_cohort
from dps_core.cohort.tables.sources import Source
from dps_core.cohort.tables.table import Table
from dps_core.errors import InputError, require_type, whole_number
from dps_core.files import write_atomically
from dps_core.model.cautions import unlike_cohort
from dps_core.model.evidence import Evidence
from dps_core.model.provenance import Convergence, Provenance
from dps_core.model.summary import CohortSummary
from dps_core.progress import Progress, silent
from dps_core.records import Floats, Record

FORMAT_VERSION: Final = 2
MAX_MODEL_BYTES = 50_000_000
INTERVAL = (0.05, 0.95)
SUFFIXES = {"": 0.5, "_low": INTERVAL[0], "_high": INTERVAL[1]}
_VISITS_A_STEP = 2000
_TABLE = str | PathLike | pd.DataFrame

Visits: TypeAlias = str | Path | pd.DataFrame | Cohort | Table | Patients


@dataclass(frozen=True)
class Paths:
    """Equally likely futures. One draw is one whole course of a patient, across their rows.

    Draws include the uncertainty of the model's parameters. They depend on a patient's own
    visits alone, so a patient gets the same numbers in any batch. Rows of a patient who cannot
    be staged are NaN.
    """

    score: Floats  # (rows, draws): the model's score, which rises with disease
    pace: Floats  # (rows, draws): speed of progression, in the model's `pace_label`
    expected: Floats  # (rows, markers, draws): each marker without the noise of a measurement
    measured: Floats  # (rows, markers, draws): each marker as a visit would record it
    # (rows, events, draws): the chance that each kind has happened first, since the last visit
    risks: Floats = field(default_factory=lambda: np.empty((0, 0, 0)))


@dataclass(frozen=True)
class Capabilities:
    """What a fitted model can say. Shared code asks this, and never which kind of model it has."""

    forecasts: bool = True  # it has rates, so it projects, is validated and plans trials
    oriented: bool = True  # more than time says which way is worse: "normal" has a meaning
    classes: bool = False  # slow and fast progressors: `p_slow` in `stage`
    placebo: bool = False  # a term for being in a study, which `in_study=False` leaves out
    dropout: bool = False  # projections are for a patient who is still being seen
    events: tuple[str, ...] = ()  # the kinds whose risk `forecast` gives
    onset: bool = False  # the hazard of a diagnosis, which `onset_risks` gives
    subtypes: int = 1  # with more, `stage` and `running_scores` give the likeliest as `subtype`


class Summary(str):
    """Text that a console and a notebook show as it is, without quotes."""

    def __repr__(self) -> str:
        return str(self)


class ProgressionModel(Record, ABC):
    """A fitted model, and the schema of its file. It holds no subject's ID or values."""

    title: ClassVar[str]
    score_column: ClassVar[str]  # of `stage`; with `_low`, `_high` and `_at_visit` beside it
    score_label: ClassVar[str]
    pace_label: ClassVar[str]
    score_comparative: ClassVar[str] = "More advanced than"  # "... 80% of the cohort's visits"

    format: Literal["dps-model"] = "dps-model"
    format_version: Literal[2] = FORMAT_VERSION
    kind: str
    provenance: Provenance
    convergence: Convergence
    markers: tuple[Marker, ...]  # those that the model forecasts
    entry_markers: tuple[Marker, ...] = ()  # others that it reads, at the first visit only
    covariates: tuple[Covariate, ...] = ()
    cohort: CohortSummary
    findings: tuple[str, ...] = ()  # what a reader must know before trusting the fit
    refusal: str | None = None  # why a fit that converged still must not stage patients
    evidence: Evidence | None = None
    log_likelihood: float | None = None  # marginal, at the estimates, with no prior or penalty
    observations: int | None = None  # the values in that likelihood

    @classmethod
    def migrate(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """The fields of a file of format 1, as they are today. They are not validated yet."""
        return fields

    def __repr__(self) -> str:
        state = "" if self.why_not_for_staging is None else ", not for staging"
        return (
            f"<{type(self).__name__} of {self.provenance.cohort!r:.60}: "
            f"{self.cohort.subjects:,} subjects, {listed(self.marker_names, 6)}{state}>"
        )

    def __str__(self) -> str:
        return repr(self)

    @property
    def parameter_count(self) -> int:
        """How many parameters were estimated."""
        return len(self.parameter_table())

    @property
    def aic(self) -> float | None:
        """Lower is better, among models of one kind that were fitted to the same values."""
        if self.log_likelihood is None:
            return None
        return 2 * (self.parameter_count - self.log_likelihood)

    @property
    def covariates_used(self) -> list[str]:
        """The names of all that has an effect in the model, other than its markers and time."""
        return [each.name for each in self.entry_markers] + [each.name for each in self.covariates]

    def parameter_table(self) -> pd.DataFrame:
        """A row a parameter, by name: `estimate`, `se`, and the 90% interval `low` to `high`."""
        return pd.DataFrame(columns=["estimate", "se", "low", "high"], dtype=float)

    def summary(self) -> Summary:
        """The fit as text: the cohort, the likelihood, the estimates and what to bear in mind."""
        facts = {
            "Cohort": self.provenance.cohort,
            "Subjects": f"{self.cohort.subjects:,}",
            "Visits": f"{self.cohort.visits:,}",
            "Markers": ", ".join(self.marker_names),
            "Covariates": ", ".join(self.covariates_used) or "none",
        }
        if self.log_likelihood is not None:
            facts["Log-likelihood"] = f"{self.log_likelihood:,.1f}"
            facts["AIC"] = f"{self.aic:,.1f} ({self.parameter_count} parameters)"
        parts = [self.title, "\n".join(f"{name:<16}{fact}" for name, fact in facts.items())]
        if len(table := self.parameter_table()):
            table = table[["estimate", "se", "low", "high"]].rename_axis(None)
            table = table.rename(columns={"low": "5%", "high": "95%"})
            parts.append(table.to_string(float_format="{:.4g}".format, na_rep=""))
        return Summary("\n\n".join([*parts, "\n".join(self.account())]))

    def require_own_cohort(self, cohort: Cohort) -> None:
        if not self.provenance.matches(cohort):
            raise InputError("This needs the cohort that the model was fitted to.")

    @property
    def marker_names(self) -> list[str]:
        return [marker.name for marker in self.markers]

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities()

    @property
    def score_meaning(self) -> str:
        """A sentence that tells a clinician how to read the score."""
        return ""

    @property
    def years_origin(self) -> str:
        """What `disease_years` in `stage` count from, to follow "before"; "" if it has none."""
        return ""

    @property
    def subtype_descriptions(self) -> tuple[str, ...]:
        """For each `p_subtype_N` of `stage`, a phrase such as "MMSE changes first"."""
        return ()

    @property
    def subtype_shares(self) -> tuple[float, ...]:
        return ()

    def typical_values(
        self, marker: str, scores: Floats, subtype: int | None = None
    ) -> Floats | None:
        """A marker's curve against the score, in its units; None if the model has no such curve."""
        return None

    def levels_of(self, marker: str) -> tuple[float, ...]:
        """The values that a yes/no or ordinal marker takes; none for a continuous one."""
        return ()

    def entry_values(self, cohort: Cohort) -> pd.DataFrame:
        """By subject: the `age` at entry and each value that the model takes for then."""
        names = [each.name for each in self.markers + self.entry_markers + self.covariates]
        return cohort.visits.drop_duplicates("subject").set_index("subject")[["age", *names]]

    @property
    def why_not_for_staging(self) -> str | None:
        return self.refusal or (None if self.convergence.converged else self.convergence.verdict)

    def require_fit_for_staging(self) -> None:
        if self.why_not_for_staging:
            raise InputError(f"This model cannot stage patients. {self.why_not_for_staging}")

    def account(self) -> list[str]:
        """How the fit went, a sentence at a time."""
        left_out = [f"Left out ({n:,}): {why}." for why, n in self.provenance.exclusions.items()]
        told = [*left_out, self.convergence.verdict, *self.findings, *self.provenance.warnings]
        if self.why_not_for_staging:
            told.append(f"This model cannot stage patients. {self.refusal or ''}".strip())
        return told

    def read(self, visits: Visits, **roles: Any) -> Patients:
        """Patients' visits, checked against this model. `roles` are as for `read_cohort`."""
        if isinstance(visits, Patients):
            return visits
        require_type(
            visits, _TABLE | Cohort | Table, "the visits as a DataFrame, a path or a Cohort"
        )
        return read_patients(
            visits,
            self.markers + self.entry_markers,
            self.covariates,
            self.cohort.diagnoses,
            self.cohort.usual_ranges | {"age": self.cohort.entry_ages},
            self.cohort.time_is_age,
            self.provenance.conventions,
            rare=self.cohort.rare_magnitudes,
            levels={name: self.levels_of(name) for name in self.marker_names},
            **roles,
        )

    def stage(self, visits: Visits, *, progress: Progress = silent) -> pd.DataFrame:
        """One row a visit: the score with its 90% interval, or the `reason` why there is none.

        `visits` is a DataFrame, a path or a Cohort, with a row a visit and the model's columns.
        """
        self.require_fit_for_staging()
        patients = self.read(visits)
        everyone, parts = patients.cohort.visits, []
        for cohort, rows in patients.batches(everyone, _VISITS_A_STEP):
            progress(rows[0] / len(everyone), "Staging")
            parts.append(self.score_visits(cohort))
        staged = pd.concat(parts or [self.score_visits(patients.cohort)], ignore_index=True)
        unlike = unlike_cohort(self, patients.cohort, staged).reindex(staged["subject"])
        return patients.with_refused(staged.assign(unlike_cohort=unlike.array))

    def forecast(
        self, visits: Visits, at: str | Path | pd.DataFrame, *, progress: Progress = silent
    ) -> pd.DataFrame:
        """One row for each row of `at`: each marker's median and 90% prediction interval.

        `visits` and `at` are DataFrames or paths; `at` needs only `subject` and `age`. A yes/no
        or ordinal marker also gets the chance of each level, as `p_MARKER_LEVEL`, and each kind
        of event the chance that it has happened, as `p_KIND`.
        """
        self.require_fit_for_staging()
        if not self.capabilities.forecasts:
            raise InputError(
                "This model cannot forecast: its cohort had one visit a subject, and so no rates."
            )
        require_type(at, _TABLE, "`at` as a DataFrame or a path, with each subject and age")
        patients = self.read(visits)
        times = patients.times(at)
        columns = self._forecast_columns()
        values, done = np.full((len(times), len(columns)), np.nan), 0
        for cohort, rows in patients.batches(times):
            progress(done / len(times), "Forecasting")
            done += len(rows)
            values[rows] = self._forecast_values(self.quick_paths(cohort, times.iloc[rows]))
        table = pd.concat([times, pd.DataFrame(values, columns=columns)], axis=1)
        return table.assign(reason=patients.reasons(times["subject"]))

    def _forecast_columns(self) -> list[str]:
        names = self.marker_names
        return [
            *(name + suffix for name in names for suffix in SUFFIXES),
            *(f"p_{name}_{level:g}" for name in names for level in self.levels_of(name)),
            *(f"p_{kind}{suffix}" for kind in self.capabilities.events for suffix in SUFFIXES),
        ]

    def _forecast_values(self, paths: Paths) -> Floats:
        """(rows, `_forecast_columns`)."""
        rows = len(paths.measured)
        parts = [quantiles_of(paths.measured, list(SUFFIXES.values())).reshape(rows, -1)]
        for name, draws in zip(self.marker_names, paths.measured.swapaxes(0, 1), strict=True):
            if levels := self.levels_of(name):
                capped = np.minimum(draws, levels[-1])  # a count's last level is "or more"
                hits = capped[:, np.newaxis] == np.array(levels)[:, np.newaxis]
                parts.append(np.where(np.isnan(draws[:, :1]), np.nan, hits.mean(axis=-1)))
        if self.capabilities.events:
            mean, (low, high) = paths.risks.mean(axis=-1), np.quantile(paths.risks, INTERVAL, -1)
            risks = np.stack([mean, np.minimum(low, mean), np.maximum(high, mean)], axis=-1)
            parts.append(risks.reshape(rows, -1))
        return np.hstack(parts)

    def running_scores(self, cohort: Cohort) -> pd.DataFrame:
        """Row for row, quickly and with no intervals: `score`, from no later visit than the row's.

        A model with a fast and a slow class adds `p_fast`, from what is known at entry.
        """
        return pd.DataFrame({"score": self.score_visits(cohort)[f"{self.score_column}_at_visit"]})

    def quick_paths(self, cohort: Cohort, at: pd.DataFrame, *, markers: bool = True) -> Paths:
        """`paths` in a study, less what forecasts and validation do not read.

        A model with rates may leave `pace` and `expected` empty, and give each row of `measured`
        in any order; without `markers`, that may be empty too. Not so a `diagnosis_marker`.
        """
        return self.paths(cohort, at)

    def onset_risks(self, cohort: Cohort, at: pd.DataFrame) -> Floats:
        """For each row of `at`, the chance of a diagnosis between the ages `since` and `age`.

        It is for a subject who had none at `since`, and is free of other events at `age`.
        """
        return np.full(len(at), np.nan)

    @property
    def projects_diagnoses(self) -> bool:
        link = self.cohort.diagnosis_link
        return bool(link and (link.later or self.capabilities.onset))

    def file_content(self) -> bytes:
        """Never more than can be loaded again."""
        content = self.model_dump_json(indent=1).encode()
        if len(content) > MAX_MODEL_BYTES:
            raise InputError(
                f"This model's file would be over {MAX_MODEL_BYTES // 10**6} MB. "
                "Use fewer bootstrap replicates, or fewer markers."
            )
        return content

    def save(self, path: str | Path) -> None:
        """Write the model file, which `load_model` reads."""
        require_type(path, str | PathLike, "the path of the file to write")
        try:
            write_atomically(Path(path), self.file_content())
        except OSError as error:
            raise InputError(f"Cannot write the model file {path}: {error.strerror}.") from None

    @abstractmethod
    def score_visits(self, cohort: Cohort, *, in_study: bool = True) -> pd.DataFrame:
        """The estimates of `stage`, row for row with `cohort.visits`."""

    @abstractmethod
    def paths(self, cohort: Cohort, at: pd.DataFrame, *, in_study: bool = True) -> Paths:
        """Draws at the rows of `at` (`subject`, `age`), given the subjects' visits in `cohort`.

        `in_study=False` leaves out what belongs to taking part in a study: the placebo term.
        """

    @abstractmethod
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
        """New subjects like the cohort's, each seen at `years` since entry, the first being 0.

        After entry, progression is slower by the fraction `slowing` and the score is lower by
        `shift`. One `seed` gives the same subjects and noise under every treatment. With a
        `parameter_seed`, the parameters are drawn from their own uncertainty. `visits` also has
        the truth, as `true_score`.

        A model with events adds `true_exit`, the kind of the first by the last of `years` (missing
        if none), and `true_exit_years`. Later visits are still given.
        """


def as_cohort(data: Cohort | Source) -> Cohort:
    """What a public function was given as a cohort. A table or a file is read with no options."""
    if isinstance(data, Cohort):
        return data
    require_type(data, _TABLE | list | tuple | dict, "a Cohort, a DataFrame or a path")
    return read_cohort(data)


def simulation_years(subjects: int, years: ArrayLike, seed: int, *effects: float) -> Floats:
    """The `years` of `simulate` as an array, once its arguments have been checked."""
    whole_number(subjects, "number of subjects", 1)
    whole_number(seed, "seed")
    for effect in effects:
        require_type(effect, Real, "a number for the slowing and the shift")
    with suppress(TypeError, ValueError):
        times = np.asarray(years, dtype=float)
        listed = times.ndim == 1 and times.size and np.isfinite(times).all()
        if listed and times[0] >= 0 and (np.diff(times) > 0).all():
            return times
    raise InputError("Give the years since entry in rising order, such as [0, 0.5, 1].")


def quantiles_of(draws: Floats, levels: list[float] | tuple[float, ...]) -> Floats:
    """Quantiles over the last axis that are themselves draws, so a whole score stays whole.

    Where many draws are equal, no limit leaves exactly its share outside, and the nearer of the
    two shares is taken. Always including the tied value would overstate an interval's width.
    """
    ordered, count = np.sort(draws, axis=-1), draws.shape[-1]
    found = []
    for level in levels:
        inward = ordered if level <= 0.5 else ordered[..., ::-1]
        rank = int(min(level, 1 - level) * count)
        limit = inward[..., rank : rank + 1]
        tied = inward[..., : 2 * rank] == limit
        before, after = tied[..., :rank].sum(axis=-1), tied[..., rank:].sum(axis=-1)
        ranks = rank + after * ((after < before) & (level != 0.5))
        found.append(np.take_along_axis(inward, ranks[..., None], axis=-1))
    return np.concatenate(found, axis=-1)
