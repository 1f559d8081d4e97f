"""The controls of a mapping. Each is named after the field that it sets."""

from typing import Any, get_args

import dash_mantine_components as dmc
from dash import html

from dps_core.cohort.guess import Trial
from dps_core.cohort.mapping import COLUMN_ROLES, Mapping, TimeUnit
from dps_core.cohort.names import is_identifying
from dps_core.cohort.presets import presets
from dps_core.cohort.preview import choosable_columns
from dps_core.web.components.layout import note, section
from dps_core.web.components.tables import data_grid

DETAILS, ORDER = "columns-details", "columns-order"

_UNITS = {unit: unit.capitalize() for unit in get_args(TimeUnit)}
_UNITS["study-days"] = "Study days (baseline is day 1)"
_FIXED = {
    "shape": {"visits": "A visit", "measurements": "A measurement", "subjects": "A subject"},
    "decimal": {".": "Point (1.5)", ",": "Comma (1,5)"},
    "date_order": {"day-first": "Day first (31/12)", "month-first": "Month first (12/31)"},
    "encoding": {
        "cp1250": "Central European",
        "cp1251": "Cyrillic",
        "cp1253": "Greek",
        "cp1254": "Turkish",
        "cp1255": "Hebrew",
        "cp1256": "Arabic",
        "cp1257": "Baltic",
        "cp932": "Japanese",
        "cp949": "Korean",
        "gb18030": "Chinese, simplified",
        "cp950": "Chinese, traditional",
        "mac-roman": "Western, from a Mac",
    },
    "time_unit": _UNITS,
    "age_unit": {unit: label for unit, label in _UNITS.items() if unit != "study-days"},
}
_LISTS = ("date", "birth", "markers", "covariates", "keep")
_OPERATORS = {"=": "is", "!=": "is not", "<": "<", "<=": "≤", ">": ">", ">=": "≥"}


def field_id(field: Any) -> dict[str, Any]:
    return {"mapping": field}


def action_id(action: Any, item: Any = 0) -> dict[str, Any]:
    return {"mapping_action": action, "item": item}


def mapping_form() -> list[Any]:
    file = _grid(
        _choice("preset", "Study", clearable=False),
        _choice("sheet", "Sheet or file", clearable=False),
        _choice("shape", "Each row is", clearable=False),
        _choice("subject", "Subject ID", clearable=False),
        _choice("site", "Site, if sites reuse IDs"),
        _choice("parameter", "What was measured"),
        _choice("value", "Result"),
        _choice("visit", "Visit label, to merge rows"),
        _choice("decimal", "Decimal mark", placeholder="As the numbers show"),
        _choice("encoding", "Alphabet, if text is garbled", placeholder="Unicode or Western"),
    )
    time = _grid(
        _choice("age", "Age at the visit"),
        _choice("baseline_age", "Age at baseline"),
        _choice("time", "Time since baseline"),
        _choice("time_unit", "Unit of that time", placeholder="Not stated"),
        _choice("date", "Visit date", placeholder="One column, or year, month, day"),
        _choice("birth", "Birth date", placeholder="One column, or year, month"),
        _choice("date_order", "Order in dates", placeholder="As the dates show"),
        _choice("age_unit", "Unit of age", placeholder="Years"),
    )
    diagnosis = _grid(
        _choice("diagnosis", "Diagnosis at the visit"),
        _choice("onset_age", "Or derive it from an age at onset"),
        _choice("onset_flag", "Ever diagnosed (1 or 0)"),
    )
    ways = (
        "Give an age at each visit, an age at baseline with a time or a date, or a date with a "
        "birth date. A time or a date alone counts from entry."
    )
    return [
        section("Rows and subjects", file),
        section("Time", time, lead=ways),
        section("Diagnosis", diagnosis, html.Div(id=ORDER, className="slot"), lead="Optional."),
        _measurements(),
        _filters(),
    ]


def _measurements() -> html.Section:
    ratio = _adder(
        "ratio",
        "Add the ratio",
        _choice("top", "Ratio of"),
        _choice("bottom", "Divided by"),
    )
    editable = {"editable": {"function": "params.data.role == 'Marker'"}}
    number = editable | {"cellDataType": "number", "minWidth": 80}
    tick = editable | {"cellDataType": "boolean", "minWidth": 60}
    # In a narrow window the last ones are out of sight, so those that change a result come first.
    columns = [
        {
            "field": "name",
            "headerName": "Column",
            "minWidth": 130,
            "width": 150,
            "flex": 0,
            "pinned": "left",
        },
        {"field": "role", "headerName": "Role", "minWidth": 95},
        {"field": "found", "headerName": "Values found", "minWidth": 130, "flex": 2},
        {"field": "missing", "headerName": "Missing codes", "minWidth": 125, "editable": True},
        {"field": "lower", "headerName": "Floor", **number},
        {"field": "upper", "headerName": "Ceiling", **number},
        {"field": "log", "headerName": "Log", **tick},
        {"field": "label", "headerName": "Label", "minWidth": 170, "flex": 2, **editable},
        {"field": "unit", "headerName": "Unit", "minWidth": 80, **editable},
    ]
    options = {
        "singleClickEdit": True,
        "stopEditingWhenCellsLoseFocus": True,
        "domLayout": "autoHeight",
    }
    return section(
        "Markers and covariates",
        _choice("markers", "Markers"),
        _choice("covariates", "Covariates"),
        ratio,
        note(
            "Click a cell to set a column's missing codes, or a marker's floor, ceiling, "
            "logarithm, label or unit. A value beyond a floor or a ceiling is blanked and reported."
        ),
        data_grid(DETAILS, columns, options=options, height=None, getRowId="params.data.name"),
        dmc.Checkbox(id="columns-blank-text", label="Count text in a marker as blank"),
        lead="A marker is measured repeatedly. A covariate is a fact about a subject at entry.",
    )


def _filters() -> html.Section:
    operators = [{"value": value, "label": label} for value, label in _OPERATORS.items()]
    adder = _adder(
        "filter",
        "Add the filter",
        _choice("filtered", "Keep rows whose"),
        dmc.Select(
            id="columns-operator", label="Test", data=operators, value="=", allowDeselect=False
        ),
        dmc.TextInput(id="columns-values", label="Value", placeholder="Several: 1|2"),
    )
    return section("Row filters", adder, _choice("keep", "Filters in use"), lead="Optional.")


def _grid(*controls: Any) -> dmc.SimpleGrid:
    return dmc.SimpleGrid(list(controls), cols={"base": 2, "md": 4})


def _adder(action: str, label: str, *controls: Any) -> dmc.SimpleGrid:
    button = dmc.Button(label, id=action_id(action), variant="default", style={"alignSelf": "end"})
    return _grid(*controls, button)


def _choice(field: str, label: str, **props: Any) -> Any:
    shared = {"id": field_id(field), "label": label, "searchable": True, "limit": 200, "data": []}
    if field in _LISTS:
        return dmc.MultiSelect(**shared, value=[], hidePickedOptions=True, **props)
    clear = {"clearable": True, "clearButtonProps": {"aria-label": f"Clear {label}"}}
    return dmc.Select(**shared | clear | {"placeholder": "None", "allowDeselect": False} | props)


def shown_value(mapping: Mapping, field: str) -> Any:
    value = getattr(mapping, field)
    return [str(item) for item in value or ()] if field in _LISTS else value or None


def stated_value(field: str, value: Any) -> Any:
    """A cleared column says that there is none. Any other cleared control goes back to a guess."""
    return value or "" if field in COLUMN_ROLES else value


def control_options(trial: Trial, fields: list[str]) -> list[list[Any]]:
    """What each control offers. It always includes the control's own value."""
    columns = choosable_columns(trial)
    harmless = [name for name in columns if not is_identifying(name)]
    sheets = trial.table.parts if trial.table else getattr(trial.problem, "choices", ())
    labelled = _FIXED | {"preset": {name: preset.title for name, preset in presets().items()}}
    special = {"sheet": sheets, "keep": [], "subject": columns, "birth": columns}

    def options(field: str) -> list[Any]:
        if field in labelled:
            return [{"value": value, "label": label} for value, label in labelled[field].items()]
        value = shown_value(trial.mapping, field) if field in Mapping.model_fields else None
        own = value if isinstance(value, list) else [value] if value else []
        return list(dict.fromkeys([*special.get(field, harmless), *own]))

    return [options(field) for field in fields]


def control_display(trial: Trial, field: str) -> str:
    """Controls that cannot matter to this file are hidden."""
    mapping = trial.mapping
    matters = {
        "sheet": trial.table is None or len(trial.table.parts) > 1,
        "encoding": mapping.encoding or trial.table is None or trial.table.doubtful_encoding,
        "parameter": mapping.shape == "measurements",
        "value": mapping.shape == "measurements",
        "time_unit": mapping.time,
        "date_order": mapping.date,
        "onset_flag": mapping.onset_age,
        "keep": mapping.keep,
    }
    return "block" if matters.get(field, True) else "none"
