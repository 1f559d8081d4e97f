"""The predictions of all folds, gathered and then scored together."""

from typing import Any

import pandas as pd

from dps_core.cohort.cohort import Cohort
from dps_core.errors import InputError
from dps_core.evaluation.held_out import accuracy, conversions
from dps_core.evaluation.held_out.predictions import Predictions, predict
from dps_core.model.base import ProgressionModel


class Results:
    def __init__(self, cohort: Cohort) -> None:
        """`cohort` is as the model under test reads it."""
        self._cohort, self._rival = cohort, conversions.rival_marker(cohort)
        self._predictions = Predictions([], [])
        self._risks: list[pd.DataFrame] = []

    def add(self, model: ProgressionModel, training: Cohort, test: Cohort) -> None:
        # Each fold's model reads for itself, since a search may have chosen other covariates.
        training, test = model.read(training).cohort, model.read(test).cohort
        predict(model, training, test, self._predictions)
        self._risks.extend(conversions.predict_conversions(model, training, test, self._rival))

    def scored(self, groups: pd.DataFrame, seed: int) -> dict[str, Any]:
        """The measured fields of a `Validation`."""
        forecasts, diagnoses = self._predictions.forecasts, self._predictions.diagnoses
        errors = accuracy.forecast_errors(pd.concat(forecasts), groups) if forecasts else []
        if not errors:
            raise InputError(
                f"Validation needs at least {accuracy.FEWEST_SUBJECTS} subjects with a marker "
                "measured at two or more visits."
            )
        fields: dict[str, Any] = {"errors": errors, "diagnoses": [], "conversions": []}
        if diagnoses:
            names = self._cohort.diagnoses
            fields["diagnoses"] = accuracy.diagnosis_accuracies(pd.concat(diagnoses), groups, names)
        if self._risks:
            risks = pd.concat(self._risks)
            fields["conversions"] = list(
                conversions.conversion_accuracies(risks, self._cohort, self._rival, seed)
            )
        return fields | {"subjects": pd.concat(forecasts)["subject"].nunique()}
