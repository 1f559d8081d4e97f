"""A place to drop a file. assets/uploads.js streams it to the server and shows the progress."""

from typing import Literal

import dash_mantine_components as dmc
from dash import html

from dps_core.web.components.icons import icon
from dps_core.web.components.layout import note
from dps_core.web.service import UPLOAD_LIMITS


def drop_zone(kind: Literal["cohort", "model"], label: str, hint: str, then: str = "") -> html.Div:
    """`then` is a page to go to in place of the usual one; the new item's ID is put at its end."""
    limit, refusal = UPLOAD_LIMITS[kind]
    data = {"upload": kind, "limit": limit, "refusal": refusal, "then": then}
    return html.Div(
        [
            dmc.Button(label, leftSection=icon("upload")),
            note(hint),
            html.Progress(hidden=True, **{"aria-label": "Upload"}),  # type: ignore[arg-type]
            html.P(role="alert"),
        ],
        className="drop-zone",
        **{f"data-{name}": value for name, value in data.items()},  # type: ignore[arg-type]
    )
