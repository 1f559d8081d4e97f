"""The audit log, for administrators."""

from typing import Any

from dash import Input, callback, register_page
from dash.exceptions import PreventUpdate

from dps_core.files import csv_bytes
from dps_core.web.components.downloads import download_button, send_file
from dps_core.web.components.layout import page, page_header, section
from dps_core.web.components.tables import data_grid
from dps_core.web.context import workspace

register_page(__name__, path="/audit", title="Audit log · DPS")

_SHOWN = 2000


def layout() -> Any:
    log = workspace().audit_log(_SHOWN)
    columns = [{"field": name, "filter": True} for name in log.columns]
    return page(
        page_header("Audit log", "Who uploaded, viewed, exported, shared and deleted what."),
        section(
            "Latest entries",
            data_grid("audit-grid", columns, rowData=log.to_dict("records"), height=560),
            lead=f"Up to {_SHOWN:,}. A cohort's or model's ID is in the address of its pages.",
            actions=[download_button("Download all", "audit-download")],
        ),
    )


@callback(Input("audit-download", "n_clicks"), prevent_initial_call=True)
def download(clicks: int | None) -> None:
    if not clicks:
        raise PreventUpdate
    send_file(csv_bytes(workspace().audit_log()), "audit.csv")
