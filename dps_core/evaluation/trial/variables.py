"""What a trial can screen on and measure, for a given model."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from dps_core.errors import InputError
from dps_core.evaluation.trial.design import OPEN, Criteria, TrialDesign, Window
from dps_core.model.base import ProgressionModel

_PROBE_SUBJECTS = 500


@dataclass(frozen=True)
class Endpoint:
    name: str
    label: str
    unit: str = ""
    is_score: bool = False
    log: bool = False
    worsens: Literal["up", "down"] | None = "up"


def endpoints(model: ProgressionModel) -> dict[str, Endpoint]:
    """By name: the score, then each marker."""
    name = "model score" if "score" in model.marker_names else "score"
    found = [Endpoint(name, model.score_label, is_score=True)]
    for marker in model.markers:
        label = marker.label or marker.name
        label, unit = (f"log {label}", "") if marker.log else (label, marker.unit)
        found.append(Endpoint(marker.name, label, unit, log=marker.log, worsens=marker.worsens))
    return {each.name: each for each in found}


def usual_endpoint(model: ProgressionModel) -> str:
    """The score, unless it would only restate the model's one marker."""
    return list(endpoints(model))[len(model.markers) == 1]


def screening_variables(model: ProgressionModel) -> dict[str, str]:
    """The title of each marker at screening, and of age if the model knows it, by its column."""
    titles = {marker.name: marker.title for marker in (*model.markers, *model.entry_markers)}
    ages = model.simulate(2, np.zeros(1)).visits["age"]
    return titles | ({"age": "Age (years)"} if ages.nunique() > 1 else {})


def has_fast_class(model: ProgressionModel) -> bool:
    return "p_fast" in model.running_scores(model.simulate(1, np.zeros(1)))


def benefit_signs(model: ProgressionModel) -> dict[str, float]:
    """By endpoint: +1 if a drug that helps raises it, and -1 if it lowers it."""
    untreated, treated = (
        model.simulate(_PROBE_SUBJECTS, np.arange(2.0), shift=shift).visits for shift in (0, 1)
    )
    signs = {}
    for name, endpoint in endpoints(model).items():
        if endpoint.worsens:
            signs[name] = 1.0 if endpoint.worsens == "down" else -1.0
        else:
            signs[name] = 1.0 if np.sign(treated[name] - untreated[name]).sum() > 0 else -1.0
    return signs


def for_model(design: TrialDesign, model: ProgressionModel) -> TrialDesign:
    """The design with the model's own spelling of every name, if the model can simulate it."""
    if model.why_not_for_staging:
        raise InputError(f"This model cannot plan a trial. {model.why_not_for_staging}")
    if design.p_fast and not has_fast_class(model):
        raise InputError(
            "This model has no fast and slow class, so it gives no probability of fast "
            "progression. Enrol by a score window or by marker ranges."
        )
    choices = {name: each.label for name, each in endpoints(model).items()}
    typed = design.endpoint or usual_endpoint(model)
    if typed == model.score_column and typed not in choices:
        typed = next(iter(choices))
    ranges: dict[str, Window] = {}
    variables = screening_variables(model) if design.ranges else {}
    for given, window in design.ranges.items():
        name = _matched(given, variables, "variable at screening")
        if name in ranges:
            raise InputError(f"{name} has two ranges. Give it one.")
        ranges[name] = window
    limited = {name: window for name, window in ranges.items() if window != OPEN}
    return design.changed(endpoint=_matched(typed, choices, "endpoint"), ranges=limited)


def criteria_labels(criteria: Criteria, model: ProgressionModel) -> list[str]:
    """A phrase for each criterion: the score window, fast progression, then the ranges."""
    labels = []
    if criteria.score != OPEN:
        labels.append(f"{model.score_label} {window_label(criteria.score)}")
    if criteria.p_fast:
        labels.append(f"Probability of fast progression ≥ {100 * criteria.p_fast:g}%")
    titles = screening_variables(model) if criteria.ranges else {}
    return labels + [f"{titles[name]} {window_label(w)}" for name, w in criteria.ranges.items()]


def window_label(window: Window) -> str:
    low, high = (None if limit is None else f"{limit:zg}".replace("-", "−") for limit in window)
    return f"≤ {high}" if low is None else f"≥ {low}" if high is None else f"{low} to {high}"


def _matched(typed: str, labels: dict[str, str], kind: str) -> str:
    if typed in labels:
        return typed
    wanted = typed.strip().casefold()
    alike = [name for name, label in labels.items() if wanted in (name.lower(), label.lower())]
    if len(alike) != 1:
        raise InputError(f"This model has no {kind} {typed!r}. It has: {', '.join(labels)}.")
    return alike[0]
