"""Choose the options of a DPS fit, see whether the cohort can bear them, and start it."""

from typing import Any

import dash_mantine_components as dmc
import pandas as pd
from dash import ALL, Input, Output, State, callback, dcc, html, register_page
from dash.exceptions import PreventUpdate

from dps_core.cohort.cohort import Cohort, Marker
from dps_core.dps.options import MAX_SUBTYPES, DpsOptions, followed_subjects
from dps_core.dps.results.identifiability import Identifiability, check_identifiability
from dps_core.errors import InputError
from dps_core.figures.sections import Notice
from dps_core.model.bootstrap import check_replicates
from dps_core.natural_order import natural_key
from dps_core.plugins.dps import PLUGIN
from dps_core.registry import FOLLOW_UP_MAX_SUBJECTS
from dps_core.web.components.feedback import error_alert, error_slot, errors_in, warning_alert
from dps_core.web.components.headers import cohort_header
from dps_core.web.components.icons import icon
from dps_core.web.components.jobs import job_panel, start_job
from dps_core.web.components.layout import facts, more_options, note, page, section
from dps_core.web.components.links import link
from dps_core.web.components.results import (
    answer_region,
    answers,
    changed_options,
    form_key,
    remembered,
)
from dps_core.web.components.sections import show_blocks
from dps_core.web.context import workspace
from dps_core.workspace.tasks import REPLICATES

register_page(__name__, path_template="/cohorts/<cohort_id>/fit-dps", title="Fit DPS · DPS")

_METHODS = {
    "marginal": (
        "Marginal (recommended)",
        "Each subject borrows strength from the cohort. Uses every subject, even with one visit.",
    ),
    "paper": (
        "The paper's Algorithm 1",
        "Least squares for each subject, as in Jedynak et al. 2012. For reproducing the paper.",
    ),
}
_ADJUSTMENTS = {
    "age": "Age",
    "practice": "Practice after the first test",
    "trend": "A trend of its own",
}
_SUBTYPES = {"1": "None: one order for all", "auto": "Find as many as the data show"} | {
    str(count): f"{count} subtypes" for count in range(2, MAX_SUBTYPES + 1)
}
_DIRECTIONS = {"up": "Higher is worse", "down": "Lower is worse", "": "Not sure"}
_FIELDS = (
    *("method", "markers", "covariates", "filter-marker", "filter-count"),
    *("adjusting", "adjust", "events", "subtypes"),
)
_FORM = {name: Input(f"fit-dps-{name}", "value") for name in _FIELDS}
_FORM["worse"] = Input({"fit-dps-worse": ALL}, "value")
_SETTING = State("fit-dps-setting", "data")
_JOB_FIELDS = ("name", "replicates", "seed")
_WHOLE: dict[str, Any] = {"allowDecimal": False, "allowNegative": False, "hideControls": True}
_MAX_LISTED = 200
_ONE_VISIT = (
    "Each subject has one visit. The model will order the markers and stage patients. It will "
    "have no rates, so it cannot forecast or plan a trial."
)
_UNANSWERED = (
    "You have not said which way is worse. {}, and the results cannot call any value normal or "
    "abnormal."
)


def layout(cohort_id: str, ask: str = "") -> Any:
    """With `ask`, the question of direction is put even if the cohort seems to answer it."""
    entry, cohort = workspace().cohorts.entry(cohort_id), workspace().cohorts.load(cohort_id)
    kept = remembered(form_key(cohort_id, cohort))
    check = section(
        "Check before the fit",
        answer_region("fit-dps-check"),
        error_slot("fit-dps-error"),
        dmc.Button("Fit", id="fit-dps-go", leftSection=icon("play"), size="md"),
        job_panel("fit-dps", "fit_dps", cohort_id=cohort_id, open_result=True),
        note("The fit runs on the server. You can leave this page and find it under Jobs."),
    )
    form = section(
        "Disease Progression Score",
        *_marker_fields(cohort, cohort_id, kept),
        _direction_question(cohort, bool(ask), kept),
        _subtypes_field(kept),
        more_options(*_model_fields(cohort, kept), *_other_fields(cohort, kept)),
        lead=PLUGIN.about,
    )
    columns = [dmc.GridCol(form, span={"md": 7}), dmc.GridCol(check, span={"md": 5})]
    return page(
        cohort_header(entry, "Fit DPS"),
        dcc.Store(id="fit-dps-setting", data={"cohort_id": cohort_id, "ask": bool(ask)}),
        dmc.Grid(columns),
    )


def _choices(columns: Any) -> Any:
    return [{"value": each.name, "label": each.label or each.name} for each in columns]


def _marker_fields(cohort: Cohort, cohort_id: str, kept: dict[str, Any]) -> list[Any]:
    markers = [dmc.Checkbox(**choice) for choice in _choices(cohort.markers)]
    columns = link("Columns", f"/cohorts/{cohort_id}/columns")
    return [
        dmc.CheckboxGroup(
            dmc.Group(markers, mt=8),
            id="fit-dps-markers",
            value=cohort.marker_names,
            label="Markers",
            **kept,
        ),
        dmc.Group(
            dmc.Button("All or none", id="fit-dps-all", variant="default", size="compact-xs")
        ),
        note(["Set a marker's floor, ceiling or log scale, and add covariates, in ", columns, "."]),
    ]


def _unoriented(cohort: Cohort, ask: bool) -> list[Marker]:
    """The markers that the question of direction lists."""
    needless = len(cohort.diagnoses) > 1 and not ask
    return [] if needless else [each for each in cohort.markers if not each.worsens]


def _direction_question(cohort: Cohort, ask: bool, kept: dict[str, Any]) -> Any:
    rows = [
        dmc.Group(
            [
                dmc.Text(marker.title, size="sm", fw=500),
                dmc.SegmentedControl(
                    id={"fit-dps-worse": place},
                    data=_labelled(_DIRECTIONS),
                    value="",
                    size="xs",
                    **{"aria-label": f"Which way {marker.title} worsens"},
                    **kept,
                ),
            ],
            justify="space-between",
        )
        for place, marker in enumerate(_unoriented(cohort, ask))
    ]
    in_time = ", and results can improve with time, as with practice or treatment"
    why = dmc.Text(
        f"Nothing in this cohort says so{in_time * bool(followed_subjects(cohort))}. Answer for "
        "the markers that you are sure of. One is enough. Or, if a column tells controls from "
        "patients, make it the diagnosis in Columns.",
        size="sm",
    )
    question = warning_alert(dmc.Stack([why, *rows], gap="xs"), "Which way is worse?")
    return html.Div(question, id="fit-dps-direction", hidden=True)


def _labelled(labels: dict[str, str]) -> Any:
    return [{"value": value, "label": label} for value, label in labels.items()]


def _subtypes_field(kept: dict[str, Any]) -> Any:
    return dmc.Select(
        id="fit-dps-subtypes",
        label="Subtypes",
        description="Groups of subjects whose markers change in different orders.",
        data=_labelled(_SUBTYPES),
        value="1",
        allowDeselect=False,
        **kept,
    )


def _model_fields(cohort: Cohort, kept: dict[str, Any]) -> list[Any]:
    methods = [
        dmc.Radio(value=value, label=label, description=about)
        for value, (label, about) in _METHODS.items()
    ]
    return [
        dmc.RadioGroup(
            dmc.Stack(methods, gap="xs", mt=6),
            value="marginal",
            id="fit-dps-method",
            label="Method",
            **kept,
        ),
        dmc.Fieldset(
            dmc.Stack(_marginal_fields(cohort, kept), gap="md"),
            id="fit-dps-marginal",
            legend="For the marginal method",
        ),
    ]


def _marginal_fields(cohort: Cohort, kept: dict[str, Any]) -> list[Any]:
    def select(name: str, label: str, labels: dict[str, str], **props: Any) -> Any:
        data, first = _labelled(labels), next(iter(labels))
        props |= {"allowDeselect": False, **kept}
        return dmc.Select(id=f"fit-dps-{name}", label=label, data=data, value=first, **props)

    events = [*cohort.events, *["diagnosis"] * cohort.onsets]
    adjust = dmc.CheckboxGroup(
        dmc.Group(
            [
                dmc.Checkbox(**each)
                for each in _labelled(_ADJUSTMENTS) + _choices(cohort.covariates)
            ],
            mt=8,
        ),
        id="fit-dps-adjust",
        value=[],
        label="My choice",
        **kept,
    )
    return [
        select(
            "adjusting",
            "Adjust each marker for",
            {"data": "What the data call for", "own": "My choice"},
            description="What moves a marker besides disease: age, practice, sex, education, site.",
        ),
        html.Div(adjust, id="fit-dps-own-adjust", hidden=True),
        select(
            "events",
            f"Events ({', '.join(events)})",
            {"use": "Model them with the markers", "ignore": "Leave them out"},
            display=None if events else "none",
        ),
        dmc.MultiSelect(
            id="fit-dps-covariates",
            data=_choices(cohort.covariates),
            value=[],
            label="Covariates of start and rate",
            description="They may shift a subject's starting score and rate.",
            placeholder="Add a covariate" if cohort.covariates else "This cohort has none",
            **kept,
        ),
    ]


def _other_fields(cohort: Cohort, kept: dict[str, Any]) -> list[Any]:
    marker = dmc.Select(
        id="fit-dps-filter-marker",
        data=_choices(cohort.markers),
        label="Keep only subjects who have",
        placeholder="No filter",
        clearable=True,
        clearButtonProps={"aria-label": "Remove the filter"},
        **kept,
    )
    numbers = [
        dmc.NumberInput(id=f"fit-dps-{name}", value=value, label=label, **_WHOLE, **kept)
        for name, value, label in (
            ("filter-count", 2, "At least this many times"),
            ("replicates", REPLICATES, "Bootstrap replicates (0 for none)"),
            ("seed", 0, "Seed"),
        )
    ]
    return [
        dmc.SimpleGrid([marker, *numbers], cols={"base": 1, "sm": 2}),
        note(
            "The bootstrap and cross-validation follow the fit; above "
            f"{FOLLOW_UP_MAX_SUBJECTS:,} subjects, on request."
        ),
        dmc.TextInput(id="fit-dps-name", label="Name of the model", placeholder="Optional"),
    ]


def _asks_direction(cohort: Cohort, form: dict[str, Any], ask: bool) -> bool:
    """Whether only time would tell which way the score runs."""
    by_events = cohort.events and form["method"] == "marginal" and form["events"] == "use"
    by_scale = any(each.worsens for each in cohort.markers if each.name in form["markers"])
    return bool(_unoriented(cohort, ask)) and (ask or not (by_events or by_scale))


def _options(cohort: Cohort, form: dict[str, Any], ask: bool) -> DpsOptions:
    """The check and the fit both read the form through this. What is hidden does not count."""
    if not form["markers"]:
        raise InputError("Choose at least one marker.")
    options = {"method": form["method"]}
    if set(form["markers"]) != set(cohort.marker_names):
        options["markers"] = form["markers"]
    if form["filter-marker"]:
        count = _whole(form["filter-count"], "filter's count")
        options["at_least"] = {form["filter-marker"]: max(count, 1)}
    if _asks_direction(cohort, form, ask):
        ways = zip(_unoriented(cohort, ask), form["worse"], strict=True)
        options["worse"] = {m.name: way for m, way in ways if way and m.name in form["markers"]}
    if form["method"] == "marginal":
        options["covariates"], options["subtypes"] = form["covariates"], form["subtypes"]
        options["adjust"] = form["adjust"] if form["adjusting"] == "own" else None
        options["events"] = form["events"] == "use"
    return DpsOptions.checked(options)


def _whole(value: Any, name: str) -> int:
    if not str(value).isdecimal():
        raise InputError(f"The {name} must be a whole number.")
    return int(value)


@callback(
    Output("fit-dps-markers", "value"),
    Input("fit-dps-all", "n_clicks"),
    _SETTING,
    State("fit-dps-markers", "value"),
    prevent_initial_call=True,
)
def choose_all_or_none(_clicks: int, setting: dict[str, Any], chosen: list[str]) -> list[str]:
    names = workspace().cohorts.load(setting["cohort_id"]).marker_names
    return [] if len(chosen) == len(names) else names


@callback(
    output=[
        *answers("fit-dps-check", *_FORM.values()),
        Output("fit-dps-go", "disabled"),
        Output("fit-dps-direction", "hidden"),
        Output("fit-dps-marginal", "disabled"),
        Output("fit-dps-subtypes", "disabled"),
        Output("fit-dps-own-adjust", "hidden"),
    ],
    inputs={"form": _FORM, "setting": _SETTING},
)
def check(form: dict[str, Any], setting: dict[str, Any]) -> tuple[Any, ...]:
    cohort = workspace().cohorts.load(setting["cohort_id"])
    asks = _asks_direction(cohort, form, setting["ask"])
    paper = form["method"] == "paper"
    idle = (not asks, paper, paper, form["adjusting"] != "own")
    try:
        return _findings(cohort, _options(cohort, form, setting["ask"]), asks), "", False, *idle
    except InputError as error:
        return error_alert(str(error)), "", True, *idle


def _findings(cohort: Cohort, options: DpsOptions, asks_direction: bool) -> Any:
    (kept, dropped), method = options.select(cohort), options.method
    notices, listed = [Notice(message, "warning") for message in dropped], None
    if followed_subjects(kept):
        # Before the paper's method leaves anyone out.
        marginal = options.model_copy(update={"method": "marginal"})
        found = check_identifiability(marginal.select(cohort)[0] if method == "paper" else kept)
        notices += _identifiability(found, method)
        listed = _left_out(found.short_subjects) if method == "paper" else None
        unguided = "The score will then follow time"
    else:
        notices.append(Notice(_ONE_VISIT))
        unguided = "The order of the markers may then come out backwards"
    if asks_direction and not options.worse:
        notices.append(Notice(_UNANSWERED.format(unguided), "warning"))
    counts = {
        "Subjects": f"{kept.visits['subject'].nunique():,}",
        "Visits": f"{len(kept.visits):,}",
        "Markers": len(kept.markers),
    }
    parts = [facts(counts), *show_blocks(notices), listed, changed_options(PLUGIN, _given(options))]
    return dmc.Stack(parts, gap="sm")


def _identifiability(found: Identifiability, method: str) -> list[Notice]:
    notices = [Notice(message, "warning") for message in found.marker_messages] or [
        Notice("Every marker meets the paper's identifiability condition.", "good")
    ]
    if about_subjects := found.subject_message(method):
        return [*notices, Notice(about_subjects, "warning" if method == "paper" else "info")]
    return [*notices, Notice("Every subject has a marker measured at two different times.", "good")]


def _given(options: DpsOptions) -> dict[str, Any]:
    return options.model_dump(mode="json", exclude_defaults=True)


def _left_out(subjects: tuple[str, ...]) -> Any:
    if not subjects:
        return None
    more = ", and more: the exported scores list all." * (len(subjects) > _MAX_LISTED)
    names = note(", ".join(pd.Series(subjects).sort_values(key=natural_key)[:_MAX_LISTED]) + more)
    return html.Details([html.Summary("Subjects who will be left out"), names])


@callback(
    inputs={
        "clicks": Input("fit-dps-go", "n_clicks"),
        "setting": _SETTING,
        "form": {name: State(f"fit-dps-{name}", "value") for name in _FIELDS + _JOB_FIELDS}
        | {"worse": State({"fit-dps-worse": ALL}, "value")},
    },
    prevent_initial_call=True,
)
@errors_in("fit-dps-error")
def fit(clicks: int | None, setting: dict[str, Any], form: dict[str, Any]) -> None:
    if not clicks:
        raise PreventUpdate
    cohort = workspace().cohorts.load(setting["cohort_id"])
    options = _options(cohort, form, setting["ask"])
    options.select(cohort)  # the click may have overtaken the check
    if replicates := _whole(form["replicates"], "number of bootstrap replicates"):
        check_replicates(replicates)
    job = {
        "name": (form["name"] or "").strip(),
        "replicates": replicates,
        "seed": _whole(form["seed"], "seed"),
    }
    start_job("fit_dps", cohort_id=setting["cohort_id"], options=_given(options) | job)
