"""Everything that reading dropped, merged or blanked, with the reason and the line."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dps_core.cohort.names import is_identifying, listed
from dps_core.records import Ints

Action = Literal["row dropped", "row merged", "cell blanked", "row padded", "time estimated"]

EMPTY_ROW = "empty row"
NO_VISIT = "neither a time nor a marker's value"
MISSING_CODE = "missing code"
TEXT = "text in place of a number"
DOUBTFUL = "may have a decimal or a thousands mark"
CONFLICT = "conflicts with another row of the same visit"
REPORT_COLUMNS = ["line", "subject", "column", "value", "action", "reason"]


@dataclass(frozen=True)
class Finding:
    """One thing that happened to some rows. Only `values` may hold patient data."""

    action: Action
    reason: str
    rows: Ints
    column: str = ""
    values: NDArray[np.object_] | None = None
    fault: bool = False  # the data are wrong, and not merely absent or repeated
    lines: Ints | None = None  # of `rows`, if the column came from another table

    def lines_among(self, lines: Ints) -> Ints:
        return lines[self.rows] if self.lines is None else self.lines

    @property
    def loses_data(self) -> bool:
        return self.action in ("row dropped", "cell blanked") and self.reason != EMPTY_ROW

    @property
    def title(self) -> str:
        place = f" in {self.column}" if self.column else ""
        return f"{self.action}{place}: {self.reason}"


def exclusions(findings: list[Finding]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for finding in findings:
        if finding.loses_data:
            counts[finding.title] += len(finding.rows)
    return dict(counts)


def warnings(findings: list[Finding], lines: Ints) -> list[str]:
    """A sentence for each fault, with its first lines."""
    return [
        f"{finding.title[0].upper()}{finding.title[1:]} ({_lines(finding.lines_among(lines))})."
        for finding in findings
        if finding.fault or finding.action == "row padded"
    ]


def _lines(lines: Ints) -> str:
    distinct = np.unique(lines).tolist()
    return f"line{'s' * (len(distinct) > 1)} {listed(distinct, 6)}"


def report_table(findings: list[Finding], lines: Ints, subjects: pd.Categorical) -> pd.DataFrame:
    """One row for each row or cell. There can be millions, so text is held as categories."""
    sizes = [len(finding.rows) for finding in findings]
    rows = np.concatenate([np.empty(0, int), *(finding.rows for finding in findings)])

    def repeated(field: str) -> pd.Categorical:
        texts = pd.Categorical([getattr(finding, field) for finding in findings])
        return texts.take(np.repeat(np.arange(len(findings)), sizes))

    values = [
        np.full(size, "", object) if f.values is None or is_identifying(f.column) else f.values
        for f, size in zip(findings, sizes, strict=True)
    ]
    table = pd.DataFrame(
        {
            "line": np.concatenate([np.empty(0, int), *(f.lines_among(lines) for f in findings)]),
            "subject": subjects.take(rows),
            "value": pd.Categorical(np.concatenate([np.empty(0, object), *values])),
            **{field: repeated(field) for field in ("column", "action", "reason")},
        }
    )
    return table[REPORT_COLUMNS].sort_values("line", kind="stable", ignore_index=True)


def summarise(report: pd.DataFrame) -> pd.DataFrame:
    """A report's count and first lines for each action, column and reason."""
    groups = report.groupby(["action", "column", "reason"], observed=True)["line"]
    table = groups.agg(count="size", lines=lambda lines: listed(lines.unique()[:5], 5))
    more = np.where(groups.nunique() > 5, ", …", "")
    return table.assign(lines=table["lines"].astype(str) + more).reset_index()


def counts(findings: list[Finding]) -> list[str]:
    """A line for each kind of finding."""
    return [f"{len(finding.rows):,} × {finding.title}" for finding in findings]
