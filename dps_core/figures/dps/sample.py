"""Which subjects a figure draws, and how far its axes reach."""

import numpy as np
import plotly.graph_objects as go

from dps_core.dps.scored import Scored
from dps_core.figures.panels import add_footnote
from dps_core.records import Floats, Ints

MAX_SUBJECTS = 2000


def shown_subjects(scored: Scored, max_values: float = np.inf) -> Ints:
    placed = np.flatnonzero(scored.placed)
    values = np.isfinite(scored.values(slice(None))).sum()
    count = int(max(min(MAX_SUBJECTS, max_values * len(scored.subjects) / values), 1))
    return np.sort(np.random.default_rng(0).permutation(placed)[:count])


def own_up(figure: go.Figure, shown: Ints, scored: Scored) -> str:
    """Words on who is not drawn. A sample is also named in the figure, which may be downloaded."""
    words = f" Unplaced subjects ({scored.unplaced:,}) are not drawn." if scored.unplaced else ""
    if len(shown) < (placed := scored.placed.sum()):
        add_footnote(figure, f"Random sample of {len(shown):,} of {placed:,} subjects")
        words += f" A random sample of {len(shown):,} of {placed:,} subjects is drawn."
    return words


def reach(values: Floats) -> Floats:
    """The range of `values`, less any stragglers that would squeeze the rest into a corner."""
    low, high = np.quantile(values, [0.025, 0.975])
    kept = values[(values >= 2 * low - high) & (values <= 2 * high - low)]
    return np.array([kept.min(), kept.max()])


def padded(ends: Floats) -> Floats:
    return ends + np.array([-0.04, 0.04]) * (np.ptp(ends) or 1.0)
