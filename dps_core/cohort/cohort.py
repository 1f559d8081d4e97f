"""A longitudinal cohort as the models see it."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

import pandas as pd

from dps_core.cohort.mapping import Mapping
from dps_core.cohort.names import listed
from dps_core.records import Record

SIMULATED_PREFIX = "SIM-"
"""Starts every simulated subject's ID, so that the label survives a round trip through a file."""

ONSET_COLUMNS = ("undiagnosed_until", "ever_diagnosed")


class Marker(Record):
    """A measurement that is repeated over visits. `name` is its column."""

    name: str
    label: str = ""
    unit: str = ""
    version: str = ""  # of the test or assay, such as "11 items"
    lower: float | None = None  # the lowest and highest values that are possible
    upper: float | None = None
    worsens: Literal["up", "down"] | None = None
    direction_stated: bool = False  # `worsens` is the user's word, not a known scale's
    log: bool = False  # modelled on the logarithmic scale

    @property
    def title(self) -> str:
        """The marker as an axis or a form names it."""
        label = self.label or self.name
        return f"{label} ({self.unit})" if self.unit else label


class Covariate(Record):
    """A fact about a subject at entry: a number, or one of `levels` if there are any."""

    name: str
    label: str = ""
    unit: str = ""
    levels: tuple[str, ...] = ()


@dataclass(frozen=True)
class Cohort:
    """Visits, and what their columns mean.

    `visits` has one row a visit, sorted by subject and age, on a range index. Its columns are
    `subject` (text), `age` (years), `diagnosis` if there are `diagnoses`, each marker (float,
    NaN where missing) and each covariate (the same on all of a subject's rows).

    With `events`, it also has `exit_age` and `exit`, the same on all of a subject's rows: the age
    at which observation ended, and the kind of event that ended it (missing if none did).

    With `onsets`, it has the two ONSET_COLUMNS likewise: an age, and 1 if the subject was then
    diagnosed or 0 if their follow-up for it ended. That age may lie between visits or after them.

    `censoring` has the index of `visits` and a column for each marker with a censored value:
    +1 where the true value is above the one in `visits`, -1 where it is below, else 0.
    """

    visits: pd.DataFrame
    markers: tuple[Marker, ...]
    covariates: tuple[Covariate, ...] = ()
    diagnoses: tuple[str, ...] = ()  # from least to most affected
    censoring: pd.DataFrame = field(default_factory=pd.DataFrame)
    name: str = ""
    time_is_age: bool = True  # False when `age` only counts years since entry
    exclusions: dict[str, int] = field(default_factory=dict)  # a count for each reason
    notes: tuple[str, ...] = ()  # for the user and the model file, so free of patient data
    conventions: Mapping | None = None  # of the study's files, for reading its patients
    events: tuple[str, ...] = ()  # the kinds in the column `exit`, such as "death"
    onsets: bool = False

    def __repr__(self) -> str:
        """Without any patient's data, since it may reach a log."""
        size = f"{self.visits['subject'].nunique():,} subjects, {len(self.visits):,} visits"
        return f"<Cohort {self.name!r}: {size} of {listed(self.marker_names)}>"

    @property
    def marker_names(self) -> list[str]:
        return [marker.name for marker in self.markers]

    @property
    def simulated(self) -> bool:
        return bool(self.visits["subject"].str.startswith(SIMULATED_PREFIX).any())

    def where(self, keep: pd.Series, reason: str | None = None) -> Self:
        """The visits for which `keep` holds; the others are counted under `reason`, if given."""
        dropped = int((~keep).sum())
        exclusions = dict(self.exclusions)
        if reason and dropped:
            exclusions[reason] = exclusions.get(reason, 0) + dropped
        censoring = self.censoring
        if len(censoring.columns):
            censoring = censoring[keep].reset_index(drop=True)
        visits = self.visits[keep].reset_index(drop=True)
        return replace(self, visits=visits, censoring=censoring, exclusions=exclusions)
