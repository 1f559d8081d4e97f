"""What a comparison of groups found, as tables and as sentences for a paper."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from dps_core.cohort.names import joined_with_and
from dps_core.dps.estimation.exposure import Kind

EARLIER, AHEAD = "years earlier", "years ahead at entry"
FASTER, SAVED = "percent faster", "months saved"
NOT_AN_EFFECT = "The groups were not randomised, so this is an association, and not an effect."
SIDES = {
    EARLIER: ("later", "earlier"),
    AHEAD: ("behind", "ahead"),
    FASTER: ("slower", "faster"),
    SAVED: ("lost", "saved"),
}

_TABLES = ("table", "markers", "courses")
_LEVEL = 0.05


@dataclass(frozen=True)
class GroupComparison:
    """Every interval here is a 95% interval. It holds no subject's ID or values."""

    group: str
    kind: Kind
    adjusted_for: tuple[str, ...]
    has_ages: bool
    subjects: int
    sizes: dict[str, int]  # subjects by group, the reference first; none for a number
    years: float  # of treatment, over which months are saved
    reference: str  # which is reached so many years earlier
    table: pd.DataFrame  # `contrast`, `measure`, `estimate`, `low`, `high` and `p`
    markers: pd.DataFrame  # the same with `marker`, in its units, and by plain regression
    courses: pd.DataFrame  # `group`, `years` since entry, the mean `score`, `low` and `high`

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {name: vars(self)[name].to_dict("list") for name in _TABLES}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        given = fields | {name: pd.DataFrame(fields[name]) for name in _TABLES}
        return replace(cls(**given), adjusted_for=tuple(fields["adjusted_for"]))

    @property
    def period(self) -> str:
        return "1 year" if self.years == 1 else f"{self.years:g} years"

    def sentences(self) -> list[str]:
        """For a paper."""
        others = ["age at entry" if name == "age" else name for name in self.adjusted_for]
        adjusted = f", adjusted for {joined_with_and(others)}" if others else ""
        told = []
        for contrast, rows in self.table.groupby("contrast", sort=False):
            found = "; ".join(self._phrase(**row) for row in rows.iloc[:, 1:].to_dict("records"))
            told.append(f"For {contrast}, among {self.subjects:,} subjects{adjusted}: {found}.")
        if (self.table["p"] >= _LEVEL).all():
            told.append(self._nothing_clear())
        return told if self.kind == "randomised" else [*told, NOT_AN_EFFECT]

    def _nothing_clear(self) -> str:
        clear = self.markers.loc[self.markers["p"] * len(self.markers) < _LEVEL, "marker"]
        if clear.empty:
            return "No difference is clear: every interval includes zero."
        names = joined_with_and([*clear.unique()])
        return (
            "No difference in time is clear, but by plain regression the groups differ in "
            f"{names}. That may be a difference of size, and not of speed."
        )

    def _phrase(self, measure: str, estimate: float, low: float, high: float, p: float) -> str:
        places, unit = decimals(measure, low, high), "%" * (measure == FASTER)
        size, side = f"{abs(estimate):.{places}f}{unit}", SIDES[measure][estimate >= 0]
        words = {
            EARLIER: f"subjects reached {self.reference} {size} years {side}",
            AHEAD: f"at entry they were {size} years {side}" + ", for their age" * self.has_ages,
            FASTER: f"progression was {size} {side}",
            SAVED: f"{size} months were {side} in {self.period}",
        }[measure]
        first, last = (f"{abs(end):.{places}f}{unit}" for end in sorted((low, high), key=abs))
        if low < 0 < high:
            ends = (f"{abs(end):.{places}f}{unit} {SIDES[measure][end > 0]}" for end in (low, high))
            first, last = ends
        chance = "p < 0.001" if p < 0.001 else f"p = {p:.2g}"
        return f"{words} (95% CI {first} to {last}, {chance})"


def decimals(measure: str, low: float, high: float) -> int:
    """The usual number, or more for a narrow interval, as of an effect by the unit."""
    return max(int(measure != FASTER), -math.floor(math.log10(max(high - low, 1e-9) / 4)))
