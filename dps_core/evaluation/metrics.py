"""Discrimination and calibration, for diagnoses and for events whose follow-up is censored."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from dps_core.records import Floats, Ints

Flags = NDArray[np.bool_]


def auc(risk: Floats, event: Flags, weights: Floats | None = None) -> float | None:
    """The chance that a case has a higher `risk` than a control; a tie counts as half."""
    weights = np.ones(len(risk)) if weights is None else weights
    ranks = np.unique(risk, return_inverse=True)[1]
    cases, controls = np.bincount(ranks, weights * event), np.bincount(ranks, weights * ~event)
    pairs = cases.sum() * controls.sum()
    return float(cases @ (np.cumsum(controls) - controls / 2) / pairs) if pairs else None


def multiclass_auc(probabilities: Floats, classes: Ints) -> float | None:
    """Hand and Till's (2001) mean over pairs of classes, as in the TADPOLE challenge."""
    areas = []
    for pair in combinations(np.unique(classes), 2):
        rows = np.isin(classes, pair)
        areas += [auc(probabilities[rows, one], classes[rows] == one) for one in pair]
    return float(np.mean(np.array(areas))) if areas else None


def balanced_accuracy(predicted: Ints, classes: Ints) -> float:
    """The mean, over the classes that occur, of the share that was named rightly."""
    return float(np.mean([np.mean(predicted[classes == one] == one) for one in np.unique(classes)]))


def risk_groups(risk: Floats, fewest: int) -> list[Ints]:
    """Positions by band of risk, with a band of under `fewest` joined to its neighbour."""
    bands = np.digitize(risk, [0.05, 0.2, 0.4, 0.6, 0.8, 0.95])
    groups: list[Ints] = []
    for band in np.unique(bands):
        groups.append(np.flatnonzero(bands == band))
        if len(groups) > 1 and len(groups[-2]) < fewest:
            groups[-2:] = [np.concatenate(groups[-2:])]
    if len(groups) > 1 and len(groups[-1]) < fewest:
        groups[-2:] = [np.concatenate(groups[-2:])]
    return groups


def censoring_weights(years: Floats, event: Flags, horizon: float) -> Floats:
    """One over the chance of having been followed until the outcome at `horizon` was known.

    Subjects who left earlier without an event weigh nothing. The weighted share of events
    is the Kaplan–Meier estimate.
    """
    times, position = np.unique(years, return_inverse=True)
    left, ended = np.bincount(position, ~event), np.bincount(position)
    # At a tie, events come first: they are not at risk of being censored.
    at_risk = len(years) - np.cumsum(ended) + left
    followed = np.concatenate([[1.0], np.cumprod(1 - left / np.maximum(at_risk, 1))])
    chance = followed[np.searchsorted(times, np.minimum(years, horizon))]
    known = event | (years >= horizon)
    return np.divide(1.0, chance, out=np.zeros(len(years)), where=known)


def event_rate(years: Floats, event: Flags, horizon: float) -> float:
    """The Kaplan–Meier estimate of the share with an event by `horizon`."""
    return float(np.mean(censoring_weights(years, event, horizon) * (event & (years <= horizon))))
