"""A file of patients, staged with a row for each."""

from dataclasses import replace
from io import StringIO

import numpy as np
import pandas as pd

from dps_core.cohort.cohort import Cohort
from dps_core.cohort.patients import Patients
from dps_core.errors import InputError
from dps_core.evaluation.patient.sheet import as_text
from dps_core.evaluation.stages import HORIZONS, project
from dps_core.model.base import SUFFIXES, ProgressionModel, Visits, quantiles_of
from dps_core.model.cautions import unlike_cohort
from dps_core.model.provenance import SIMULATED_LABEL

MAX_PATIENTS = 20_000

_PATIENTS_A_PART = 200


def stage_patients(model: ProgressionModel, visits: Visits) -> pd.DataFrame:
    """At each patient's latest visit: the score, the pace and the probability of each diagnosis.

    The columns depend on the model alone, so the tables of parts of a file can be joined.
    """
    model.require_fit_for_staging()
    patients = model.read(visits)
    everyone = pd.concat([patients.cohort.visits[["subject", "age"]], patients.refused])
    table = everyone.groupby("subject").agg(age=("age", "max"), visits=("age", "size")).round(2)
    if model.cohort.diagnoses:
        table["diagnosis"] = patients.cohort.visits.groupby("subject")["diagnosis"].last()
    latest = patients.cohort.visits.drop_duplicates("subject", keep="last")
    horizons = _horizons(model)
    times = latest.loc[latest.index.repeat(len(horizons)), ["subject", "age"]]
    times["age"] += np.tile(horizons, len(latest))
    parts = [_stage(model, cohort, times.iloc[rows]) for cohort, rows in patients.batches(times)]
    results = pd.concat(parts or [_nobody(model, patients.cohort)])
    table = table.join(results).reset_index()
    table.insert(1, "reason", patients.reasons(table["subject"]))
    return table.assign(model=SIMULATED_LABEL) if model.provenance.simulated else table


def split_patients(model: ProgressionModel, patients: Patients) -> tuple[pd.DataFrame, list[str]]:
    """The rows of those who cannot be staged, and the others' visits as small CSV texts."""
    if not patients.mapping.subject:
        raise InputError(
            "No column says whose each visit is. Name the column of IDs “subject”, or use Load "
            "above for the visits of one patient."
        )
    cohort = patients.cohort
    owners, subjects = pd.factorize(cohort.visits["subject"])
    if len(subjects) > MAX_PATIENTS:
        raise InputError(f"The page takes up to {MAX_PATIENTS:,} patients. Use `dps stage`.")
    if not len(subjects) and patients.refused.empty:
        raise InputError("The file has no visits.")
    refused = stage_patients(model, replace(patients, cohort=cohort.where(pd.Series(owners < 0))))
    parts = as_text(cohort).groupby(owners // _PATIENTS_A_PART)
    return refused, [part.to_csv(index=False) for _, part in parts]


def stage_part(model: ProgressionModel, part: str) -> pd.DataFrame:
    """One of the texts that `split_patients` gave."""
    cells = pd.read_csv(StringIO(part), dtype="str", na_filter=False)
    return stage_patients(model, model.read(cells, decimal="."))


def _horizons(model: ProgressionModel) -> tuple[float, ...]:
    return HORIZONS if model.capabilities.forecasts else HORIZONS[:1]


def _columns(model: ProgressionModel, staged: pd.DataFrame) -> list[str]:
    """Those of `_stage`'s numbers, in order."""
    able, when = model.capabilities, [f"in_{y:g}y" if y else "now" for y in _horizons(model)]
    diagnoses = model.cohort.diagnoses * bool(model.cohort.diagnosis_link)
    return [
        *_copied(model, staged),
        *["pace" + end for end in SUFFIXES] * able.forecasts,
        *(f"p_{diagnosis}_{time}" for time in when for diagnosis in diagnoses),
        *(f"p_{kind}_{time}" for time in when[1:] for kind in able.events),
    ]


def _copied(model: ProgressionModel, staged: pd.DataFrame) -> list[str]:
    others = staged.filter(regex=r"^(disease_years|(age|time)_at_reference|subtype$|p_subtype_)")
    return [*(model.score_column + end for end in SUFFIXES), *others]


def _nobody(model: ProgressionModel, empty: Cohort) -> pd.DataFrame:
    return pd.DataFrame(columns=[*_columns(model, model.score_visits(empty)), "unlike_cohort"])


def _stage(model: ProgressionModel, cohort: Cohort, at: pd.DataFrame) -> pd.DataFrame:
    staged = model.score_visits(cohort, in_study=False)
    latest = staged.drop_duplicates("subject", keep="last").set_index("subject")
    paths, chances, _ = project(model, cohort, at, in_study=False)
    numbers = [latest[_copied(model, staged)].to_numpy(float)]
    if model.capabilities.forecasts:
        numbers.append(
            latest[["rate" + end for end in SUFFIXES]].to_numpy(float)
            if "rate" in latest
            else quantiles_of(paths.pace[:: len(HORIZONS)], list(SUFFIXES.values()))
        )
    if chances is not None:
        numbers.append(chances.reshape(len(latest), -1))
    if kinds := len(model.capabilities.events):
        numbers.append(paths.risks.mean(axis=-1).reshape(len(latest), -1)[:, kinds:])
    table = pd.DataFrame(np.hstack(numbers).round(3), latest.index, _columns(model, staged))
    if "subtype" in table:
        table["subtype"] = table["subtype"].astype("Int64")
    return table.assign(unlike_cohort=unlike_cohort(model, cohort, staged))
