"""Test a model on subjects that it has not seen: by cross-validation, or on another cohort."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from dps_core.cohort.cohort import Cohort
from dps_core.cohort.tables.sources import Source
from dps_core.errors import InputError, require_type
from dps_core.evaluation.held_out import conversions, events, forecasts
from dps_core.evaluation.held_out.external import external_cohort
from dps_core.model.base import ProgressionModel, as_cohort, whole_number
from dps_core.model.evidence import Evidence, Validation
from dps_core.model.provenance import data_hash
from dps_core.model.threads import map_in_threads
from dps_core.progress import Progress, silent
from dps_core.registry import DEFAULT_KIND, plugin_named

FOLDS = 5
MAX_TESTED = 5000
"""More subjects would take longer and not change the results. All are still used in the fits."""

_MOST_CELLS_SIDE_BY_SIDE = 3_000_000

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
    refit = partial(plugin_named(model.kind).refit, model)
    return _validate(cohort, model, refit, folds, seed, progress)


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


class Fold(NamedTuple):
    predictions: forecasts.Predictions
    conversions: list[pd.DataFrame]
    risks: list[pd.DataFrame]


class HeldOut:
    """Predictions are made fold by fold, and then scored together."""

    def __init__(self, whole: Cohort, usable: Cohort) -> None:
        """`usable` is `whole` as the model under test reads it."""
        self._whole, self._usable = whole, usable
        self._conversions = conversions.Conversions(usable, whole)
        self._landmarks = events.Landmarks.of(whole)

    def predict(self, model: ProgressionModel, training: Cohort, test: Cohort) -> Fold:
        # Each fold's model reads for itself, since a search may have chosen other covariates.
        training, test = (model.read(events.unaware(each)).cohort for each in (training, test))
        return Fold(
            forecasts.predict(model, training, test),
            list(self._conversions.predict(model, training, test)),
            list(self._landmarks.predict(model, training, test)) if self._landmarks else [],
        )

    def scored(self, folds: list[Fold], seed: int) -> dict[str, Any]:
        """The measured fields of a `Validation`."""
        groups = forecasts.subject_groups(self._whole)
        made = [table for fold in folds for table in fold.predictions.forecasts]
        values = pd.concat(made) if made else None
        if values is None or not (errors := forecasts.forecast_errors(values, groups)):
            raise InputError(
                f"Validation needs at least {forecasts.FEWEST_SUBJECTS} subjects with a marker "
                "measured at two or more visits."
            )
        fields: dict[str, Any] = {"errors": errors, "diagnoses": [], "conversions": []}
        if diagnoses := [table for fold in folds for table in fold.predictions.diagnoses]:
            rows, names = pd.concat(diagnoses), self._usable.diagnoses
            fields["diagnoses"] = forecasts.diagnosis_accuracies(rows, groups, names)
        if converted := [table for fold in folds for table in fold.conversions]:
            fields["conversions"] = self._conversions.accuracies(pd.concat(converted), seed)
        if self._landmarks and (risks := [table for fold in folds for table in fold.risks]):
            fields["events"] = self._landmarks.accuracies(pd.concat(risks), seed)
            fields["notes"] = self._landmarks.left_out(fields["events"])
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
    in_scope = pd.Series(forecasts.among(subjects, usable))
    held_out = HeldOut(cohort, usable)

    def test_fold(fold: int) -> Fold | str | None:
        """Its predictions, or why its fit failed."""
        test = in_scope & tested & (fold_of == fold)
        try:
            trained = fit(cohort.where(fold_of != fold)) if fit else model
            require_forecasts(trained)
        except InputError as error:
            return (
                f"Fold {fold + 1} is left out, with its {subjects[test].nunique():,} subjects, "
                f"because the fit without them failed: {error}"
            )
        training = cohort.where(in_scope & (fold_of != fold))
        return held_out.predict(trained, training, cohort.where(test)) if test.any() else None

    found: list[Fold | str | None] = []
    progress(0, f"Testing {folds} folds")
    # A large fit takes all the cores by itself, and several would take too much memory.
    in_turn = cohort.visits.size > _MOST_CELLS_SIDE_BY_SIDE
    with threadpool_limits(1):
        for outcome in (map if in_turn else map_in_threads)(test_fold, range(folds)):
            found.append(outcome)
            progress(len(found) / folds, f"Tested {len(found)} of {folds} folds")
    failures = [each for each in found if isinstance(each, str)]
    if len(failures) > folds / 2:
        raise InputError(f"The fit failed in {len(failures)} of {folds} folds. {failures[0]}")
    left_out = subjects[~in_scope].nunique()
    notes = {
        f"Subjects that the model cannot stage, or is not for, left out: {left_out:,}.": left_out,
        f"A random {MAX_TESTED:,} subjects were tested.": not tested.all(),
    }
    scored = held_out.scored([each for each in found if isinstance(each, Fold)], seed)
    told = [*patients.notes, *(note for note, applies in notes.items() if applies)]
    return Validation(
        cohort=cohort.name,
        data_hash=data_hash(cohort),
        simulated=cohort.simulated,
        folds=folds if fit else None,
        seed=seed,
        failed_folds=failures,
        **scored | {"notes": [*told, *scored.get("notes", ())]},
    )
