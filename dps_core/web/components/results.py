"""What the fit forms and result pages of every kind of model share."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import dash_mantine_components as dmc
from dash import ClientsideFunction, Input, Output, State, callback, clientside_callback, dcc
from dash.exceptions import PreventUpdate

from dps_core.cohort.cohort import Cohort
from dps_core.figures.sections import Section
from dps_core.registry import Plugin, describe_options
from dps_core.web.components.downloads import send_file
from dps_core.web.components.feedback import errors_in
from dps_core.web.components.layout import note
from dps_core.web.context import workspace


def remembered(key: str) -> dict[str, Any]:
    """Props with which an input keeps its value over Back and reload, in this browser tab."""
    return {"persistence": key, "persistence_type": "session"}


def form_key(cohort_id: str, cohort: Cohort) -> str:
    """For `remembered`: a fit form starts afresh when its cohort's columns have changed."""
    columns = repr((cohort.markers, cohort.covariates, cohort.diagnoses))
    return f"{cohort_id} {zlib.crc32(columns.encode())}"


def changed_options(plugin: Plugin[Any], given: dict[str, Any]) -> Any:
    """Beside the Fit button, so that no choice hides in a closed "More options"."""
    listed = "; ".join(
        f"{label}: {text}" for label, text in describe_options(plugin.options, given).items()
    )
    return note(f"Your choices. {listed}.") if listed else None


def section_tabs(tabs_id: str, model_id: str, sections: Sequence[Section], tab: str = "") -> Any:
    names = [each.name for each in sections]
    tabs = dmc.SegmentedControl(
        id=tabs_id,
        data=[{"value": each.name, "label": each.title} for each in sections],
        value=tab if tab in names else names[0],
        **remembered(model_id),
    )
    return dmc.Box(tabs, className="section-tabs")


def answer_region(region_id: str, height: int = 0) -> dcc.Loading:
    """Where a callback with the outputs `answers(region_id)` draws."""
    return dcc.Loading(
        dmc.Stack(id=region_id, gap="lg", mih=height),
        target_components={region_id: "children"},  # type: ignore[arg-type]
        delay_show=400,
        custom_spinner=dmc.Loader(pos="absolute", top=40),
        overlay_style={"visibility": "visible"},
    )


def answers(region_id: str, *questions: Input) -> tuple[Output, Output]:
    """A region's children, and its class, which the callback sets to "".

    From any change of `questions` until then, the region is hidden. So a slow server, an error or
    a cut network never leaves the answer to an earlier choice under a later one.
    Dash knows a callback with no output by its inputs, so no other such may have just these.
    """
    clientside_callback(
        ClientsideFunction("results", "outdate"),
        *questions,
        State(region_id, "id"),
        prevent_initial_call=True,
    )
    return Output(region_id, "children"), Output(region_id, "className")


def offer_download(
    button: str, file_name: str, content: Callable[..., bytes], slot: str, *states: State
) -> None:
    """On a click, send `content(*states)`. The first state is the model's ID."""

    @callback(
        Input(button, "n_clicks"),
        *states,
        running=[(Output(button, "loading"), True, False)],
        prevent_initial_call=True,
    )
    @errors_in(slot)
    def download(clicks: int | None, model_id: str, *values: Any) -> None:
        if not clicks:
            raise PreventUpdate
        entry = workspace().models.entry(model_id)
        origin = {"cohort_id": entry.cohort_id, "model_id": model_id}
        send_file(content(model_id, *values), file_name, prefix=entry.name, **origin)


def headline_text(text: str) -> dmc.Text | None:
    return dmc.Text(text, size="lg", maw=980) if text else None
