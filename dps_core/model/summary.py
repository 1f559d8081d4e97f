"""What a model remembers of its cohort: counts, rounded ranges and smooth densities."""

from typing import Self

from dps_core.cohort.cohort import Cohort
from dps_core.records import Floats, Record


class ScoreDensity(Record):
    """The scores of the visits with one diagnosis, on the summary's `score_grid`."""

    diagnosis: str | None
    visits: int
    density: tuple[float, ...]


class CohortSummary(Record):
    subjects: int
    visits: int
    time_is_age: bool
    diagnoses: tuple[str, ...]
    entry_ages: tuple[float, float]  # the range that holds nearly all subjects, rounded
    follow_up: float  # years that a tenth of subjects were followed beyond
    usual_ranges: dict[str, tuple[float, float]]  # of each marker and numeric covariate, rounded
    score_grid: tuple[float, ...]
    densities: tuple[ScoreDensity, ...]
    thresholds: tuple[float | None, ...]  # the scores that best part neighbouring diagnoses

    @classmethod
    def of(cls, cohort: Cohort, scores: Floats, paces: Floats) -> Self:
        """Summarise `cohort`, given each visit's score and pace (NaN where there is none)."""
        raise NotImplementedError
