"""Ways in which patients lie outside what the model has seen."""

from typing import TYPE_CHECKING

import pandas as pd

from dps_core.cohort.cohort import Cohort, Covariate, Marker

if TYPE_CHECKING:
    from dps_core.model.base import ProgressionModel

_MARGIN = 0.1  # of a usual range; among many results, one is often just outside it


def unlike_cohort(model: "ProgressionModel", patients: Cohort, staged: pd.DataFrame) -> pd.Series:
    """By subject, a phrase for each thing outside the cohort's usual range; "" if there is none."""
    summary, visits = model.cohort, patients.visits
    checks = [("the stage", staged[model.score_column], summary.usual_scores, 0.0)]
    if summary.time_is_age:
        youngest, oldest = summary.entry_ages
        checks.insert(0, ("age", visits["age"], (youngest, round(oldest + summary.follow_up)), 0.0))
    variables: list[Marker | Covariate] = [*model.markers, *model.entry_markers, *model.covariates]
    for each in variables:
        if each.name in summary.usual_ranges:
            values = visits[each.name]
            if each in model.entry_markers:
                values = values.mask(visits["subject"].duplicated())
            checks.append(
                (each.label or each.name, values, summary.usual_ranges[each.name], _MARGIN)
            )
    phrases: dict[str, list[str]] = {subject: [] for subject in visits["subject"].unique()}
    for name, values, (low, high), margin in checks:
        outside = (abs(values - (low + high) / 2) > (0.5 + margin) * (high - low)).to_numpy()
        for subject in set(visits["subject"].to_numpy()[outside]) if outside.any() else ():
            phrases[subject].append(f"{name} is outside its usual {low:g} to {high:g}")
    for name in summary.absent_diagnoses:
        for subject in visits.loc[visits["diagnosis"] == name, "subject"].unique():
            phrases[subject].append(f"it had next to nobody with the diagnosis {name}")
    return pd.Series({subject: "; ".join(each) for subject, each in phrases.items()}, dtype="str")
