"""Dates as people write them. Whether the day or the month comes first is never guessed."""

import re
from collections.abc import Sequence
from datetime import date

import numpy as np
import pandas as pd

from dps_core.cohort.mapping import DateOrder, DateOrigin, Question, TimeUnit
from dps_core.cohort.names import key
from dps_core.cohort.tables.columns import Column, DecimalMarks, Mask
from dps_core.records import Floats

DAYS_A_YEAR = 365.25
UNITS = ("years", "months", "weeks", "days", "hours")

PER_YEAR = dict(zip(UNITS, (1, 12, DAYS_A_YEAR / 7, DAYS_A_YEAR, 24 * DAYS_A_YEAR), strict=True))
_UNIT_WORDS: dict[str, TimeUnit] = {
    "years?|yrs?|y": "years",
    "months?|mos?|mths?|m": "months",
    "weeks?|wks?": "weeks",
    "days?|d": "days",
    "hours?|hrs?|h": "hours",
}
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_CLOCK = r"(?:[ t_:,]+\d{1,2}:\d\d.*)?"
_EITHER_ORDER = re.compile(rf"(\d\d?)[-/. ]+(\d\d?)(?:[-/. ]+(\d{{4}})|[/.](\d\d)){_CLOCK}")
_SPELLINGS = [
    re.compile(pattern + _CLOCK)
    for pattern in (
        r"(?P<y>\d{4})[-/. ](?P<m>\d\d?|[a-z]{3,9})[-/. ](?P<d>\d\d?)",
        r"(?P<y>\d{4})[-/ ](?P<m>\d\d?|[a-z]{3,9})",
        r"(?P<y>(?:19|20)\d\d)(?:(?P<m>\d\d)(?P<d>\d\d))?",
        r"(?P<d>\d\d?)(?:st|nd|rd|th)?[-/. ]*(?P<m>[a-z]{3,9})[-/., ]*(?P<y>\d{4}|\d\d)",
        r"(?P<m>[a-z]{3,9})[-/. ]+(?P<d>\d\d?)(?:st|nd|rd|th)?[-/., ]+(?P<y>\d{4}|\d\d)",
        r"(?P<m>\d\d?|[a-z]{3,9})[-/. ]+(?P<y>\d{4})",
    )
]
_YEAR_POINT_MONTH = re.compile(r"\d{4}\.(0[1-9]|1[0-2])")
_DECIMAL_YEAR = re.compile(r"((?:19|20)\d\d)[.,](\d+)")
_WHOLE_YEAR = re.compile(r"(?:19|20)\d\d[.,]0+")  # as a column with blanks is often written
_ISO = re.compile(rf"(\d{{4}})-(\d\d)-(\d\d){_CLOCK}")
_BARE = re.compile(r"-?\d{1,5}(\.\d+)?")
_CODES = re.compile(r"-\d|-?(7+|8+|9+)|0")
_DAY_ZERO = {
    "excel": date(1899, 12, 30),
    "sas": date(1960, 1, 1),
    "stata": date(1960, 1, 1),
    "r": date(1970, 1, 1),
}
_MID_MONTH, _MID_YEAR = 15, (7, 1)


def unit_named(word: str) -> TimeUnit | None:
    return next(
        (unit for words, unit in _UNIT_WORDS.items() if re.fullmatch(words, key(word))), None
    )


def date_order(columns: Sequence[Column], stated: DateOrder | None) -> DateOrder:
    """The order that the dates prove, or else the one that the user stated."""
    texts = [text.lower() for column in columns for text in column.spellings]
    pairs = [(int(p[1]), int(p[2]), p[0]) for text in texts if (p := _EITHER_ORDER.fullmatch(text))]
    day_first = any(first > 12 >= second for first, second, _ in pairs)
    month_first = any(second > 12 >= first for first, second, _ in pairs)
    choices = ("day-first", "month-first")
    if day_first != month_first:
        proven: DateOrder = "day-first" if day_first else "month-first"
        if stated not in (None, proven):
            raise Question(f"Some dates can only be {proven}, not {stated}.", "date_order", choices)
        return proven
    if stated or all(first == second for first, second, _ in pairs):
        return stated or "day-first"
    problem = (
        "Some dates are day/month and others month/day."
        if day_first
        else "Every date is valid both as day/month and as month/day."
    )
    raise Question(f"{problem} Which comes first?", "date_order", choices)


def date_origin(columns: dict[str, Column], stated: DateOrigin | None) -> DateOrigin | None:
    """The program whose count of days the bare numbers among dates are, if that matters."""
    shares = {
        name: _bare_numbers(column)[column.codes[~column.is_among([""])]].mean()
        for name, column in columns.items()
        if not (column.date_origin or column.is_among([""]).all())
    }
    if stated or max(shares.values(), default=0) < 0.1:
        return stated
    sizes = np.abs(np.concatenate([c.numbers(DecimalMarks()).values for c in columns.values()]))
    if len(shares) == len(columns) and min(shares.values()) > 0.9 and np.nanmax(sizes) > 5000:
        return "sas"  # too large to be months, and only the differences are used
    raise Question(
        f'"{max(shares, key=lambda name: shares[name])}" has bare numbers for dates. Excel counts '
        "days from 1900, SAS and Stata from 1960, and R from 1970. Which wrote them?",
        "date_origin",
        list(_DAY_ZERO),
    )


def is_half_swapped(name: str, column: Column, stated: bool | None) -> bool:
    """Whether a spreadsheet took the day for the month, and left as text the dates above 12."""
    texts = [text.lower() for text in column.spellings]
    converted = [(int(p[2]), int(p[3])) for text in texts if (p := _ISO.fullmatch(text))]
    left = [max(int(p[1]), int(p[2])) for text in texts if (p := _EITHER_ORDER.fullmatch(text))]
    if min(left, default=0) <= 12 or max((day for _, day in converted), default=13) > 12:
        return False
    if stated is None and any(month != day for month, day in converted):
        raise Question(
            f'In "{name}", every true date has a day up to 12, and every date that is text has one '
            "above. A spreadsheet does that when it takes days for months. Swap them back?",
            "swapped_dates",
            ("yes", "no"),
        )
    return bool(stated)


def day_numbers(
    column: Column, order: DateOrder, origin: DateOrigin | None = None, swapped: bool = False
) -> Floats:
    """Each cell as a count of days; NaN where it is not a date."""
    texts = [text.lower() for text in column.spellings]
    if all(map(_YEAR_POINT_MONTH.fullmatch, texts)):  # and so no decimal years
        texts = [text.replace(".", "-") for text in texts]
    if all(_WHOLE_YEAR.fullmatch(text) for text in texts if _DECIMAL_YEAR.fullmatch(text)):
        texts = [text[:4] if _WHOLE_YEAR.fullmatch(text) else text for text in texts]
    if swapped:
        texts = [_ISO.sub(r"\1-\3-\2", text) for text in texts]
    days = np.array([_day_number(text, order) for text in texts], float)
    zero = _DAY_ZERO.get(origin or column.date_origin)
    for i in np.flatnonzero(_bare_numbers(column)):
        count = np.floor(float(column.spellings[i]))
        days[i] = zero.toordinal() + count if zero and (origin or count >= 1000) else np.nan
    return days[column.codes]


def _bare_numbers(column: Column) -> Mask:
    """The spellings that are counts, and neither years nor missing codes."""
    values = np.array(
        [
            float(t) if _BARE.fullmatch(t) and not _CODES.fullmatch(t) else np.nan
            for t in column.spellings
        ]
    )
    years = (values > 1850) & (values < 2200)
    counts = ~np.isnan(values) & ~years
    return counts | (years & (counts.sum() > years.sum()))


def has_short_years(column: Column) -> bool:
    return any(re.fullmatch(r"(?!.*\d{4}).*\D\d\d", text) for text in column.spellings)


def coarseness(days: Floats) -> Floats:
    """In years, how far each date may be out: one that was given with no day or month shows it."""
    known = pd.to_datetime(days - _DAY_ZERO["r"].toordinal(), unit="D", errors="coerce")
    mid_year = (known.month == _MID_YEAR[0]) & (known.day == _MID_YEAR[1])
    return np.select([mid_year, known.day == _MID_MONTH], [0.51, 0.05], 1 / DAYS_A_YEAR)


def month_numbers(days: Floats) -> Floats:
    """A count of the calendar's months."""
    since_1970 = (np.nan_to_num(days) - _DAY_ZERO["r"].toordinal()).astype("datetime64[D]")
    return np.where(np.isnan(days), np.nan, since_1970.astype("datetime64[M]").astype(float))


def days_from_parts(year: Floats, month: Floats, day: Floats | None = None) -> Floats:
    """A day that is not known is the middle of its month, and a month, the middle of its year."""
    day = np.full(len(year), _MID_MONTH) if day is None else np.nan_to_num(day, nan=_MID_MONTH)
    parts = np.column_stack([year, month, day])
    parts[np.isnan(month), 1:] = _MID_YEAR
    whole = np.clip(np.nan_to_num(parts), 0, 9999).astype(int)
    packed, codes = np.unique(whole @ [10**8, 10**4, 1], return_inverse=True)
    days = [_ordinal(n // 10**8, n // 10**4 % 10**4, n % 10**4) for n in packed.tolist()]
    return np.array(days, float)[codes]


def _day_number(text: str, order: DateOrder) -> float:
    if parts := _EITHER_ORDER.fullmatch(text):
        day, month = (parts[1], parts[2]) if order == "day-first" else (parts[2], parts[1])
        return _ordinal(_year(parts[3] or parts[4]), int(month), int(day))
    for spelling in _SPELLINGS:
        if parts := spelling.fullmatch(text):
            year, month, day = _year(parts["y"]), parts["m"], parts.groupdict().get("d")
            if not month:
                return _ordinal(year, *_MID_YEAR)
            return _ordinal(year, _month(month), int(day or _MID_MONTH))
    if parts := _DECIMAL_YEAR.fullmatch(text):
        return _ordinal(int(parts[1]), 1, 1) + 365.25 * float(f"0.{parts[2]}")
    return np.nan


def _year(text: str) -> int:
    if len(text) == 4:
        return int(text)
    return int(text) + (2000 if 2000 + int(text) <= date.today().year + 20 else 1900)


def _month(text: str) -> int:
    return (
        int(text) if text.isdigit() else _MONTHS.index(text[:3]) + 1 if text[:3] in _MONTHS else 0
    )


def _ordinal(year: int, month: int, day: int) -> float:
    try:
        return date(year, month, day).toordinal() if 1850 < year < 2200 else np.nan
    except ValueError:
        return np.nan
