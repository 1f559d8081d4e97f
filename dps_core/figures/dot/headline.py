"""Three sentences on what a fit found, and how far to trust it. They need the model alone."""

import numpy as np

from dps_core.dot.model import DotModel
from dps_core.figures.numbers import number, whole_percent
from dps_core.model.predictive_check import PredictiveCheck

_SIMULATED = 4000
_LONGEST_YEARS = 2


def headline(model: DotModel) -> str:
    """Nothing for a fit that failed."""
    if model.why_not_for_staging:
        return ""
    years = _LONGEST_YEARS if model.cohort.follow_up >= _LONGEST_YEARS else 1
    visits = model.simulate(_SIMULATED, np.array([0.0, years])).visits
    marker, first = model.markers[0], visits[::2]
    name = marker.label or marker.name
    low, median, high = first["true_score"].quantile([0.1, 0.5, 0.9])
    when = f"{number(abs(median), 1)} years {'past' if median >= 0 else 'before'}"
    minus = "; a minus is before onset" * (low < 0)
    onset = (
        f"At entry, the typical patient was {when} the modelled onset of change in {name} "
        f"(eight in ten: {number(low, 1)} to {number(high, 1)}{minus})."
    )
    lost = np.diff(model.population.scale.lost(visits[marker.name].to_numpy(float)))[::2]
    verb = "worsens" if model.oriented else "moves"
    span = "a year" if years == 1 else f"{years} years"
    pace = f"In {span}, {name} {verb} by {number(lost.mean(), 1)} points on average"
    if model.has_classes:
        pace += f", and {whole_percent(first['true_slow'].mean())} of patients progress slowly"
    trust = f"This rests on {model.cohort.subjects:,} patients: {_check(model)}; {_tested(model)}."
    return f"{onset} {pace}. {trust}"


def _check(model: DotModel) -> str:
    check = PredictiveCheck.of(model)
    if not (check and check.changes):
        return "simulations could not be checked against the cohort"
    if failed := [f"{each.observed.years:g}" for each in check.changes if each.gap.fails]:
        return (
            f"simulations miss the cohort's change at year {' and '.join(failed)}, so a trial of "
            "that length cannot be sized"
        )
    return "simulations reproduce the cohort's change"


def _tested(model: DotModel) -> str:
    if not (model.evidence and model.evidence.validations):
        return "forecasts are not yet validated"
    verdicts = [error.verdict for error in model.evidence.validations[0].overall]
    if "worse" in verdicts:
        return "held-out forecasts lose to the baselines"
    return f"held-out forecasts {'beat' if 'better' in verdicts else 'do not beat'} the baselines"
