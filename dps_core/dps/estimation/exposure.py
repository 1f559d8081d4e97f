"""Who is in which group of a comparison, and from when."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import field_validator

from dps_core.cohort.cohort import Cohort, Covariate
from dps_core.cohort.names import listed
from dps_core.dps.estimation.problem import Problem
from dps_core.errors import InputError
from dps_core.records import Floats, Options

Kind = Literal["observed", "randomised", "started"]

OWN_MARKER = "{} is a marker of this model. Fit one without it."
FEWEST = 10  # subjects in a group who were seen twice
_MOST_CODES = 6  # different numbers that can stand for groups
_NEVER = 1e6
_CONTROL = re.compile(r"placebo|control|sham|untreated|none|no|non.?carriers?", re.I)


class Grouping(Options):
    """What to compare, as the arguments of `compare_groups`."""

    group: str
    kind: Kind = "observed"
    against: str | None = None
    adjusted_for: tuple[str, ...] = ()

    @field_validator("against", mode="before")
    @classmethod
    def _as_label(cls, given: Any) -> Any:
        return _label(given) if isinstance(given, int | float) else given

    @field_validator("adjusted_for", mode="before")
    @classmethod
    def _one_or_more(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given

    @property
    def others(self) -> list[str]:
        return [name for name in self.adjusted_for if name not in (self.group, "age")]

    def check(self, cohort: Cohort) -> None:
        """Refuse what is wrong without any fit."""
        self.applied(cohort)

    def read(
        self, reader: Callable[..., Cohort], markers: Sequence[str], covariates: Sequence[str]
    ) -> Cohort:
        """With a model's columns and those of the comparison, which its fit need not have read."""
        if self.group in markers:
            raise InputError(OWN_MARKER.format(self.group))
        covariates = list(dict.fromkeys([*covariates, *self.others]))
        if self.kind == "started" and self.group not in covariates:
            # As a covariate it would keep only the answer at entry.
            by_visit = reader(markers=[*markers, self.group], covariates=covariates)
            if self.group in yes_no_markers(by_visit):
                return by_visit
        return reader(markers=markers, covariates=list(dict.fromkeys([*covariates, self.group])))

    def applied(self, cohort: Cohort) -> Cohort:
        """The subjects whose group is known. Its covariate has the reference as its first level."""
        if self.kind == "started" and self.group in yes_no_markers(cohort):
            cohort = _with_first_yes(cohort, self.group)
        elif self.kind == "started":
            _require_starts(cohort, _covariate(cohort, self.group))
        for name in self.others:
            _covariate(cohort, name)
        if self.kind == "started":
            if self.against is not None:
                raise InputError("Time on a treatment is always compared against time without it.")
            return cohort
        covariate, cells = _covariate(cohort, self.group), cohort.visits[self.group]
        if self.against is not None or default_reference(cohort, self.group) is not None:
            levels = self._ordered(cohort)
            labels = cells if covariate.levels else cells.map(_label, na_action="ignore")
            changed = covariate.model_copy(update={"levels": levels})
            cohort = replace(
                cohort,
                visits=cohort.visits.assign(**{self.group: labels.astype("str")}),
                covariates=tuple(changed if c == covariate else c for c in cohort.covariates),
            )
        return cohort.where(cells.notna())

    def _ordered(self, cohort: Cohort) -> tuple[str, ...]:
        levels = group_levels(cohort, self.group)
        first = default_reference(cohort, self.group) if self.against is None else self.against
        if first not in levels:
            has = f"It has {listed(levels)}." if levels else "It is a number, compared by the unit."
            raise InputError(f"{self.group} has no group {first} to compare against. {has}")
        return tuple(sorted(levels, key=lambda level: level != first))


def group_levels(cohort: Cohort, name: str) -> list[str]:
    """The groups that a covariate can stand for; none if it is a number with many values."""
    levels, present = _covariate(cohort, name).levels, cohort.visits[name].dropna().unique()
    if levels:
        return [level for level in levels if level in present]
    return [*map(_label, sorted(present))] if len(present) <= _MOST_CODES else []


def default_reference(cohort: Cohort, name: str) -> str | None:
    """None for a number that is compared by the unit, such as a count of alleles."""
    levels = group_levels(cohort, name)
    if not levels or (len(levels) > 2 and not _covariate(cohort, name).levels):
        return None
    return next(filter(_CONTROL.fullmatch, levels), levels[0])


def yes_no_markers(cohort: Cohort) -> list[str]:
    return [name for name in cohort.marker_names if _is_yes_no(cohort.visits[name])]


def _is_yes_no(cells: pd.Series) -> bool:
    return bool(cells.dropna().isin([0, 1]).all())


def _label(number: float) -> str:
    return f"{number:.12g}"


def _covariate(cohort: Cohort, name: str) -> Covariate:
    known = {each.name: each for each in cohort.covariates}
    if name not in known:
        has = f"Its covariates are {', '.join(known)}." if known else "It has none."
        raise InputError(f"The cohort has no covariate named {name}. {has}")
    return known[name]


def _with_first_yes(cohort: Cohort, name: str) -> Cohort:
    """The marker as a covariate: the age at each subject's first yes."""
    visits = cohort.visits
    starts = visits["age"].where(visits[name] == 1).groupby(visits["subject"]).transform("min")
    return replace(
        cohort,
        visits=visits.assign(**{name: starts}),
        markers=tuple(marker for marker in cohort.markers if marker.name != name),
        covariates=(*cohort.covariates, Covariate(name=name)),
    ).where(visits[name].notna().groupby(visits["subject"]).transform("any"))


def _require_starts(cohort: Cohort, covariate: Covariate) -> None:
    """A code, or a time since entry among ages, would read as treated long before entry."""
    entries = cohort.visits.drop_duplicates("subject").dropna(subset=covariate.name)
    starts = entries[covariate.name]
    if covariate.levels or _is_yes_no(starts):
        plausible = False
    else:
        early = (starts <= 0).any() or starts.median() < entries["age"].median() / 4
        plausible = not (cohort.time_is_age and early)
    if not plausible:
        clock = "age" if cohort.time_is_age else "years since entry"
        raise InputError(
            f"{covariate.name} must hold the {clock} at which each treatment began, and be blank "
            "for those who never had it; or else be a marker that says yes or no at each visit."
        )


@dataclass(frozen=True)
class Exposure:
    group: str
    kind: Kind
    contrasts: list[str]
    names: list[str]  # of the reference, and then of each contrast's group
    sizes: dict[str, int]  # subjects by group; none for a number
    values: Floats  # (subjects, contrasts): 0 for the reference
    begins: Floats  # (subjects), on the panel's clock

    @classmethod
    def of(cls, problem: Problem, cohort: Cohort, grouping: Grouping) -> Self:
        """`cohort` is as `Grouping.applied` gave it."""
        panel, group = problem.panel, grouping.group
        cells = problem.cohort.visits[group].iloc[panel.first_visit]
        begins, counts = np.zeros(len(cells)), list[int]()
        if grouping.kind == "started":
            begins = (cells.to_numpy(float) - panel.entry_age) / problem.design.time_unit
            begins = np.nan_to_num(begins, nan=_NEVER).clip(0)
            values = (panel.last_time > begins) * 1.0
            names, contrasts = ["Untreated", "Treated"], [f"treated against untreated ({group})"]
            counts = [(values == 0).sum(), values.sum()]
        elif levels := _covariate(cohort, group).levels:
            levels = tuple(level for level in levels if (cells == level).any())
            values = np.transpose([cells == level for level in levels[1:]]) * 1.0
            names = [f"{group} = {level}" for level in levels]
            contrasts = [f"{name} against {names[0]}" for name in names[1:]]
            counts = [(cells == level).sum() for level in levels]
        else:
            values, names = cells.to_numpy(float) - cells.mean(), [f"Mean {group}", "One unit more"]
            contrasts = [f"each unit of {group}"]
        sizes = dict(zip(names, map(int, counts), strict=False))
        values = values.reshape(len(cells), -1)
        found = cls(group, grouping.kind, contrasts, names, sizes, values, begins)
        found._require_subjects(panel.last_time)
        return found

    def small_sample(self, last_time: Floats) -> tuple[Floats, Floats]:
        """For each contrast, a factor for a sandwich's standard error, and its degrees of freedom.

        A small group's spread is taken about its own mean, so it is too low, and unsure. These
        are the corrections for a regression on the groups alone: HC2's, and Satterthwaite's.
        """
        design = np.column_stack([np.ones(len(last_time)), self.values])[last_time > 0]
        weights = np.linalg.pinv(design)
        squares, leverages = weights[1:] ** 2, (design * weights.T).sum(axis=1)
        total = squares.sum(axis=1)
        freedom = total**2 / (squares**2 @ (1 / (1 - leverages)))
        return np.sqrt(total / (squares @ (1 - leverages))), freedom

    def _require_subjects(self, last_time: Floats) -> None:
        exposed = (self.values != 0) & (last_time > self.begins)[:, None]
        others = (last_time > 0) & ((self.values <= 0).all(axis=1) | (self.begins > 0))
        if not self.contrasts or min(*exposed.sum(axis=0), others.sum()) < FEWEST:
            raise InputError(
                f"To compare by {self.group}, there must be two groups or more, each with at least "
                f"{FEWEST} subjects who were seen again."
            )
