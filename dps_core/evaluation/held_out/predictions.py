"""Forecast each held-out subject's later visits from their first few, and from nothing later."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dps_core.cohort.cohort import Cohort
from dps_core.evaluation.baselines import MixedModel, last_values
from dps_core.evaluation.stages import latest_diagnoses, project
from dps_core.model.base import ProgressionModel, quantiles_of
from dps_core.model.summary import stages_of
from dps_core.records import Floats

KNOWN_VISITS = (1, 2, 4)

_LEVELS = {"low_90": 0.05, "low_50": 0.25, "model": 0.5, "high_50": 0.75, "high_90": 0.95}


@dataclass(frozen=True)
class Predictions:
    """Both tables have `subject`, `visits` (how many were known) and `years` (ahead)."""

    forecasts: list[pd.DataFrame]  # a row for each later value of a marker
    diagnoses: list[pd.DataFrame]  # a row for each diagnosis; probabilities in columns 0, 1, ...


def first_visits(cohort: Cohort, count: int) -> Cohort:
    """The first `count` visits of the subjects who have that many."""
    by_subject = cohort.visits.groupby("subject")["age"]
    return cohort.where((by_subject.cumcount() < count) & (by_subject.transform("size") >= count))


def predict(model: ProgressionModel, training: Cohort, test: Cohort, into: Predictions) -> None:
    """Add the predictions for `test`. The mixed models learn from `training` alone."""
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
        into.forecasts.extend(_forecast_rows(keys, history, ahead, quantiles, mixed))
        if model.cohort.diagnosis_link:
            rows = keys.join(pd.DataFrame(probabilities)).assign(
                stage=stages_of(ahead.visits, ahead.diagnoses),
                before=keys["subject"].map(latest_diagnoses(history)["stage"]),
            )
            into.diagnoses.append(rows[rows["stage"] >= 0].dropna())


def _project(
    model: ProgressionModel, history: Cohort, at: pd.DataFrame, years: Floats
) -> tuple[Floats, Floats]:
    quantiles = np.full((len(at), len(model.markers), len(_LEVELS)), np.nan)
    probabilities = np.full((len(at), len(model.cohort.diagnoses)), np.nan)
    times = at[["subject", "age"]]
    for cohort, rows in model.read(history).batches(times):
        paths, chances, from_markers = project(model, cohort, times.iloc[rows], in_study=True)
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
) -> Iterator[pd.DataFrame]:
    for index, (name, rival) in enumerate(mixed.items()):
        if rival is None:
            continue
        observed = ahead.visits[name]
        forecasts = pd.DataFrame(quantiles[:, index], columns=list(_LEVELS)).assign(
            last_value=last_values(history.visits, ahead.visits, name),
            mixed_model=rival.forecast(history.visits, ahead.visits),
        )
        if name in ahead.censoring:
            # Any forecast past an assay's limit agrees with a result that was past it.
            side = ahead.censoring[name]
            forecasts = forecasts.clip(observed.where(side < 0), observed.where(side > 0), axis=0)
        rows = keys.join(forecasts).assign(marker=name, observed=observed)
        yield rows[rows["years"] > 0].dropna()
