"""Test a model on subjects that it has not seen: by cross-validation, or on another cohort."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from dps_core.cohort.cohort import Cohort
from dps_core.errors import InputError
from dps_core.evaluation.held_out.accuracy import subject_groups
from dps_core.evaluation.held_out.results import Results
from dps_core.model.base import ProgressionModel
from dps_core.model.evidence import Evidence, Validation
from dps_core.model.provenance import Provenance
from dps_core.progress import Progress, silent

FOLDS = 5
MAX_TESTED = 5000
"""More subjects would take longer and not change the results. All are still used in the fits."""

Fit = Callable[[Cohort], ProgressionModel]


def validate(
    cohort: Cohort,
    model: ProgressionModel | None = None,
    *,
    folds: int = FOLDS,
    seed: int = 0,
    progress: Progress = silent,
) -> Validation:
    """Cross-validate the default fit, or that of `model` if `cohort` is its own.

    A model of another cohort is tested as it stands. The two must share no subject.
    """
    if model is None:
        fit = fitter("dps", seed=seed)
        model = fit(cohort)
    elif not _is_own(cohort, model):
        return _validate(cohort, model, None, folds, seed, progress)
    return cross_validate(cohort, model, folds=folds, seed=seed, progress=progress)


def cross_validate(
    cohort: Cohort,
    model: ProgressionModel,
    *,
    folds: int = FOLDS,
    seed: int = 0,
    progress: Progress = silent,
) -> Validation:
    """Repeat the whole fit of `model` without each fold of subjects, and test it on that fold."""
    fit = fitter(model.kind, **{**model.provenance.options, "seed": model.provenance.seed})
    return _validate(cohort, model, fit, folds, seed, progress)


def with_validation(model: ProgressionModel, validation: Validation) -> ProgressionModel:
    return model.model_copy(update={"evidence": (model.evidence or Evidence()).adding(validation)})


def fitter(kind: str, **options: Any) -> Fit:
    fit = getattr(import_module(f"dps_core.{kind}.fit"), f"fit_{kind}")
    return lambda cohort: fit(cohort, **options)


def assign_folds(subjects: pd.Series, folds: int, seed: int) -> tuple[pd.Series, pd.Series]:
    """For each visit, its subject's fold, and whether that subject is among those tested."""
    codes, names = pd.factorize(subjects, sort=True)
    rank = pd.Series(np.random.default_rng(seed).permutation(len(names))[codes], subjects.index)
    return rank % folds, rank < MAX_TESTED


def _is_own(cohort: Cohort, model: ProgressionModel) -> bool:
    # The counts catch the same file read with other columns.
    counts = (cohort.visits["subject"].nunique(), len(cohort.visits))
    same_counts = counts == (model.cohort.subjects, model.cohort.visits)
    same_name = cohort.name == model.provenance.cohort
    return _hash(cohort) == model.provenance.data_hash or (same_counts and same_name)


def _within_scope(model: ProgressionModel, cohort: Cohort) -> Cohort:
    """Without those who enter with a diagnosis that the model's fit leaves out."""
    if not (absent := model.cohort.absent_diagnoses):
        return cohort
    at_entry = cohort.visits.groupby("subject")["diagnosis"].transform("first")
    return cohort.where(~at_entry.isin(absent))


def _hash(cohort: Cohort) -> str:
    return Provenance.of(cohort, {}, 0).data_hash


def _validate(
    cohort: Cohort,
    model: ProgressionModel,
    fit: Fit | None,
    folds: int,
    seed: int,
    progress: Progress,
) -> Validation:
    model.require_fit_for_staging()
    if not 2 <= folds <= 20:
        raise InputError(f"The number of folds must be from 2 to 20, not {folds}.")
    patients = model.read(cohort)
    usable = _within_scope(model, patients.cohort)
    if usable.visits.empty:
        reasons = " ".join([*patients.notes, *patients.refused["reason"][:1]])
        raise InputError(f"The model can stage no subject of this cohort. {reasons}")
    subjects = cohort.visits["subject"]
    fold_of, tested = assign_folds(subjects, folds, seed)
    in_scope = subjects.isin(usable.visits["subject"])
    results, failures = Results(usable), []
    for fold in range(folds):
        progress(fold / folds, f"Testing fold {fold + 1} of {folds}")
        try:
            trained = fit(cohort.where(fold_of != fold)) if fit else model
            trained.require_fit_for_staging()
        except InputError as error:
            failures.append(error)
            continue
        if (held_out := in_scope & tested & (fold_of == fold)).any():
            results.add(trained, cohort.where(in_scope & (fold_of != fold)), cohort.where(held_out))
    if len(failures) > folds / 2:
        raise InputError(f"The fit failed in {len(failures)} of {folds} folds. {failures[0]}")
    left_out = subjects[~in_scope].nunique()
    notes = {
        f"Subjects that the model cannot stage, or is not for, left out: {left_out:,}.": left_out,
        f"The fit failed in {len(failures)} of {folds} folds, which are left out.": failures,
        f"A random {MAX_TESTED:,} subjects were tested.": not tested.all(),
    }
    return Validation(
        cohort=cohort.name,
        data_hash=_hash(cohort),
        simulated=cohort.simulated,
        folds=folds if fit else None,
        seed=seed,
        notes=[*patients.notes, *(note for note, applies in notes.items() if applies)],
        **results.scored(subject_groups(cohort), seed),
    )
