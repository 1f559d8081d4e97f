"""Which of a cohort's markers and subjects a fit uses."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from pydantic import PositiveInt

from dps_core.cohort.cohort import Cohort, Covariate
from dps_core.dps.identifiability import with_at_least, without_short_subjects
from dps_core.errors import InputError
from dps_core.records import Record

MAX_MARKERS = 200
NO_VALUES = "visits of subjects with no marker value"

Method = Literal["marginal", "paper"]


class DpsOptions(Record):
    method: Method = "marginal"
    markers: tuple[str, ...] | None = None
    covariates: tuple[str, ...] = ()
    at_least: dict[str, PositiveInt] = {}  # noqa: RUF012

    def select(self, cohort: Cohort) -> tuple[Cohort, list[str]]:
        """The cohort that is fitted, and a sentence on each column that had to be left out."""
        _require(self.markers or (), cohort.marker_names, "marker")
        _require(self.covariates, [each.name for each in cohort.covariates], "covariate")
        cohort = with_at_least(cohort, self.at_least)
        wanted = [m for m in cohort.markers if self.markers is None or m.name in self.markers]
        cohort = replace(cohort, markers=tuple(wanted))
        if self.method == "paper" and wanted:
            cohort = without_short_subjects(cohort)
        markers = tuple(marker for marker in wanted if _varies(cohort, marker.name))
        chosen = [each for each in cohort.covariates if each.name in self.covariates]
        covariates: tuple[Covariate, ...] = tuple(c for c in chosen if _varies(cohort, c.name))
        notes = [
            f"{name} is left out: it is empty, or the same for everyone."
            for name in [m.name for m in wanted if m not in markers]
            + [c.name for c in chosen if c not in covariates]
        ]
        if not markers:
            raise InputError("No marker has two different values among the subjects to be fitted.")
        if len(markers) > MAX_MARKERS:
            raise InputError(f"A fit takes up to {MAX_MARKERS} markers, not {len(markers)}.")
        cohort = replace(cohort, markers=markers, covariates=covariates)
        visits = cohort.visits
        has_value = visits[cohort.marker_names].notna().any(axis=1)
        if not has_value.all():
            cohort = cohort.where(has_value.groupby(visits["subject"]).transform("any"), NO_VALUES)
        seen = visits.loc[has_value, "subject"]
        if seen.nunique() < 2 or not seen.duplicated().any():
            raise InputError(
                "A progression model needs several subjects, and some with values at two visits."
            )
        return cohort, notes


def _require(names: Sequence[str], known: Sequence[str], kind: str) -> None:
    for name in names:
        if name not in known:
            has = f"Its {kind}s are {', '.join(known)}." if known else "It has none."
            raise InputError(f"The cohort has no {kind} named {name}. {has}")


def _varies(cohort: Cohort, name: str) -> bool:
    return cohort.visits[name].nunique() > 1
