"""The top of every page about one cohort or one model, with tabs that lead to its other pages."""

from typing import Any

import dash_mantine_components as dmc
from dash import dcc, html

from dps_core.web.components.badges import cohort_badges, model_badges
from dps_core.web.components.layout import page_header
from dps_core.web.context import href
from dps_core.workspace.cohorts import CohortEntry
from dps_core.workspace.models import ModelEntry


def cohort_pages(entry: CohortEntry) -> dict[str, str]:
    base = f"/cohorts/{entry.id}"
    later = {"Explore": base, "Fit DPS": f"{base}/fit-dps", "Fit DOT": f"{base}/fit-dot"}
    return {"Columns": f"{base}/columns"} | (later if entry.mapped else {})


def model_pages(entry: ModelEntry) -> dict[str, str]:
    base, chosen = f"/models/{entry.id}", f"?model={entry.id}"
    uses = {"Stage a patient": f"/patient{chosen}", "Plan a trial": f"/trial{chosen}"}
    return (
        {"Results": f"{base}/{entry.kind}", "Model card": f"{base}/card"}
        | (uses if entry.can_stage else {})
        | {"Compare": f"/compare{chosen}"}
    )


def describe_cohort(entry: CohortEntry) -> str:
    if not entry.mapped:
        return f"{entry.file_name} · columns not confirmed yet"
    return f"{entry.subjects:,} subjects · {entry.visits:,} visits · {_markers(entry.markers)}"


def describe_model(entry: ModelEntry) -> str:
    evidence = "validated" if entry.validated else "not validated"
    markers = _markers(len(entry.markers))
    return f"{entry.title} · {entry.subjects:,} subjects · {markers} · {evidence}"


def _markers(count: int | None) -> str:
    return "1 marker" if count == 1 else f"{count} markers"


def cohort_header(entry: CohortEntry, current: str, *, actions: Any = ()) -> dmc.Stack:
    """`current` is the label of the open tab, a key of `cohort_pages`."""
    badges = cohort_badges(entry)
    header = page_header(entry.name, describe_cohort(entry), badges=badges, actions=actions)
    return dmc.Stack([header, _tabs(cohort_pages(entry), current)], gap="sm")


def model_header(entry: ModelEntry, current: str, *, actions: Any = ()) -> dmc.Stack:
    """`current` is the label of the open tab, a key of `model_pages`."""
    badges = model_badges(entry)
    header = page_header(entry.name, describe_model(entry), badges=badges, actions=actions)
    return dmc.Stack([header, _tabs(model_pages(entry), current)], gap="sm")


def _tabs(pages: dict[str, str], current: str) -> html.Nav:
    links = [
        dcc.Link(label, href=href(path), className="current" if label == current else "")
        for label, path in pages.items()
    ]
    return html.Nav(links, className="tabs", **{"aria-label": "Related pages"})  # type: ignore[arg-type]
