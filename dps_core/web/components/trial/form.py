"""A design as a form, and the form's values as a design."""

from collections.abc import Iterable, Mapping
from typing import Any

import dash_mantine_components as dmc
from dash import html

from dps_core.errors import InputError
from dps_core.evaluation.trial import variables
from dps_core.evaluation.trial.design import (
    OPEN,
    USUAL_SLOWING,
    Criteria,
    TrialDesign,
    Window,
    parse_months,
    parse_percentage,
)
from dps_core.figures.trial.words import ANALYSES, score_landmarks
from dps_core.model.base import ProgressionModel

_ALLOCATIONS = {"1": "1 : 1", "1.5": "3 : 2", "2": "2 : 1", "3": "3 : 1", "0.5": "1 : 2"}
_PRECISIONS = {"quick": "Quick", "standard": "Standard", "high": "High (slower)"}
_EFFECTS = {"slowing": "Slows progression", "shift": "Shifts the score", "both": "Slows and shifts"}
_PERCENTAGES = {
    "p_fast": "Probability of fast progression",
    "dropout": "Dropout a year",
    "slowing": "Slower by",
    "alpha": "Significance level",
}
_ANY = "any"
_SIDES = ("from", "to")


def field_id(name: Any) -> dict[str, Any]:
    return {"trial": name}


def range_id(column: Any) -> dict[str, Any]:
    return {"trial-range": column}


def design_form(model: ProgressionModel, design: TrialDesign) -> list[Any]:
    """`design` is spelled as `for_model` gives it."""
    return [
        _group("Who is enrolled", _enrolment(model, design)),
        _group("The trial", _trial(model, design)),
        _group("The drug", _drug(model, design)),
        html.Details([html.Summary("Analysis and simulation"), *_analysis(design)]),
        dmc.TextInput(
            id=field_id("name"),
            label="Name (optional)",
            value=design.name,
            size="xs",
            autoComplete="off",
        ),
    ]


def enrolment_values(model: ProgressionModel, criteria: Criteria) -> dict[str, Any]:
    """What the fields of who is enrolled hold for these criteria, by name."""
    windows = {"score": criteria.score} | {f"range {n}": w for n, w in criteria.ranges.items()}
    values: dict[str, Any] = {"limited": list(criteria.ranges)}
    for name, window in windows.items():
        values |= {f"{name} {s}": _shown(limit) for s, limit in zip(_SIDES, window, strict=True)}
    if model.capabilities.classes:
        values["p_fast"] = _percentage(criteria.p_fast) if criteria.p_fast else ""
    if model.capabilities.subtypes > 1:
        values["subtype"] = str(criteria.subtype or _ANY)
    return values


def values_of(ids: Iterable[Mapping[str, str]], values: Iterable[Any]) -> dict[str, Any]:
    return {each["trial"]: value for each, value in zip(ids, values, strict=True)}


def design_of(model: ProgressionModel, values: Mapping[str, Any]) -> TrialDesign:
    if "drug" not in values:
        raise InputError("The form is incomplete. Reload the page.")

    def fraction(name: str) -> float:
        return parse_percentage(values[name], name, f"“{_PERCENTAGES[name]}”")

    listed = values["schedule"] == "listed"
    if listed and not values["visits"].strip():
        raise InputError("List the months of the visits, such as 3, 6, 12.")
    schedule = {"visits": parse_months(values["visits"])} if listed else {"every": values["every"]}
    design = TrialDesign(
        **{name: values[name] for name in ("months", "allocation", "endpoint")},
        **{name: values[name] for name in ("analysis", "precision", "seed")},
        **{name: fraction(name) for name in ("dropout", "alpha")},
        **schedule,
        name=values["name"].strip(),
        score=_window_of(values, "score"),
        p_fast=fraction("p_fast") if values.get("p_fast", "").strip() else 0,
        subtype=None if values.get("subtype", _ANY) == _ANY else values["subtype"],
        ranges={name: _window_of(values, f"range {name}") for name in values["limited"]},
        slowing=0 if values["drug"] == "shift" else fraction("slowing"),
        shift=0 if values["drug"] == "slowing" else values["shift"],
    )
    return variables.for_model(design, model)


def _enrolment(model: ProgressionModel, design: TrialDesign) -> list[Any]:
    titles: Any = variables.screening_variables(model)
    fast = _percent("p_fast", design.p_fast or None, ", at least")
    count = model.capabilities.subtypes
    described = enumerate(model.subtype_descriptions, 1)
    subtypes = {_ANY: "Any"} | {str(n): f"Subtype {n}: {text}" for n, text in described}
    subtype = _select("subtype", "Likeliest subtype", subtypes, str(design.subtype or _ANY))
    # Every row is there, and only shown or hidden: drawn anew, it would lose what is being typed.
    ranges = [
        html.Div(
            _window(f"range {name}", title, design.ranges.get(name, OPEN)),
            id=range_id(name),
            hidden=name not in design.ranges,
        )
        for name, title in titles.items()
    ]
    return [
        _window("score", model.score_label, design.score),
        dmc.Text(score_landmarks(model), size="xs", c="dimmed", mt=-4),
        fast if model.capabilities.classes else None,
        subtype if count > 1 else None,
        dmc.MultiSelect(
            id=field_id("limited"),
            label="Ranges at screening",
            placeholder="Add a marker",
            data=[{"value": name, "label": title} for name, title in titles.items()],
            value=list(design.ranges),
            searchable=True,
            hidePickedOptions=True,
            size="xs",
        ),
        html.Div(ranges, className="trial-rows"),
    ]


def _trial(model: ProgressionModel, design: TrialDesign) -> list[Any]:
    endpoints = {name: each.label for name, each in variables.endpoints(model).items()}
    allocation = str(design.allocation).removesuffix(".0")
    allocations = _ALLOCATIONS | {
        allocation: _ALLOCATIONS.get(allocation, f"{design.allocation:.3g} : 1")
    }
    schedules = {"regular": "At regular intervals", "listed": "At listed months"}
    listed = ", ".join(f"{month:g}" for month in design.visits or design.visit_months[1:])
    events = " or ".join(model.capabilities.events)
    besides = f"Leave {events} out of the dropout: the model simulates that."
    visits = [
        _select("schedule", "Visits", schedules, "listed" if design.visits else "regular"),
        _when("regular", _number("every", "Every (months)", design.every)),
        _when(
            "listed", dmc.TextInput(id=field_id("visits"), label="Months", value=listed, size="xs")
        ),
    ]
    return [
        _pair(
            _select("endpoint", "Endpoint", endpoints, design.endpoint),
            _number("months", "Length (months)", design.months),
        ),
        _pair(*visits),
        _pair(
            _select("allocation", "Drug : placebo", allocations, allocation),
            _percent("dropout", design.dropout),
        ),
        dmc.Text(besides, size="xs", c="dimmed") if events else None,
    ]


def _drug(model: ProgressionModel, design: TrialDesign) -> list[Any]:
    effect = "slowing" if not design.shift else "both" if design.slowing else "shift"
    low, high = model.cohort.usual_scores
    slowing = USUAL_SLOWING if effect == "shift" else design.slowing
    shift = design.shift or float(f"{(high - low) / 25:.1g}")
    return [
        _pair(
            _select("drug", "Effect", _EFFECTS, effect),
            _when("slowing", _percent("slowing", slowing)),
            _when("shift", _number("shift", "Lower by", shift)),
        ),
        _when(
            "shift",
            dmc.Text(
                f"A shift lowers the {model.score_label.lower()} from the first visit on, and "
                "does not change the pace.",
                size="xs",
                c="dimmed",
            ),
        ),
    ]


def _analysis(design: TrialDesign) -> list[Any]:
    measured = {name: label for name, label in ANALYSES.items() if name != "logrank"}
    chosen = design.analysis if design.analysis in measured else "mmrm"
    return [
        _select("analysis", "Analysis of a marker or the score", measured, chosen),
        _percent("alpha", design.alpha, ", two-sided"),
        _pair(
            _select("precision", "Precision", _PRECISIONS, design.precision),
            _number("seed", "Seed", design.seed, allowDecimal=False),
        ),
    ]


def _group(title: str, fields: list[Any]) -> html.Fieldset:
    return html.Fieldset([html.Legend(title), *fields])


def _pair(*fields: Any) -> html.Div:
    return html.Div(fields, className="trial-pair")


def _when(choice: str, field: Any) -> html.Div:
    """Shown only while a select has this value, which assets/trial.js puts on the form."""
    return html.Div(field, className=f"if-{choice}")


def _number(name: str, label: str | None, value: float | None, **props: Any) -> dmc.NumberInput:
    return dmc.NumberInput(
        id=field_id(name), label=label, value=_shown(value), hideControls=True, size="xs", **props
    )


def _shown(value: float | None) -> float | str:
    return "" if value is None else value


def _percent(name: str, fraction: float | None, detail: str = "") -> dmc.TextInput:
    """Text, so that a percentage under 1 can carry its sign and not be taken for a fraction."""
    return dmc.TextInput(
        id=field_id(name),
        label=f"{_PERCENTAGES[name]}{detail} (%)",
        value="" if fraction is None else _percentage(fraction),
        size="xs",
        autoComplete="off",
    )


def _percentage(fraction: float) -> str:
    return f"{100 * fraction:.10g}" + "%" * (0 < fraction < 0.01)


def _select(name: str, label: str, choices: Mapping[str, str], value: str) -> dmc.Select:
    data: Any = [{"value": key, "label": text} for key, text in choices.items()]
    return dmc.Select(
        id=field_id(name), label=label, data=data, value=value, allowDeselect=False, size="xs"
    )


def _window(name: str, title: str, window: Window) -> html.Div:
    low, high = (
        _number(
            f"{name} {side}", None, limit, placeholder="any", **{"aria-label": f"{title}, {side}"}
        )
        for side, limit in zip(_SIDES, window, strict=True)
    )
    label = html.Span(title, className="trial-label")
    return html.Div([label, low, html.Span("to"), high], className="trial-window")


def _window_of(values: Mapping[str, Any], name: str) -> Any:
    limits = (values.get(f"{name} {side}") for side in _SIDES)
    return tuple(None if limit in ("", None) else limit for limit in limits)
