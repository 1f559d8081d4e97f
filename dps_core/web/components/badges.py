"""Labels that follow a cohort or a model wherever it goes."""

import dash_mantine_components as dmc

from dps_core.model.provenance import SIMULATED_LABEL
from dps_core.workspace.cohorts import CohortEntry
from dps_core.workspace.models import ModelEntry


def simulated_badge(simulated: bool = True) -> dmc.Badge | None:
    return dmc.Badge(SIMULATED_LABEL, color="yellow") if simulated else None


def cohort_badges(entry: CohortEntry) -> list[dmc.Badge]:
    badges = (simulated_badge(entry.simulated), _sharing(entry))
    return [badge for badge in badges if badge is not None]


def model_badges(entry: ModelEntry) -> list[dmc.Badge]:
    badges = (
        dmc.Badge(entry.kind.upper()),
        simulated_badge(entry.simulated),
        None if entry.can_stage else dmc.Badge("cannot stage patients", color="red"),
        _sharing(entry),
    )
    return [badge for badge in badges if badge is not None]


def _sharing(entry: CohortEntry | ModelEntry) -> dmc.Badge | None:
    label = "shared with the lab" if entry.mine else f"shared by {entry.owner}"
    return dmc.Badge(label, color="gray") if entry.shared else None
