"""A Disease Progression Score with its cohort's subjects, from the workspace's stored results."""

from functools import partial

import pandas as pd

from dps_core.cohort.cohort import Cohort
from dps_core.cohort.names import is_identifying
from dps_core.cohort.read import read_cohort
from dps_core.dps.estimation.exposure import Grouping, yes_no_markers
from dps_core.dps.model import DpsModel
from dps_core.dps.scored import Scored, subject_table
from dps_core.errors import InputError
from dps_core.plugins.dps import EXPLAINED, SUBJECTS
from dps_core.workspace.workspace import Workspace


def load_dps(workspace: Workspace, model_id: str) -> DpsModel:
    model = workspace.models.load(model_id)
    if not isinstance(model, DpsModel):
        raise InputError("This model is not a Disease Progression Score.")
    return model


def load_scored(workspace: Workspace, model_id: str) -> Scored | None:
    """None for a model whose cohort is not here."""
    model, cohort_id = load_dps(workspace, model_id), workspace.models.entry(model_id).cohort_id
    if cohort_id is None:
        return None
    subjects = workspace.results.table(
        model_id, SUBJECTS, lambda _, cohort: subject_table(model, cohort)
    )
    return Scored(model, workspace.cohorts.load(cohort_id), subjects)


def load_explained(workspace: Workspace, model_id: str, scored: Scored) -> pd.DataFrame:
    return workspace.results.table(model_id, EXPLAINED, lambda *_: scored.explained_variance())


def unread_columns(workspace: Workspace, cohort_id: str, cohort: Cohort) -> list[str]:
    """Those of the upload that could yet be read as covariates. Only its owner may read more."""
    mapping = workspace.cohorts.confirmed_mapping(cohort_id)
    if not (mapping and workspace.cohorts.entry(cohort_id).mine):
        return []
    used = {*mapping.role_columns, *(each.name for each in cohort.covariates)}
    return [name for name in mapping.header if name not in used and not is_identifying(name)]


def load_grouped(workspace: Workspace, model_id: str, grouping: Grouping) -> Cohort:
    """The model's cohort, read again from its upload if the comparison needs other columns."""
    cohorts, cohort_id = workspace.cohorts, workspace.models.entry(model_id).cohort_id or ""
    cohort, model = cohorts.load(cohort_id), load_dps(workspace, model_id)
    wanted = {grouping.group, *grouping.others} & {*unread_columns(workspace, cohort_id, cohort)}
    if grouping.kind == "started":
        wanted -= {grouping.group} & {*yes_no_markers(cohort)}
    if not wanted:
        return cohort
    mapping = cohorts.confirmed_mapping(cohort_id)
    reader = partial(read_cohort, cohorts.upload_path(cohort_id), mapping)
    return grouping.read(reader, model.marker_names, [each.name for each in cohort.covariates])
