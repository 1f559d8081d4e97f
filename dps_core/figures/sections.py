"""What is said about a fitted model, in a form that both a page and the HTML report can show."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import pandas as pd
from plotly.graph_objects import Figure


@dataclass(frozen=True)
class Notice:
    text: str
    tone: Literal["good", "info", "warning"] = "info"
    points: Sequence[str] = ()  # a list under the text


@dataclass(frozen=True)
class Chart:
    name: str  # unique in a report; names the downloaded file
    title: str
    figure: Figure
    caption: str = ""


@dataclass(frozen=True)
class Table:
    title: str
    rows: pd.DataFrame  # already formatted, and short; its index is not shown
    caption: str = ""


Block = str | Notice | Chart | Table
"""A `str` is a paragraph. All text is plain, never markup."""


@dataclass(frozen=True)
class Section:
    name: str
    title: str
    blocks: Callable[[], Sequence[Block]]  # called only when the section is shown


@dataclass(frozen=True)
class Contents:
    """Sections name no subject, since a report gets passed on. The `exports` beside it may."""

    sections: Sequence[Section]
    exports: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # by file and sheet name
