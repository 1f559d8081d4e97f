"""An onset model's results as the workspace keeps them, and the controls of their page."""

from functools import cache, partial
from typing import Any

import dash_mantine_components as dmc
import pandas as pd

from dps_core.cohort.cohort import Cohort
from dps_core.dot.analysis import REFITS, Analysis
from dps_core.dot.model import onset_model
from dps_core.figures.dot_report import Results
from dps_core.model.base import ProgressionModel
from dps_core.web.context import workspace
from dps_core.workspace.models import ModelEntry


def stored_results(model_id: str) -> Results:
    """Tables that take further fits are None until their job has stored them."""
    here = workspace()
    cohort_id = here.models.entry(model_id).cohort_id

    def table(name: str) -> pd.DataFrame | None:
        if not cohort_id or (name in REFITS and here.results.content(model_id, name) is None):
            return None
        return here.results.table(model_id, name, partial(_compute, name))

    def cohort() -> Cohort | None:
        return here.cohorts.load(cohort_id) if cohort_id else None

    return Results(onset_model(here.models.load(model_id)), cache(table), cache(cohort))


def _compute(name: str, model: ProgressionModel, cohort: Cohort) -> pd.DataFrame:
    return getattr(Analysis(onset_model(model), cohort), name)


def dps_models(entry: ModelEntry) -> list[ModelEntry]:
    """The DPS models of the same cohort."""
    return [
        other
        for other in workspace().models.all()
        if entry.cohort_id and (other.kind, other.cohort_id) == ("dps", entry.cohort_id)
        if other.can_stage
    ]


def biomarker_pickers(results: Results, entry: ModelEntry) -> Any:
    cohort, others = results.cohort(), dps_models(entry)
    markers = cohort.markers if cohort and results.model.has_onsets else ()
    # The paper's example is the hippocampus; failing that, any marker but the score itself.
    score = results.model.markers[0].name
    ranked = sorted(markers, key=lambda m: ("hippoc" not in m.title.lower(), m.name == score))
    pickers = [
        dmc.Select(
            id="dot-marker",
            label="Biomarker",
            data=[{"value": each.name, "label": each.title} for each in markers],
            value=ranked[0].name if ranked else None,
            allowDeselect=False,
            searchable=True,
            display="block" if markers else "none",
        ),
        dmc.Select(
            id="dot-dps",
            label="DPS model of the same cohort",
            placeholder="None yet: fit one to compare the two scales",
            data=[{"value": each.id, "label": each.name} for each in others],
            value=others[0].id if others else None,
            display="block" if markers else "none",
        ),
    ]
    return dmc.SimpleGrid(pickers, cols=2, maw=860)


def offers(results: Results, entry: ModelEntry) -> list[dmc.Button]:
    """A button for each further job that has neither run nor been started."""
    model, jobs = results.model, workspace().jobs
    lacking = {
        ("dot_classes", "Run the GAMs and cross-validate the classes"): model.has_classes
        and results.table("held_out") is None,
        ("dot_bootstrap", "Bootstrap the estimates"): model.has_onsets and not model.bootstrap,
    }
    return [
        dmc.Button(label, id={"dot_job": task}, variant="default", size="xs")
        for (task, label), lacks in lacking.items()
        if lacks and entry.mine and entry.cohort_id and not jobs.latest(task, model_id=entry.id)
    ]
