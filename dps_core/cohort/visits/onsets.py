"""An age at diagnosis, as an event that may come between a subject's visits or after them."""

import numpy as np
import pandas as pd

from dps_core.cohort.cohort import ONSET_COLUMNS
from dps_core.cohort.diagnoses import Onsets
from dps_core.cohort.event_names import event_named
from dps_core.cohort.mapping import Mapping
from dps_core.cohort.visits.exits import Exits, report_strays
from dps_core.cohort.visits.tracing import LEAST_SLACK, trace
from dps_core.cohort.visits.visits import Visits
from dps_core.records import Floats

_FEWEST_NEW = 5  # diagnoses after entry, to be modelled


class Diagnosed:
    """By subject, who was diagnosed and when, or else until when they were not."""

    def __init__(self, visits: Visits, onsets: Onsets, mapping: Mapping, exits: Exits | None):
        self._visits, self._exits, self._name = visits, exits, str(mapping.onset_age)
        seen = pd.DataFrame({"subject": visits.subject, "visit": visits.age})
        each = seen.assign(age=onsets.age, ever=onsets.ever).groupby("subject")
        entry, last = each["visit"].min(), each["visit"].max()
        age, self.ever = each["age"].first(), each["ever"].first()
        had = self.ever == 1
        self.seen_after = had & (last > age + LEAST_SLACK)
        if age[self.ever == 0].isna().mean() >= 0.5:
            at_risk = seen[seen["subject"].isin(age.index[(self.ever == 0) | (age > entry)])]
            if traced := trace(at_risk, age[had], final=not self.seen_after.any()):
                report_strays(visits.rows, traced.strays, self._name)
                self.ever[traced.strays], age[traced.strays] = 0, np.nan
                ends = exits.age[traced.until.index] if exits else np.nan
                age, had = age.fillna(np.fmin(traced.until, ends)), self.ever == 1
        self.new, self.late = had & (age > entry), had & (age > last + 1e-3)
        self.until = age.where(had, np.fmax(age, last)).where(self.ever.notna())

    @property
    def ends_follow_up(self) -> bool:
        return not self.seen_after.any() and 2 * self.late.sum() > (self.ever == 1).sum()

    def as_exits(self) -> Exits:
        """The diagnosis as one more of the events that compete."""
        rows, kind = self._visits.rows, event_named(self._name, otherwise="diagnosis")
        rows.notes.append(f'Nobody is seen after "{self._name}", so it is read as an event.')
        everyone = pd.RangeIndex(len(rows.subjects))
        until, had = self.until.reindex(everyone), self.ever.reindex(everyone) == 1
        other = self._exits or Exits((), until.to_numpy(), np.full(len(everyone), np.nan))
        kinds = tuple(dict.fromkeys([*other.kinds, kind]))
        happened = ~np.isnan(other.kind)
        first = had & ~(happened & (other.age < until - LEAST_SLACK))
        age = np.where(first, until, np.where(happened, other.age, np.fmin(other.age, until)))
        return Exits(kinds, age, np.where(first, kinds.index(kind), other.kind))

    def columns(self) -> dict[str, Floats]:
        """Those of a Cohort with `onsets`, or none if too few were diagnosed after entry."""
        enough = self.new.sum() >= _FEWEST_NEW
        if late := self.late.sum():
            meaning = "and counts as diagnosed then" if enough else "too few to be modelled"
            self._visits.rows.notes.append(
                f'"{self._name}" is after the last visit in {late:,} of the subjects, {meaning}.'
            )
        pairs = zip(ONSET_COLUMNS, (self.until, self.ever), strict=True)
        return {name: v.reindex(self._visits.subject).to_numpy() for name, v in pairs if enough}
