"""Stepwise covariate search by the change in the objective function, at p < 0.001.

One pass over the patients gives every candidate's score statistic, which foretells its change.
Only the promising ones are refitted, and a covariate enters or leaves by the refit alone.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import chdtrc

from dps_core.dot.covariates import effects_of
from dps_core.dot.effects import Effect
from dps_core.dot.likelihood import Likelihood, Maximum
from dps_core.dot.parameters import Target
from dps_core.dot.search_step import SearchStep
from dps_core.progress import Progress

SIGNIFICANCE = 0.001
_WORTH_A_REFIT = 0.03
_FEWEST_REFITS, _MOST_REFITS = 3, 6
_RIVAL_SHARE = 0.6  # of the best foretold fall: a candidate below it waits for a later step
_TOLERANCE = 0.02

Relation = tuple[Target, str]


class _Try(NamedTuple):
    relation: Relation
    maximum: Maximum
    change: float
    degrees_of_freedom: int
    p_value: float


def search(
    start: Maximum, names: Sequence[str], targets: Sequence[Target], progress: Progress
) -> tuple[Maximum, tuple[SearchStep, ...]]:
    """Add the best covariate while one is significant, then remove those that no longer are."""
    study, kept = start.likelihood.study, _relations(start)
    offers = {
        each: effects_of(study, *each) for each in product(targets, names) if each not in kept
    }
    current, steps = start, list[SearchStep]()
    actions: tuple[Literal["add", "remove"], ...] = ("add", "remove")
    for action in actions:
        while True:
            number = steps[-1].step + 1 if steps else 1
            progress(1 - 0.8**number, f"Searching for covariates, step {number}")
            tries = _additions(current, offers) if action == "add" else _removals(current, kept)
            ranked = sorted(tries, key=lambda each: (each.p_value, each.change))
            ranked = ranked if action == "add" else ranked[::-1]
            moves = bool(ranked) and (ranked[0].p_value < SIGNIFICANCE) == (action == "add")
            steps += [
                SearchStep(
                    step=number,
                    action=action,
                    target=each.relation[0],
                    covariate=each.relation[1],
                    ofv=each.maximum.ofv,
                    change=each.change,
                    degrees_of_freedom=each.degrees_of_freedom,
                    p_value=each.p_value,
                    accepted=moves and each is ranked[0],
                )
                for each in ranked
            ]
            if not moves:
                break
            current = ranked[0].maximum.refined()
    return current, tuple(steps)


def _relations(maximum: Maximum) -> list[Relation]:
    return list(dict.fromkeys((e.target, e.covariate) for e in maximum.population.effects))


def _additions(current: Maximum, offers: dict[Relation, list[Effect]]) -> Iterator[_Try]:
    present, effects = _relations(current), current.population.effects
    offers = {relation: terms for relation, terms in offers.items() if relation not in present}
    widest = _with(current, (*effects, *(term for terms in offers.values() for term in terms)))
    here, known = widest(widest.start), len(current.likelihood.free)
    information, names = here.information(), widest.free_names
    foretold = {}
    for relation, terms in offers.items():
        rows = [*range(known), *(names.index(term.name) for term in terms)]
        step = np.linalg.solve(information[np.ix_(rows, rows)], here.gradient[rows])
        fall = here.gradient[rows] @ step
        foretold[relation] = fall, chdtrc(len(terms), fall)
    ranked = sorted(offers, key=lambda each: (foretold[each][1], -foretold[each][0]))
    has_winner = False
    for rank, relation in enumerate(ranked[:_MOST_REFITS]):
        fall, p_value = foretold[relation]
        outclassed = has_winner and fall < _RIVAL_SHARE * foretold[ranked[0]][0]
        if not outclassed and (rank < _FEWEST_REFITS or p_value < _WORTH_A_REFIT):
            tried = _compare(relation, current, _with(current, (*effects, *offers[relation])))
            has_winner |= tried.p_value < SIGNIFICANCE
            yield tried


def _removals(current: Maximum, kept: list[Relation]) -> Iterator[_Try]:
    effects = current.population.effects
    for relation in _relations(current):
        if relation not in kept:
            others = tuple(each for each in effects if (each.target, each.covariate) != relation)
            narrower = _with(current, others)
            yield _compare(relation, current, narrower)


def _with(current: Maximum, effects: tuple[Effect, ...]) -> Likelihood:
    return current.likelihood.changed(population=current.population.with_effects(effects))


def _compare(relation: Relation, current: Maximum, other: Likelihood) -> _Try:
    found = other.maximum(tolerance=_TOLERANCE)
    added, change = len(other.free) - len(current.likelihood.free), found.ofv - current.ofv
    p_value = float(chdtrc(abs(added), max(-change if added > 0 else change, 0.0)))
    return _Try(relation, found, change, abs(added), p_value)
