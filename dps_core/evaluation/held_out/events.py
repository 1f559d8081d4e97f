"""How well the visits up to a landmark predict death, or any other exit, in the years after it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from dps_core.cohort.cohort import ONSET_COLUMNS, Cohort
from dps_core.evaluation import metrics
from dps_core.evaluation.baselines import cox_risks
from dps_core.evaluation.held_out.forecasts import FEWEST_IN_RISK_GROUP, FEWEST_SUBJECTS
from dps_core.model.base import ProgressionModel
from dps_core.model.evidence import EventAccuracy

LANDMARKS, HORIZON = (1, 3, 5), 5

_SCALES = (1, 0.4, 0.2, 0.1)  # of those years, for cohorts that were followed for less
_FOLLOW_UP = 7  # times the scale: the least that a tenth of the cohort reaches


def unaware(cohort: Cohort) -> Cohort:
    """Without how each subject's story ended, which no prediction may read."""
    visits = cohort.visits.drop(columns=["exit_age", "exit", *ONSET_COLUMNS], errors="ignore")
    return replace(cohort, visits=visits, events=(), onsets=False)


@dataclass(frozen=True)
class Landmarks:
    kinds: tuple[str, ...]
    exits: pd.DataFrame  # by subject: `entry`, the `years` from it to the exit, and its kind
    scale: float

    @classmethod
    def of(cls, cohort: Cohort) -> Self | None:
        if not cohort.events:
            return None
        first = cohort.visits.drop_duplicates("subject").set_index("subject")
        exits = first[["exit"]].assign(entry=first["age"], years=first["exit_age"] - first["age"])
        longest = exits["years"].quantile(0.9)
        scale = next((each for each in _SCALES if longest >= _FOLLOW_UP * each), _SCALES[-1])
        return cls(cohort.events, exits, scale)

    def predict(
        self, model: ProgressionModel, training: Cohort, test: Cohort
    ) -> Iterator[pd.DataFrame]:
        """For those still at risk at each landmark: the model's `risk`, and the `baseline`'s."""
        kinds = [kind for kind in model.capabilities.events if kind in self.kinds]
        horizon, facts = HORIZON * self.scale, _facts(training, test)
        terms = ["entry", *model.marker_names]
        for landmark in np.multiply(LANDMARKS, self.scale) if kinds else ():
            history = self._until(test, landmark)
            known, unknown = (
                self._at_risk(each, landmark, kinds)
                for each in (self._until(training, landmark), history)
            )
            if unknown.empty or not known["event"].any():
                continue
            # A row with only an age says that the subject was then free of every event.
            alive = (unknown["entry"] + landmark).rename("age").reset_index()
            at = alive.assign(age=alive["age"] + horizon)
            risks = model.forecast(_with_rows(history, alive), at)[[f"p_{kind}" for kind in kinds]]
            outcome = known["years"].to_numpy(), known["event"].to_numpy()
            fitted, new = (each[terms].join(facts) for each in (known, unknown))
            yield unknown[["years", "event"]].assign(
                landmark=landmark,
                kinds=" or ".join(kinds),
                risk=risks.sum(axis=1, skipna=False).to_numpy(),
                baseline=cox_risks(fitted, *outcome, new, horizon),
            )

    def accuracies(self, predictions: pd.DataFrame, seed: int) -> list[EventAccuracy]:
        """Only landmarks with enough events, and enough subjects followed beyond the horizon."""
        horizon, found = HORIZON * self.scale, []
        for _, rows in predictions.dropna().groupby("landmark"):
            outcome = metrics.Censored(rows["years"].to_numpy(), rows["event"].to_numpy(), horizon)
            if min(outcome.cases, outcome.controls) < FEWEST_SUBJECTS:
                continue
            risk, baseline = rows["risk"].to_numpy(), rows["baseline"].to_numpy()
            accuracy = EventAccuracy(
                event=rows["kinds"].iloc[0],
                landmark=round(rows["landmark"].iloc[0], 3),
                years=horizon,
                subjects=len(rows),
                events=outcome.cases,
                censored=outcome.censored,
                auc=outcome.auc(risk),
                auc_interval=outcome.interval(outcome.auc, risk, seed=seed),
                brier=outcome.brier(risk),
                baseline_auc=outcome.auc(baseline),
                baseline_brier=outcome.brier(baseline),
                brier_gain=outcome.interval(outcome.brier, baseline, risk, seed=seed),
                calibration=outcome.calibration(risk, FEWEST_IN_RISK_GROUP),
            )
            found.append(accuracy)
        return found

    def left_out(self, found: list[EventAccuracy]) -> list[str]:
        """A note on the landmarks that have no accuracy, if there are any."""
        scored = {each.landmark for each in found}
        years = [f"{y:g}" for each in LANDMARKS if (y := round(each * self.scale, 3)) not in scored]
        note = (
            f"The risk of events is not scored from year {' or '.join(years)}. That takes "
            f"{FEWEST_SUBJECTS} subjects with an event in the next {HORIZON * self.scale:g} years, "
            f"and {FEWEST_SUBJECTS} who were followed for longer."
        )
        return [note] if years else []

    def _until(self, cohort: Cohort, landmark: float) -> Cohort:
        """The visits up to the landmark, of those who were still followed then."""
        exits = self.exits.reindex(cohort.visits["subject"]).reset_index()
        seen = cohort.visits["age"] - exits["entry"] <= landmark + 1e-9
        return cohort.where(seen & (exits["years"] > landmark))

    def _at_risk(self, history: Cohort, landmark: float, kinds: list[str]) -> pd.DataFrame:
        """By subject: the latest values, and the `years` from the landmark to the exit."""
        table = history.visits.groupby("subject")[history.marker_names].last().join(self.exits)
        return table.assign(years=table["years"] - landmark, event=table["exit"].isin(kinds))


def _facts(training: Cohort, test: Cohort) -> pd.DataFrame:
    """By subject, as numbers: the covariates that the model reads, so that Cox has them too."""
    visits = pd.concat([training.visits, test.visits]).drop_duplicates("subject")
    facts = visits.set_index("subject")[[each.name for each in training.covariates]]
    facts = facts.add_suffix(" at entry")  # so that none has the name of another term
    return pd.get_dummies(facts, drop_first=True, dtype=float) if facts.size else facts


def _with_rows(cohort: Cohort, rows: pd.DataFrame) -> Cohort:
    """With a blank visit at each of `rows`, unless the subject has just been seen."""
    last = rows["subject"].map(cohort.visits.groupby("subject")["age"].max())
    visits = pd.concat([cohort.visits, rows[rows["age"] > last + 1e-6]], ignore_index=True)
    visits = visits.sort_values(["subject", "age"])
    censoring = cohort.censoring.reindex(visits.index, fill_value=0).reset_index(drop=True)
    return replace(cohort, visits=visits.reset_index(drop=True), censoring=censoring)
