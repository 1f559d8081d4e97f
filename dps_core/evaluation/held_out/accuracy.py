"""From held-out predictions to the records of a validation, overall and by group."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from dps_core.cohort.cohort import Cohort
from dps_core.evaluation import metrics
from dps_core.model.evidence import DiagnosisAccuracy, ForecastError, RiskGroup
from dps_core.records import Floats

FEWEST_SUBJECTS = 10
"""A smaller group's result is noise, and might be one subject's."""

FEWEST_IN_RISK_GROUP = 40

_HORIZON_EDGES = (1.5, 2.5, 4, 6)
_SEX = re.compile(r"(pt|nacc)?(sex|gender)|(fe)?male", re.IGNORECASE)
_OTHER_SEX = {"male": "female", "female": "male"}
_Z_90 = 1.645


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
    return [
        _forecast_error(marker, by, group, part)
        for marker, rows in forecasts.groupby("marker", sort=False)
        for by, group, part in _parts(rows, groups, ("horizon", "visits", "sex", "age"))
    ]


def diagnosis_accuracies(
    predictions: pd.DataFrame, groups: pd.DataFrame, diagnoses: tuple[str, ...]
) -> list[DiagnosisAccuracy]:
    today = predictions["years"] == 0
    return [
        _diagnosis_accuracy(when, by, group, part, diagnoses)
        for when, rows, splits in (
            ("now", predictions[today], ("sex", "age")),
            ("later", predictions[~today], ("horizon", "sex", "age")),
        )
        for by, group, part in _parts(rows, groups, splits)
    ]


def _bands(values: pd.Series, edges: tuple[float, ...], unit: str) -> pd.Series:
    middle = [f"{low:g} to {high:g}" for low, high in pairwise(edges)]
    labels = [label + unit for label in (f"under {edges[0]:g}", *middle, f"over {edges[-1]:g}")]
    return pd.cut(values, [-np.inf, *edges, np.inf], labels=labels, right=False)


def _parts(
    rows: pd.DataFrame, groups: pd.DataFrame, splits: tuple[str, ...]
) -> Iterator[tuple[Any, str, pd.DataFrame]]:
    rows = rows.join(groups, on="subject")
    rows = rows.assign(all="all", horizon=_bands(rows["years"], _HORIZON_EDGES, " years"))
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
    gains = errors["last_value"] - errors["model"]
    # A subject's errors are alike, so the standard error is taken over subjects.
    margin = _Z_90 * np.linalg.norm(np.bincount(subjects, gains - gains.mean())) / len(gains)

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
        gain=(gains.mean() - margin, gains.mean() + margin),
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
