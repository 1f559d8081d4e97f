"""Equal follow-up for everyone, where only those who had an event have a time.

To censor the others at their last visit would leave only the dead at risk from then on. So the
events themselves show for how long after a last visit one would have been recorded.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from dps_core.records import Floats

LEAST_SLACK = 0.01  # years, for ages that were rounded

_FEWEST_EVENTS = 5  # to tell for how long they were traced
_OVERDUE = 1.5  # usual gaps between visits
_TRACED = 0.5  # of the events that the rate during the visits predicts
_BY_CHANCE = 3  # events


class Traced(NamedTuple):
    until: pd.Series  # by subject: the age up to which an event would have been recorded
    strays: pd.Index  # the subjects whose event came later, and so cannot count


def trace(
    seen: pd.DataFrame, events: pd.Series, zero: pd.Series | None = None, *, final: bool = True
) -> Traced | None:
    """`seen` has each `subject` and `visit`, and `zero` is each subject's age on one date.

    Events are `final` if nobody is seen after one. None if there are too few to tell.
    """
    visits = seen.dropna(subset="visit").drop_duplicates(["subject", "visit"]).sort_values("visit")
    each = visits.groupby("subject")["visit"]
    entry, last, gaps = each.min(), each.max(), each.diff().dropna()
    events = events.reindex(last.index)
    if events.count() < _FEWEST_EVENTS:
        return None
    start = entry if zero is None else zero.reindex(last.index).fillna(entry - (entry - zero).min())
    delay = (events - last).to_numpy()
    closing = np.fmax(events, last).sub(start).max() + start
    room = (closing - last).to_numpy()  # in which an event could be in the data
    had = ~np.isnan(delay)
    attended = float((np.fmin(events, last) - entry).sum())

    # Visits that follow each other closely, such as a scan and a test, are one round.
    rounds = gaps[gaps > gaps.quantile(0.9) / 4]
    gap = float(rounds.median()) if final and len(rounds) else 0.0
    overdue = max(_OVERDUE * gap, rounds.quantile(0.95)) if gap else 0.0
    # The study's visits ended before these subjects' next one was due.
    finished = (last - start + gap > (last - start).max()).to_numpy()
    # A subject who left was lost at some time before the next visit, on average halfway.
    usual = np.where(finished, 0, gap / 2)
    counted = np.where(finished, 0, overdue)
    on_time = delay <= counted
    attended += np.where(on_time, delay.clip(0), usual).sum()
    rate = on_time.sum() / attended if attended else 0.0

    extra, strays = usual.copy(), np.zeros(len(last), bool)
    for group, since in ((finished, 0.0), (~finished, overdue)):
        window = _window(delay[group], np.fmin(delay, room)[group], since, rate)
        if window > since:
            extra[group] = window + LEAST_SLACK
        strays |= group & had & (delay > window + LEAST_SLACK)
    return Traced(last + np.fmin(extra, room), last.index[strays])


def _window(delays: Floats, spans: Floats, since: float, rate: float) -> float:
    """The delay after a last visit up to which events go on being recorded; at least `since`.

    `spans` are the years for which each subject could have been at risk after that visit.
    """
    ends = np.append(since, np.sort(delays[delays > since]))
    spans = np.sort(spans[spans > since] - since)
    shorter = np.searchsorted(spans, ends - since)
    at_risk = np.append(0, spans.cumsum())[shorter] + (len(spans) - shorter) * (ends - since)
    surplus = np.arange(len(ends)) - _TRACED * rate * at_risk
    best = int(surplus.argmax())
    return float(ends[best if surplus[best] - surplus[-1] > _BY_CHANCE else -1])
