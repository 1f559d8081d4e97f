"""A place to drop a file. assets/uploads.js streams it to the server and shows the progress."""

from typing import Literal

import dash_mantine_components as dmc
from dash import html

from dps_core.web.components.icons import icon
from dps_core.web.components.layout import note
from dps_core.web.service import UPLOAD_LIMITS


def drop_zone(kind: Literal["cohort", "model"], label: str, hint: str) -> html.Div:
    limit, refusal = UPLOAD_LIMITS[kind]
    return html.Div(
        [
            dmc.Button(label, leftSection=icon("upload")),
            note(hint),
            html.Progress(hidden=True, **{"aria-label": "Upload"}),  # type: ignore[arg-type]
            html.P(role="alert"),
        ],
        className="drop-zone",
        **{"data-upload": kind, "data-limit": limit, "data-refusal": refusal},  # type: ignore[arg-type]
    )
