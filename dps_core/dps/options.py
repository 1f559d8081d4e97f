"""What a user may choose about a fit, and which of a cohort's markers and subjects it then uses."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt

from dps_core.cohort.cohort import Cohort, Covariate, Marker
from dps_core.cohort.names import is_setting
from dps_core.dps.estimation.screening import without_duplicates, without_wild_values
from dps_core.dps.results.identifiability import with_at_least, without_short_subjects
from dps_core.dps.results.timeline import check_reference
from dps_core.errors import InputError
from dps_core.records import Options

MAX_MARKERS = 200
MAX_SUBTYPES = 5
FEWEST_FOLLOWED = 15
"""With fewer subjects who were seen twice, nothing tells how rates differ."""

ADJUSTMENTS = ("age", "practice", "trend")
NO_VALUES = "visits of subjects with no marker value"
LATER_VISITS = "later visits, which too few subjects had to give a rate"

_FEWEST_SEEN_ONCE = 30
_DEMOGRAPHIC = re.compile(r"(pt)?(sex|gender|(fe)?male|(years?_?(of)?_?)?(educ|school)\w*)", re.I)
_MOST_SETTINGS = 12  # levels of one column; each is a parameter for every marker

Method = Literal["marginal", "paper"]


class DpsOptions(Options):
    method: Method = "marginal"
    markers: tuple[str, ...] | None = None
    covariates: tuple[str, ...] = ()
    at_least: dict[str, PositiveInt] = {}  # noqa: RUF012
    worse: dict[str, Literal["up", "down"]] = {}  # noqa: RUF012
    adjust: tuple[str, ...] | None = None
    events: bool = True
    subtypes: Annotated[int, Field(ge=1, le=MAX_SUBTYPES)] | Literal["auto"] = 1
    reference: str | None = None

    def adjustments(self, cohort: Cohort) -> tuple[str, ...]:
        """For what each marker may be adjusted. The data decide by how much."""
        if self.adjust is not None:
            return self.adjust
        if self.method == "paper":
            return ()
        names = [each.name for each in cohort.covariates]
        return (*ADJUSTMENTS, *filter(_DEMOGRAPHIC.fullmatch, names), *settings(cohort))

    def select(self, cohort: Cohort) -> tuple[Cohort, list[str]]:
        """The cohort that is fitted, and a sentence on each thing that had to be left out."""
        self._check(cohort)
        wanted = [
            marker.model_copy(update={"worsens": self.worse[marker.name], "direction_stated": True})
            if marker.name in self.worse
            else marker
            for marker in cohort.markers
            if self.markers is None or marker.name in self.markers
        ]
        if len(wanted) > MAX_MARKERS:
            raise InputError(f"A fit takes up to {MAX_MARKERS} markers, not {len(wanted)}.")
        if not self.events or self.method == "paper":
            cohort = replace(cohort, events=(), onsets=False)
        cohort, notes = self._usable(cohort, wanted)
        named = {*self.covariates, *self.adjustments(cohort)}
        chosen = [each for each in cohort.covariates if each.name in named]
        asked = [*cohort.marker_names, *self.covariates, *(self.adjust or ())]
        used = [*cohort.marker_names, *(each.name for each in chosen)]
        constant = [name for name in used if cohort.visits[name].nunique() < 2]
        notes += [
            f"{name} is left out: it is empty, or the same for everyone."
            for name in constant
            if name in asked
        ]
        cohort = replace(
            cohort,
            markers=tuple(marker for marker in wanted if marker.name not in constant),
            covariates=tuple(each for each in chosen if each.name not in constant),
        )
        if not cohort.markers:
            raise InputError("No marker has two different values among the subjects to be fitted.")
        if self.method == "marginal":
            cohort, repeated = without_duplicates(cohort)
            notes += repeated
        cohort = _with_values(cohort)
        if cohort.visits["subject"].nunique() < 2:
            raise InputError("A progression model needs several subjects.")
        if not followed_subjects(cohort) and not _enough_seen_once(cohort):
            raise InputError(
                "A progression model needs some subjects with values at two visits; or else at "
                f"least {_FEWEST_SEEN_ONCE} subjects and two markers, to put the markers in order."
            )
        return cohort, notes

    def reselect(
        self, cohort: Cohort, markers: Sequence[Marker], covariates: tuple[Covariate, ...]
    ) -> Cohort:
        """The cohort that was fitted, given the columns that the fit kept."""
        return _with_values(self._usable(replace(cohort, covariates=covariates), markers)[0])

    def _usable(self, cohort: Cohort, markers: Sequence[Marker]) -> tuple[Cohort, list[str]]:
        cohort = replace(with_at_least(cohort, self.at_least), markers=tuple(markers))
        if self.method == "paper" and markers:
            cohort = without_short_subjects(cohort)
        cohort, notes = without_wild_values(cohort)
        return self._with_enough_visits(cohort), notes

    def _check(self, cohort: Cohort) -> None:
        covariates = [each.name for each in cohort.covariates]
        _require([*(self.markers or ()), *self.worse], cohort.marker_names, "marker")
        _require(self.covariates, covariates, "covariate")
        for name in self.adjust or ():
            if name not in (known := [*ADJUSTMENTS, *covariates]):
                raise InputError(f"Cannot adjust for {name}. Choose among {', '.join(known)}.")
        if self.reference:
            check_reference(self.reference, self.markers or cohort.marker_names, cohort.diagnoses)
        if self.method == "paper" and self.subtypes != 1:
            raise InputError("The paper's method has no subtypes. Use the marginal method.")

    def _with_enough_visits(self, cohort: Cohort) -> Cohort:
        """A large cohort in which hardly anyone came back is one of first visits."""
        followed = followed_subjects(cohort)
        if 0 < followed < FEWEST_FOLLOWED and _enough_seen_once(cohort, more=10 * followed):
            seen = pd.Series(_has_value(cohort))
            return cohort.where(seen.groupby(cohort.visits["subject"]).cumsum() <= 1, LATER_VISITS)
        return cohort


def settings(cohort: Cohort) -> list[str]:
    """The covariates that say where or with what a subject was measured."""
    return [
        each.name
        for each in cohort.covariates
        if is_setting(each.name)
        # Numbers are only codes here, and a line through more than two would mean nothing.
        and cohort.visits[each.name].nunique() <= (_MOST_SETTINGS if each.levels else 2)
    ]


def followed_subjects(cohort: Cohort) -> int:
    """How many have values at two different times."""
    seen = _has_value(cohort)
    owner, ages = (
        pd.factorize(cohort.visits["subject"])[0][seen],
        cohort.visits["age"].to_numpy()[seen],
    )
    return len(np.unique(owner[1:][(np.diff(owner) == 0) & (np.diff(ages) > 0)]))


def _has_value(cohort: Cohort) -> np.ndarray:
    missing = [np.isnan(cohort.visits[name].to_numpy(float)) for name in cohort.marker_names]
    return ~np.all(missing, axis=0) & np.ones(len(cohort.visits), bool)


def _enough_seen_once(cohort: Cohort, more: int = 0) -> bool:
    subjects = cohort.visits["subject"].nunique()
    return len(cohort.markers) > 1 and subjects >= max(_FEWEST_SEEN_ONCE, more)


def _with_values(cohort: Cohort) -> Cohort:
    has_value = pd.Series(_has_value(cohort))
    if has_value.all():
        return cohort
    return cohort.where(has_value.groupby(cohort.visits["subject"]).transform("any"), NO_VALUES)


def _require(names: Iterable[str], known: Sequence[str], kind: str) -> None:
    for name in names:
        if name not in known:
            has = f"Its {kind}s are {', '.join(known)}." if known else "It has none."
            raise InputError(f"The cohort has no {kind} named {name}. {has}")
