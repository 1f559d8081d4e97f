"""Forecast each held-out subject's later visits from their first few, and score the forecasts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from dps_core.cohort.cohort import Cohort
from dps_core.cohort.patients import Patients
from dps_core.errors import InputError
from dps_core.evaluation import metrics
from dps_core.evaluation.baselines import MixedModel, last_values
from dps_core.evaluation.stages import latest_diagnoses, project_quickly
from dps_core.model.base import ProgressionModel, quantiles_of
from dps_core.model.evidence import DiagnosisAccuracy, ForecastError, RiskGroup
from dps_core.model.summary import stages_of
from dps_core.records import Floats

KNOWN_VISITS = (1, 2, 4)

_LEVELS = {"low_90": 0.05, "low_50": 0.25, "model": 0.5, "high_50": 0.75, "high_90": 0.95}

FEWEST_SUBJECTS = 10
"""A smaller group's result is noise, and might be one subject's."""

FEWEST_IN_RISK_GROUP = 40

_HORIZON_EDGES = (1.5, 2.5, 4, 6)
_SEX = re.compile(r"(pt|nacc)?(sex|gender)|(fe)?male", re.IGNORECASE)
_OTHER_SEX = {"male": "female", "female": "male"}
_Z_90 = 1.645


@dataclass(frozen=True)
class Predictions:
    """Both tables have `subject`, `visits` (how many were known) and `years` (ahead)."""

    forecasts: list[pd.DataFrame]  # a row for each later value of a marker
    diagnoses: list[pd.DataFrame]  # a row for each diagnosis; probabilities in columns 0, 1, ...


def within_scope(model: ProgressionModel, patients: Patients) -> Cohort:
    """Those who can be staged, and do not enter with a diagnosis that the fit leaves out."""
    cohort = patients.cohort
    if absent := model.cohort.absent_diagnoses:
        at_entry = cohort.visits.groupby("subject")["diagnosis"].transform("first")
        cohort = cohort.where(~at_entry.isin(absent))
    if cohort.visits.empty:
        reasons = " ".join([*patients.notes, *patients.refused["reason"][:1]])
        raise InputError(f"The model can stage no subject of this cohort. {reasons}")
    return cohort


def among(subjects: pd.Series | pd.Index, cohort: Cohort) -> metrics.Flags:
    """Whether each is one of the cohort's. On text, `isin` is many times slower."""
    return pd.Index(cohort.visits["subject"].unique()).get_indexer(subjects) >= 0


def first_visits(cohort: Cohort, count: int) -> Cohort:
    """The first `count` visits of the subjects who have that many."""
    by_subject = cohort.visits.groupby("subject")["age"]
    return cohort.where((by_subject.cumcount() < count) & (by_subject.transform("size") >= count))


def predict(model: ProgressionModel, training: Cohort, test: Cohort) -> Predictions:
    """For `test`. The mixed models learn from `training` alone."""
    made = Predictions([], [])
    mixed = {name: MixedModel.fit(training.visits, name) for name in model.marker_names}
    for count in KNOWN_VISITS:
        history = first_visits(test, count)
        now = test.visits["subject"].map(history.visits.groupby("subject")["age"].max())
        ahead = test.where(test.visits["age"] >= now)
        if ahead.visits.empty:
            continue
        keys = ahead.visits[["subject"]].assign(
            visits=count, years=(test.visits["age"] - now).loc[lambda years: years >= 0].to_numpy()
        )
        quantiles, probabilities = _project(model, history, ahead.visits, keys["years"].to_numpy())
        made.forecasts.append(_forecast_rows(keys, history, ahead, quantiles, mixed))
        if model.cohort.diagnosis_link:
            rows = keys.join(pd.DataFrame(probabilities)).assign(
                stage=stages_of(ahead.visits, ahead.diagnoses),
                before=keys["subject"].map(latest_diagnoses(history)["stage"]),
            )
            made.diagnoses.append(rows[rows["stage"] >= 0].dropna())
    return made


def _project(
    model: ProgressionModel, history: Cohort, at: pd.DataFrame, years: Floats
) -> tuple[Floats, Floats]:
    quantiles = np.full((len(at), len(model.markers), len(_LEVELS)), np.nan)
    probabilities = np.full((len(at), len(model.cohort.diagnoses)), np.nan)
    times = at[["subject", "age"]]
    for cohort, rows in model.read(history).batches(times):
        paths, chances, from_markers = project_quickly(
            model, cohort, times.iloc[rows], markers=True
        )
        quantiles[rows] = quantiles_of(paths.measured, list(_LEVELS.values()))
        if chances is not None and from_markers is not None:
            # Today's diagnosis is the answer, so it is hidden.
            probabilities[rows] = np.where(years[rows, None] == 0, from_markers, chances)
    return quantiles, probabilities


def _forecast_rows(
    keys: pd.DataFrame,
    history: Cohort,
    ahead: Cohort,
    quantiles: Floats,
    mixed: dict[str, MixedModel | None],
) -> pd.DataFrame:
    """A row for each later value that the model and both baselines forecast."""
    names = list(mixed)
    observed = ahead.visits[names].to_numpy(float)
    by_mixed = [
        each.forecast(history.visits, ahead.visits) if each else np.full(len(keys), np.nan)
        for each in mixed.values()
    ]
    baselines = last_values(history.visits, ahead.visits, names), np.transpose(by_mixed)
    made = np.dstack([quantiles, *baselines])
    # Any forecast past an assay's limit agrees with a result that was past it.
    sides = ahead.censoring.reindex(index=ahead.visits.index, columns=names).to_numpy(float)
    made = made.clip(
        np.where(sides < 0, observed, -np.inf)[..., None],
        np.where(sides > 0, observed, np.inf)[..., None],
    )
    usable = np.isfinite(made.sum(axis=2) + observed) & (keys["years"].to_numpy() > 0)[:, None]
    markers, rows = np.nonzero(usable.T)
    table = pd.DataFrame(made[rows, markers], columns=[*_LEVELS, "last_value", "mixed_model"])
    return table.join(keys.iloc[rows].reset_index(drop=True)).assign(
        marker=pd.Categorical.from_codes(markers, pd.Index(names)), observed=observed[rows, markers]
    )


def subject_groups(cohort: Cohort) -> pd.DataFrame:
    """By subject, the `sex` and the `age` group at entry, where the cohort has them."""
    entry = cohort.visits.drop_duplicates("subject").set_index("subject")
    groups = pd.DataFrame(index=entry.index)
    sex = next((name for name in entry if _SEX.fullmatch(name)), None)
    if sex and entry[sex].nunique() <= 3:
        values = entry[sex].dropna().astype(str).str.removesuffix(".0")
        if (named := sex.lower()) in _OTHER_SEX and set(values) <= {"0", "1"}:
            values = values.replace({"1": named, "0": _OTHER_SEX[named]})
        groups["sex"] = values.mask(values.str.isdigit(), f"{sex} = " + values)
    if cohort.time_is_age:
        edges = np.unique(5 * np.round(entry["age"].quantile([1 / 3, 2 / 3]) / 5))
        groups["age"] = _bands(entry["age"], tuple(edges), "")
    return groups


def forecast_errors(forecasts: pd.DataFrame, groups: pd.DataFrame) -> list[ForecastError]:
    rows = _grouped(forecasts, groups)
    return [
        _forecast_error(str(marker), by, group, part)
        for marker, of_marker in rows.groupby("marker", observed=True)
        for by, group, part in _parts(of_marker, ("horizon", "visits", "sex", "age"))
    ]


def diagnosis_accuracies(
    predictions: pd.DataFrame, groups: pd.DataFrame, diagnoses: tuple[str, ...]
) -> list[DiagnosisAccuracy]:
    predictions = _grouped(predictions, groups)
    today = predictions["years"] == 0
    return [
        _diagnosis_accuracy(when, by, group, part, diagnoses)
        for when, rows, splits in (
            ("now", predictions[today], ("sex", "age")),
            ("later", predictions[~today], ("horizon", "sex", "age")),
        )
        for by, group, part in _parts(rows, splits)
    ]


def _bands(values: pd.Series, edges: tuple[float, ...], unit: str) -> pd.Series:
    middle = [f"{low:g} to {high:g}" for low, high in pairwise(edges)]
    labels = [label + unit for label in (f"under {edges[0]:g}", *middle, f"over {edges[-1]:g}")]
    return pd.cut(values, [-np.inf, *edges, np.inf], labels=labels, right=False)


def _grouped(rows: pd.DataFrame, groups: pd.DataFrame) -> pd.DataFrame:
    """With a column for each way of splitting them, and subjects as numbers, which is faster."""
    return rows.join(groups.astype("category"), on="subject").assign(
        subject=pd.factorize(rows["subject"])[0],
        all=pd.Categorical.from_codes(np.zeros(len(rows), int), pd.Index(["all"])),
        horizon=_bands(rows["years"], _HORIZON_EDGES, " years"),
    )


def _parts(rows: pd.DataFrame, splits: tuple[str, ...]) -> Iterator[tuple[Any, str, pd.DataFrame]]:
    for by in ("all", *(split for split in splits if split in rows)):
        for group, part in rows.groupby(by, observed=True):
            if part["subject"].nunique() >= FEWEST_SUBJECTS:
                yield by, str(group), part


def _forecast_error(marker: str, by: Any, group: str, rows: pd.DataFrame) -> ForecastError:
    subjects, observed = pd.factorize(rows["subject"])[0], rows["observed"].to_numpy()
    errors = {
        name: np.abs(rows[name].to_numpy() - observed)
        for name in ("model", "last_value", "mixed_model")
    }

    def gain(baseline: str) -> tuple[float, float]:
        gains = errors[baseline] - errors["model"]
        # A subject's errors are alike, so the standard error is taken over subjects.
        margin = _Z_90 * np.linalg.norm(np.bincount(subjects, gains - gains.mean())) / len(gains)
        return gains.mean() - margin, gains.mean() + margin

    def coverage(level: int) -> float:
        low, high = rows[f"low_{level}"].to_numpy(), rows[f"high_{level}"].to_numpy()
        # Files round a score such as 7⅓, which must not put it outside a band that ends there.
        slack = 1e-3 * (high - low)
        return float(np.mean((low - slack <= observed) & (observed <= high + slack)))

    return ForecastError(
        marker=marker,
        by=by,
        group=group,
        subjects=subjects.max() + 1,
        forecasts=len(rows),
        gain=gain("last_value"),
        gain_over_mixed=gain("mixed_model"),
        coverage_50=coverage(50),
        coverage_90=coverage(90),
        **{name: error.mean() for name, error in errors.items()},
    )


def _diagnosis_accuracy(
    when: Any, by: Any, group: str, rows: pd.DataFrame, diagnoses: tuple[str, ...]
) -> DiagnosisAccuracy:
    chances = rows[list(range(len(diagnoses)))].to_numpy()
    stages, before = rows["stage"].to_numpy(), rows["before"].to_numpy()
    calibration = {
        name: _risk_groups(chances[:, stage], stages == stage)
        for stage, name in enumerate(diagnoses)
        if (stages == stage).any() or chances[:, stage].mean() > 0.01
    }
    gaps = [g.count * abs(g.predicted - g.observed) for each in calibration.values() for g in each]
    known = (before >= 0) & (when == "later")
    unchanged = metrics.balanced_accuracy(before[known], stages[known]) if known.any() else None
    return DiagnosisAccuracy(
        when=when,
        by=by,
        group=group,
        subjects=rows["subject"].nunique(),
        auc=metrics.multiclass_auc(chances, stages),
        balanced_accuracy=metrics.balanced_accuracy(chances.argmax(axis=1), stages),
        unchanged_accuracy=unchanged,
        calibration_error=sum(gaps) / (len(rows) * len(calibration)),
        calibration=calibration if by == "all" else {},
    )


def _risk_groups(chances: Floats, happened: metrics.Flags) -> list[RiskGroup]:
    return [
        RiskGroup(count=len(rows), predicted=chances[rows].mean(), observed=happened[rows].mean())
        for rows in metrics.risk_groups(chances, FEWEST_IN_RISK_GROUP)
    ]
