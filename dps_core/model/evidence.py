"""How well a model did on subjects that it had not seen."""

from typing import Literal, Self

from dps_core.records import Record


class ForecastError(Record):
    """Mean absolute errors in the marker's units, all three on the same later visits."""

    marker: str
    by: Literal["all", "horizon", "visits", "sex", "age"]
    group: str
    subjects: int
    forecasts: int
    model: float
    last_value: float
    mixed_model: float
    gain: tuple[float, float]  # 90% interval of `last_value` less `model`
    coverage_50: float
    coverage_90: float

    @property
    def beats_last_value(self) -> bool:
        return self.model < self.last_value


class RiskGroup(Record):
    """Predictions that were alike, and how often they came true."""

    count: int
    predicted: float
    observed: float


class DiagnosisAccuracy(Record):
    """`now` is from the markers alone; `later` also knows the diagnosis so far."""

    when: Literal["now", "later"]
    by: Literal["all", "horizon", "sex", "age"]
    group: str
    subjects: int
    auc: float | None
    balanced_accuracy: float
    unchanged_accuracy: float | None  # balanced, of saying that the diagnosis stays as it is
    calibration_error: float  # mean gap between predicted and observed shares
    calibration: dict[str, tuple[RiskGroup, ...]]  # by diagnosis; only where `by` is "all"


class ConversionAccuracy(Record):
    """Reaching `diagnosis` or worse within `years` of the second visit, for those short of it."""

    diagnosis: str
    years: float
    subjects: int
    converted: int
    censored: int
    auc: float
    auc_interval: tuple[float, float]
    rivals: dict[str, float]  # the AUC of simpler predictors
    calibration: tuple[RiskGroup, ...]


class Validation(Record):
    cohort: str
    data_hash: str
    simulated: bool
    folds: int | None  # None for a saved model on another cohort
    seed: int
    subjects: int
    errors: tuple[ForecastError, ...]
    diagnoses: tuple[DiagnosisAccuracy, ...]
    conversions: tuple[ConversionAccuracy, ...]
    notes: tuple[str, ...]

    def error_of(self, marker: str) -> ForecastError | None:
        """Over all forecasts of `marker`."""
        return next((e for e in self.errors if e.marker == marker and e.by == "all"), None)


class Evidence(Record):
    """Cross-validation comes first, then other cohorts."""

    validations: tuple[Validation, ...] = ()

    def adding(self, new: Validation) -> Self:
        """With `new` in place of an earlier validation on the same data."""
        kept = [each for each in self.validations if each.data_hash != new.data_hash]
        return type(self)(validations=sorted([*kept, new], key=lambda each: each.folds is None))
