"""Known scales, and whether a column that bears such a name really is one."""

import re
import tomllib
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from dps_core.cohort.cohort import Marker
from dps_core.cohort.names import key
from dps_core.cohort.rows.codes import USUAL_CODES
from dps_core.cohort.tables.columns import Mask
from dps_core.records import Floats

_WITH_RANGE = re.compile(r"(.+?)\s*[(\[]?\s*(?:0\s*(?:-|–|to)|/|out of|max\.?)\s*(\d+)\s*[)\]]?")
_WITH_UNIT = re.compile(r"(.+?)\s*[(\[]((?:[mc]m[3³]|ml|[pnµμu]g/m?l|s))[)\]]", re.IGNORECASE)
_LEAST_VOLUME = 500.0  # mm³


class Scale(NamedTuple):
    """What scales.toml says of a name."""

    marker: Marker
    ceilings: Sequence[float] = ()  # of its versions, if the name does not say which
    most: float | None = None  # that any version can give
    typical: Sequence[float] | None = None  # where most values lie, if it has no fixed range
    region: bool = False  # if the name says where, and not what was measured there

    @property
    def widest(self) -> Marker:
        return self.marker.model_copy(update={"upper": self.marker.upper or self.most})

    def contradiction(self, values: Floats) -> str | None:
        """How `values` show that they are not on this scale. A few slips or codes do not."""
        marker = self.widest
        values = values[~np.isnan(values)]
        values = values[~(outside(marker, values) & np.isin(values, USUAL_CODES))]
        if not len(values):
            return None
        top = marker.upper or max(self.typical or [0])
        if top > 2 and values.min() >= 0 and values.max() <= 1 and (values * 2 % 1).any():
            return "its values all lie between 0 and 1"
        if self.typical and ((values < self.typical[0]) | (values > self.typical[1])).mean() > 0.25:
            return f"many of its values are not {self.typical[0]:g} to {self.typical[1]:g}"
        strays = values[outside(marker, values)]
        share, distinct = len(strays) / len(values), np.unique(strays)
        continuous = share > 0.01 and np.count_nonzero(distinct * 2 % 1) >= 5
        if continuous or share > 0.5 or (share > 0.25 and len(distinct) >= 3):
            return f"{share:.0%} of its values are not {range_of(marker)}"
        return None

    def version_for(self, values: Floats) -> Marker:
        """With the ceiling of a version, if the highest values pile up at one.

        A region has a direction only if its values are those of a volume in mm³.
        """
        top = np.fmax.reduce(values, initial=-np.inf)
        if self.region and top < _LEAST_VOLUME:
            return self.marker.model_copy(update={"worsens": None})
        if top in self.ceilings and np.count_nonzero(values == top) > 1:
            return self.marker.model_copy(update={"upper": float(top)})
        return self.marker


@cache
def _scales() -> list[tuple[re.Pattern[str], Scale]]:
    facts = tomllib.loads(files(__package__).joinpath("scales.toml").read_text("utf-8"))
    scales = []
    for fields in facts["scales"]:
        names = re.compile(f"(?:{fields.pop('names')})(?:total|tot|score|points)*")
        own = {name: fields.pop(name) for name in Scale._fields if name in fields}
        scales.append((names, Scale(Marker(name="", **fields), **own)))
    return scales


@lru_cache(maxsize=32_768)
def scale_named(name: str) -> Scale | None:
    """The scale that a column's name points to. A range or a unit after the name must suit it."""
    found, stated = _named(name), dict[str, object](name=name)
    if not found and (parts := _WITH_RANGE.fullmatch(name)) and (found := _named(parts[1])):
        upper = stated["upper"] = float(parts[2])
        if found.marker.lower != 0 or upper not in (found.marker.upper, *found.ceilings):
            return None
    if not found and (parts := _WITH_UNIT.fullmatch(name)) and (found := _named(parts[1])):
        unit = stated["unit"] = parts[2]
        if found.marker.unit != unit and (found.marker.upper is not None or found.marker.unit):
            return None
        found = found._replace(typical=None, region=False)
    return found and found._replace(marker=found.marker.model_copy(update=stated))


def known_scale(name: str) -> Marker | None:
    """What a column's name alone says of it."""
    scale = scale_named(name)
    return scale.marker if scale else None


def possible(marker: Marker) -> Marker:
    """`marker`, with the widest range of its scale if its version is not known."""
    scale = scale_named(marker.name)
    if scale and marker.upper is None and marker.label == scale.marker.label:
        return marker.model_copy(update={"upper": scale.most})
    return marker


def _named(name: str) -> Scale | None:
    return next((scale for names, scale in _scales() if names.fullmatch(key(name))), None)


def outside(marker: Marker, values: Floats) -> Mask:
    lower = -np.inf if marker.lower is None else marker.lower
    upper = np.inf if marker.upper is None else marker.upper
    return (values < lower) | (values > upper)


def range_of(marker: Marker) -> str:
    if marker.lower is not None and marker.upper is not None:
        return f"{marker.lower:g} to {marker.upper:g}"
    return f"{marker.lower:g} or more" if marker.upper is None else f"{marker.upper:g} or less"
