"""The paper's counts of slow and fast progressors, from the table of fitted patients."""

from collections.abc import Sequence

import pandas as pd

CONTROLS = "Controls"
"""Stands for their diagnosis, where patients entered with the same one."""

FEWEST_IN_CLASS = 10
"""Patients, for a model of slow against fast."""


def slow_by_diagnosis(patients: pd.DataFrame, diagnoses: Sequence[str]) -> pd.DataFrame:
    """By first diagnosis, then in all: the `count` who are slow, `of` so many."""
    slow = patients["p_slow"] > 0.5
    groups = {name: slow[patients["diagnosis"] == name] for name in diagnoses}
    return _counts({**groups, "All patients": slow})


def agreement(patients: pd.DataFrame, held_out: pd.DataFrame | None) -> pd.DataFrame:
    """Among those who entered mild: how often entry covariates give the class that visits do."""
    slow, mild = patients["p_slow"] > 0.5, patients["mild"]
    guesses = _guesses(patients, held_out)
    hits = {name: (guess[mild] > 0.5)[guess.notna()] for name, guess in guesses.items()}
    hits = {name: guess == slow[guess.index] for name, guess in hits.items()}
    return _counts(hits | {"Always the commoner class": slow[mild] == (slow[mild].mean() > 0.5)})


def conversions(patients: pd.DataFrame, held_out: pd.DataFrame | None) -> pd.DataFrame:
    """Among those who entered mild: who is called fast, by whether they `converted`."""
    sources = {"All visits": patients["p_slow"], **_guesses(patients, held_out)}
    tables = []
    for converted in (True, False):
        among = patients["mild"] & (patients["converted"] == converted)
        fast = {name: chance[among].dropna() <= 0.5 for name, chance in sources.items()}
        tables.append(_counts(fast).assign(converted=converted))
    return pd.concat(tables)


def _guesses(patients: pd.DataFrame, held_out: pd.DataFrame | None) -> dict[str, pd.Series]:
    guesses = {"Entry covariates": patients["p_slow_at_entry"]}
    if held_out is not None:
        guesses["Entry covariates, cross-validated"] = held_out["p_slow_at_entry"]
    return guesses


def _counts(groups: dict[str, pd.Series]) -> pd.DataFrame:
    rows = {name: (int(each.sum()), len(each)) for name, each in groups.items() if len(each)}
    return pd.DataFrame(rows.values(), index=list(rows), columns=["count", "of"])
