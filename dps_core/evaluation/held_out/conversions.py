"""How well two visits predict who reaches a worse diagnosis, when follow-up is censored."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from dps_core.cohort.cohort import ONSET_COLUMNS, Cohort
from dps_core.evaluation import metrics
from dps_core.evaluation.held_out.forecasts import (
    FEWEST_IN_RISK_GROUP,
    FEWEST_SUBJECTS,
    among,
    first_visits,
)
from dps_core.evaluation.stages import project_quickly
from dps_core.model.base import ProgressionModel
from dps_core.model.diagnosis import Cases
from dps_core.model.evidence import ConversionAccuracy
from dps_core.model.summary import stages_of
from dps_core.records import Floats

KNOWN_VISITS = 2
HORIZONS = (2.0, 3.0, 5.0)

_COPIES = 10


def outcomes(cohort: Cohort, stage: int, whole: Cohort | None = None) -> pd.DataFrame:
    """By subject at risk of `stage`: the `age` at the second visit, `event`, and `years` to it.

    An event lies between the last visit without it and the first with it, so each subject has
    several rows, with times spread evenly over that gap. Without an event, `years` runs to the
    last diagnosis. If the `whole` cohort has ages at diagnosis, they give the times.
    """
    history = first_visits(cohort, KNOWN_VISITS).visits
    table = history.groupby("subject")[["age"]].max()
    visits = cohort.visits.assign(place=stages_of(cohort.visits, cohort.diagnoses))
    reached = visits[visits["place"] >= stage].groupby("subject")["age"].min().reindex(table.index)
    short = visits[(visits["place"] >= 0) & ~(visits["age"] >= visits["subject"].map(reached))]
    seen = short.groupby("subject")["age"].agg(["min", "max"]).reindex(table.index)
    last_short = seen["max"].clip(lower=table["age"])
    if whole and whole.onsets:
        each = whole.visits.groupby("subject")[list(ONSET_COLUMNS)].first().reindex(table.index)
        last_short, ever = (each[name] for name in ONSET_COLUMNS)
        reached = last_short.where(ever == 1)
    table["event"] = reached.notna()
    table["years"], table["gap"] = last_short - table["age"], (reached - last_short).fillna(0)
    at_risk = (seen["min"] <= table["age"]) & ~(reached <= table["age"])
    followed = table[at_risk & (table["years"] + table["gap"] > 0)]
    copies = followed.loc[followed.index.repeat(_COPIES)]
    shares = np.tile(np.arange(_COPIES) + 0.5, len(followed)) / _COPIES
    return copies.assign(years=copies["years"] + shares * copies["gap"]).drop(columns="gap")


class Conversions:
    """Outcomes are found once for a whole cohort, and each fold takes its subjects' rows."""

    def __init__(self, cohort: Cohort, whole: Cohort) -> None:
        self._cohort, self._marker = cohort, _baseline_marker(cohort)
        history = first_visits(cohort, KNOWN_VISITS).visits
        latest = history.groupby("subject")[self._marker].last().rename("value")
        self._outcomes = {
            stage: outcomes(cohort, stage, whole).join(latest)
            for stage in range(1, len(cohort.diagnoses))
        }

    def predict(
        self, model: ProgressionModel, training: Cohort, test: Cohort
    ) -> Iterator[pd.DataFrame]:
        """`outcomes`, with the model's `risk`, and that of one marker `alone` and `with_age`."""
        history = first_visits(test, KNOWN_VISITS)
        if not model.projects_diagnoses or history.visits.empty:
            return
        now = history.visits.groupby("subject", as_index=False)["age"].max()
        times = now.merge(pd.DataFrame({"horizon": HORIZONS}), how="cross")
        times["age"] += times["horizon"]
        chances = np.full((len(times), len(test.diagnoses)), np.nan)
        for cohort, rows in model.read(history).batches(times):
            projected = project_quickly(model, cohort, times.iloc[rows], markers=False)
            chances[rows] = projected.probabilities
        by_horizon = chances.reshape(len(now), len(HORIZONS), -1)
        for stage, table in self._outcomes.items():
            known, unknown = (table[among(table.index, cohort)] for cohort in (training, test))
            whose = pd.Index(now["subject"]).get_indexer(unknown.index)
            for place, horizon in enumerate(HORIZONS):
                risk = by_horizon[whose, place, stage:].sum(axis=1)
                baselines = _baseline_risks(known, unknown, horizon)
                made = unknown.assign(stage=stage, horizon=horizon, risk=risk, **baselines)
                yield made[np.isfinite(risk) & (whose >= 0)]

    def accuracies(self, predictions: pd.DataFrame, seed: int) -> list[ConversionAccuracy]:
        """Only horizons with enough events, and enough subjects followed beyond them."""
        cohort, marker = self._cohort, self._marker
        baselines, found = {f"{marker} alone": "alone"}, []
        if cohort.time_is_age:
            baselines[f"age and {marker}"] = "with_age"
        for (stage, horizon), rows in predictions.groupby(["stage", "horizon"]):
            years, event = (
                rows[name].to_numpy().reshape(-1, _COPIES) for name in ("years", "event")
            )
            outcome, subjects = metrics.Censored(years, event, horizon), rows[::_COPIES]
            if min(outcome.cases, outcome.controls) < FEWEST_SUBJECTS:
                continue
            risk = subjects["risk"].to_numpy()
            accuracy = ConversionAccuracy(
                diagnosis=cohort.diagnoses[stage],
                years=horizon,
                subjects=len(subjects),
                converted=outcome.cases,
                censored=outcome.censored,
                auc=outcome.auc(risk),
                auc_interval=outcome.interval(outcome.auc, risk, seed=seed),
                baselines={
                    name: outcome.auc(subjects[c].to_numpy()) for name, c in baselines.items()
                },
                calibration=outcome.calibration(risk, FEWEST_IN_RISK_GROUP),
            )
            found.append(accuracy)
        return found


def _baseline_marker(cohort: Cohort) -> str:
    """MMSE if there is one, else the marker that follows the diagnosis most closely."""
    named = [name for name in cohort.marker_names if name.upper() in ("MMSE", "NACCMMSE")]
    stages = pd.Series(stages_of(cohort.visits, cohort.diagnoses)).loc[lambda each: each >= 0]
    ranks = cohort.visits.loc[stages.index, cohort.marker_names].rank().assign(diagnosis=stages)
    closeness = ranks.corr()["diagnosis"].drop("diagnosis").abs().fillna(0)
    return named[0] if named else str(closeness.idxmax())


def _baseline_risks(
    known: pd.DataFrame, unknown: pd.DataFrame, horizon: float
) -> dict[str, Floats]:
    """Logistic regressions on the subjects whose outcome at `horizon` is known."""
    event, years = known["event"].to_numpy(), known["years"].to_numpy()
    settled, converted = event | (years >= horizon), event & (years <= horizon)
    terms = known[["value", "age"]]
    centre, spread = terms.mean().to_numpy(), terms.std().replace(0, 1).to_numpy()

    def design(table: pd.DataFrame) -> Floats:
        standard = np.nan_to_num((table[["value", "age"]].to_numpy() - centre) / spread)
        return np.column_stack([np.ones(len(table)), standard])

    cases = design(known)[settled]
    alone, with_age = (
        Cases.exact(cases[:, :count]).regress(converted[settled], np.zeros(count))
        for count in (2, 3)
    )
    # The value itself, so that equal values tie whichever fold they are in.
    values = unknown["value"].fillna(known["value"].median()).fillna(0).to_numpy()
    return {"alone": values * np.sign(alone[1]), "with_age": design(unknown) @ with_age}
