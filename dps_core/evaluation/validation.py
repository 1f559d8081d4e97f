"""Test a model on subjects that it has not seen: by cross-validation, or on another cohort."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from dps_core.cohort.cohort import Cohort
from dps_core.cohort.tables.sources import Source
from dps_core.errors import InputError, require_type
from dps_core.evaluation.held_out import conversions, events, forecasts
from dps_core.evaluation.held_out.external import external_cohort
from dps_core.model.base import ProgressionModel, as_cohort, whole_number
from dps_core.model.evidence import Evidence, Validation
from dps_core.model.provenance import data_hash
from dps_core.progress import Progress, silent
from dps_core.registry import DEFAULT_KIND, plugin_named

FOLDS = 5
MAX_TESTED = 5000
"""More subjects would take longer and not change the results. All are still used in the fits."""

NO_FORECASTS = (
    "Validation does not apply to this model. It compares forecasts with later visits, and this "
    "model has no rates of progression to forecast with: those need subjects with several visits."
)

Fit = Callable[[Cohort], ProgressionModel]


def validate(
    cohort: Cohort | Source,
    model: ProgressionModel | None = None,
    *,
    fitted_to: Cohort | Source | None = None,
    independent: bool = False,
    folds: int = FOLDS,
    seed: int = 0,
    progress: Progress = silent,
) -> Validation:
    """Cross-validate the default fit, or that of `model` if `cohort` is its own.

    On another cohort, `model` is tested as it stands. Give the cohort that it was `fitted_to`, and
    any subjects of both are left out. Or state that the two are `independent`. With neither, the
    result says that they may share subjects. `folds` and `seed` deal the subjects into folds.
    """
    cohort = as_cohort(cohort)
    if model is None:
        model = plugin_named(DEFAULT_KIND).fit(cohort, seed=whole_number(seed, "seed"))
    require_type(model, ProgressionModel, "a model")
    if is_own_cohort(cohort, model):
        return cross_validate(cohort, model, folds=folds, seed=seed, progress=progress)
    require_forecasts(model)
    own = None if fitted_to is None else as_cohort(fitted_to)
    external = external_cohort(cohort, model, own, independent=independent)
    result = _validate(external.cohort, model, None, folds, seed, progress)
    known = {"data_hash": data_hash(cohort), "independence": external.independence}
    return result.model_copy(update=known | {"notes": (*external.notes, *result.notes)})


def cross_validate(
    cohort: Cohort,
    model: ProgressionModel,
    *,
    folds: int = FOLDS,
    seed: int = 0,
    progress: Progress = silent,
) -> Validation:
    """Repeat the whole fit of `model` without each fold of subjects, and test it on that fold."""
    require_forecasts(model)
    plugin = plugin_named(model.kind)
    return _validate(cohort, model, lambda rest: plugin.refit(model, rest), folds, seed, progress)


def with_validation(model: ProgressionModel, validation: Validation) -> ProgressionModel:
    require_type(model, ProgressionModel, "a model")
    require_type(validation, Validation, "the result of validate")
    return model.model_copy(update={"evidence": (model.evidence or Evidence()).adding(validation)})


def require_forecasts(model: ProgressionModel) -> None:
    model.require_fit_for_staging()
    if not model.capabilities.forecasts:
        raise InputError(NO_FORECASTS)


def is_own_cohort(cohort: Cohort, model: ProgressionModel) -> bool:
    # The counts catch the same file read with other columns.
    counts = (cohort.visits["subject"].nunique(), len(cohort.visits))
    same_counts = counts == (model.cohort.subjects, model.cohort.visits)
    same_name = cohort.name == model.provenance.cohort
    return model.provenance.matches(cohort) or (same_counts and same_name)


def assign_folds(subjects: pd.Series, folds: int, seed: int) -> tuple[pd.Series, pd.Series]:
    """For each visit, its subject's fold, and whether that subject is among those tested."""
    codes, names = pd.factorize(subjects, sort=True)
    rank = pd.Series(np.random.default_rng(seed).permutation(len(names))[codes], subjects.index)
    return rank % folds, rank < MAX_TESTED


class HeldOut:
    """The predictions of all folds, gathered and then scored together."""

    def __init__(self, whole: Cohort, usable: Cohort) -> None:
        """`usable` is `whole` as the model under test reads it."""
        self._whole, self._usable = whole, usable
        self._conversions = conversions.Conversions(usable, whole)
        self._landmarks = events.Landmarks.of(whole)
        self._predictions = forecasts.Predictions([], [])
        self._converted: list[pd.DataFrame] = []
        self._risks: list[pd.DataFrame] = []

    def add(self, model: ProgressionModel, training: Cohort, test: Cohort) -> None:
        # Each fold's model reads for itself, since a search may have chosen other covariates.
        training, test = (model.read(events.unaware(each)).cohort for each in (training, test))
        forecasts.predict(model, training, test, self._predictions)
        self._converted.extend(self._conversions.predict(model, training, test))
        if self._landmarks:
            self._risks.extend(self._landmarks.predict(model, training, test))

    def scored(self, seed: int) -> dict[str, Any]:
        """The measured fields of a `Validation`."""
        made, groups = self._predictions, forecasts.subject_groups(self._whole)
        values = pd.concat(made.forecasts) if made.forecasts else None
        if values is None or not (errors := forecasts.forecast_errors(values, groups)):
            raise InputError(
                f"Validation needs at least {forecasts.FEWEST_SUBJECTS} subjects with a marker "
                "measured at two or more visits."
            )
        fields: dict[str, Any] = {"errors": errors, "diagnoses": [], "conversions": []}
        if made.diagnoses:
            rows, names = pd.concat(made.diagnoses), self._usable.diagnoses
            fields["diagnoses"] = forecasts.diagnosis_accuracies(rows, groups, names)
        if self._converted:
            fields["conversions"] = self._conversions.accuracies(pd.concat(self._converted), seed)
        if self._landmarks and self._risks:
            fields["events"] = self._landmarks.accuracies(pd.concat(self._risks), seed)
        return fields | {"subjects": values["subject"].nunique()}


def _validate(
    cohort: Cohort,
    model: ProgressionModel,
    fit: Fit | None,
    folds: int,
    seed: int,
    progress: Progress,
) -> Validation:
    folds, seed = whole_number(folds, "number of folds", 2), whole_number(seed, "seed")
    if folds > 20:
        raise InputError(f"The number of folds must be from 2 to 20, not {folds}.")
    patients = model.read(events.unaware(cohort))
    usable = forecasts.within_scope(model, patients)
    subjects = cohort.visits["subject"]
    fold_of, tested = assign_folds(subjects, folds, seed)
    in_scope = subjects.isin(usable.visits["subject"])
    held_out, failures = HeldOut(cohort, usable), []
    for fold in range(folds):
        progress(fold / folds, f"Testing fold {fold + 1} of {folds}")
        test = in_scope & tested & (fold_of == fold)
        try:
            trained = fit(cohort.where(fold_of != fold)) if fit else model
            require_forecasts(trained)
        except InputError as error:
            failures.append(
                f"Fold {fold + 1} is left out, with its {subjects[test].nunique():,} subjects, "
                f"because the fit without them failed: {error}"
            )
            continue
        if test.any():
            held_out.add(trained, cohort.where(in_scope & (fold_of != fold)), cohort.where(test))
    if len(failures) > folds / 2:
        raise InputError(f"The fit failed in {len(failures)} of {folds} folds. {failures[0]}")
    left_out = subjects[~in_scope].nunique()
    notes = {
        f"Subjects that the model cannot stage, or is not for, left out: {left_out:,}.": left_out,
        f"A random {MAX_TESTED:,} subjects were tested.": not tested.all(),
    }
    return Validation(
        cohort=cohort.name,
        data_hash=data_hash(cohort),
        simulated=cohort.simulated,
        folds=folds if fit else None,
        seed=seed,
        failed_folds=failures,
        notes=[*patients.notes, *(note for note, applies in notes.items() if applies)],
        **held_out.scored(seed),
    )
