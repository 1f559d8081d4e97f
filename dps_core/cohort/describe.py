"""A cohort in tables, for a researcher who has not fitted anything yet."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from dps_core.cohort.cohort import Cohort, Covariate, Marker
from dps_core.cohort.names import listed

BASELINE_YEARS = 0.25
MOST_CORRELATED = 5000  # subjects

_MOST_PERIODS = 12


def one_line(cohort: Cohort) -> str:
    subjects, visits = cohort.visits["subject"].nunique(), len(cohort.visits)
    parts = {
        "Markers": listed(cohort.marker_names, 50),
        "Covariates": listed((covariate.name for covariate in cohort.covariates), 50),
        "Diagnoses": " < ".join(cohort.diagnoses),
    }
    said = [f"{title}: {names}." for title, names in parts.items() if names]
    size = f"{subjects:,} subject{'s' * (subjects != 1)}, {visits:,} visit{'s' * (visits != 1)}."
    return " ".join([size, *said])


def years_since_entry(cohort: Cohort) -> pd.Series:
    return cohort.visits["age"] - cohort.visits.groupby("subject")["age"].transform("first")


def subject_table(cohort: Cohort) -> pd.DataFrame:
    """A row a subject, by ID: visits, entry, follow-up, and the first and last diagnosis."""
    groups = cohort.visits.groupby("subject")
    table = groups["age"].agg(visits="size", entry="first", follow_up="last")
    table["follow_up"] -= table["entry"]
    if cohort.diagnoses:
        table = table.join(groups["diagnosis"].agg(["first", "last"]))
    return table


def at_entry(cohort: Cohort) -> pd.DataFrame:
    """Each subject's first value of each column within their first months."""
    return cohort.visits[years_since_entry(cohort) <= BASELINE_YEARS].groupby("subject").first()


def baseline_table(cohort: Cohort) -> pd.DataFrame:
    """The usual first table of a paper, with a column for each diagnosis at entry."""
    entry, subjects = (each(cohort).reset_index(drop=True) for each in (at_entry, subject_table))
    groups = {"All": np.ones(len(entry), bool)}
    if cohort.diagnoses:
        named = {name: (entry["diagnosis"] == name).to_numpy() for name in cohort.diagnoses}
        named["No diagnosis"] = entry["diagnosis"].isna().to_numpy()
        groups = {name: members for name, members in named.items() if members.any()} | groups

    def row(title: str, values: pd.Series, summary: Callable[[pd.Series], str]) -> list[str]:
        known = (values[members].dropna() for members in groups.values())
        cells = [summary(group) if len(group) else "–" for group in known]
        return [title, *cells, f"{values.isna().sum():,}"]

    def numbers(title: str, values: pd.Series, fewest_digits: int = 0) -> list[str]:
        return row(title, values, partial(_mean_and_sd, digits=max(_digits(values), fewest_digits)))

    def level(title: str, values: pd.Series, value: object) -> list[str]:
        return row(f"{title}: {value}", (values == value).where(values.notna()), _share)

    rows = [row("Subjects", subjects["visits"], lambda group: f"{len(group):,}")]
    rows += [numbers("Age (years)", entry["age"], 1)] if cohort.time_is_age else []
    rows += [numbers("Visits", subjects["visits"], 1)]
    rows += [numbers("Follow-up (years)", subjects["follow_up"], 1)]
    variables: list[Marker | Covariate] = [*cohort.markers, *cohort.covariates]
    for each in variables:
        values, title = entry[each.name], each.label or each.name
        column = cohort.visits[each.name]
        binary = ((column == 0) | (column == 1) | column.isna()).all()
        levels = getattr(each, "levels", ()) or [1] * int(binary)
        rows += [level(title, values, value) for value in levels]
        rows += [] if levels else [numbers(title + f" ({each.unit})" * bool(each.unit), values)]
    return pd.DataFrame(rows, columns=["At entry", *groups, "Not recorded"])


def _digits(values: pd.Series) -> int:
    """The decimals that give the SD two figures."""
    mean, sd = np.nan_to_num([values.mean(), values.std()])
    return max(0, 1 - int(np.floor(np.log10(sd if sd > 1e-6 * abs(mean) else abs(mean) or 1.0))))


def _mean_and_sd(values: pd.Series, digits: int) -> str:
    sd = f" ({values.std():,.{digits}f})" if len(values) > 1 else ""
    return f"{values.mean():,.{digits}f}{sd}".replace("-", "−")


def _share(holds: pd.Series) -> str:
    return f"{int(holds.sum()):,} ({holds.sum() / len(holds):.0%})"


def missingness(cohort: Cohort) -> tuple[pd.DataFrame, pd.Series]:
    """The share of visits that lack each marker in each period since entry, and their number."""
    years = years_since_entry(cohort)
    steps = (0.25, 0.5, 1, 2, 5)
    step = next((step for step in steps if years.max() <= _MOST_PERIODS * step), 10)
    groups = cohort.visits[cohort.marker_names].isna().groupby((years / step).round() * step)
    return groups.mean().T, groups.size()


def correlations(cohort: Cohort, names: Sequence[str]) -> pd.DataFrame:
    """Spearman's correlations at entry, so that each subject counts once."""
    entry = at_entry(cohort)[list(names)]
    sample = entry.sample(min(len(entry), MOST_CORRELATED), random_state=0)
    return sample.corr("spearman", min_periods=10)


def transitions(cohort: Cohort) -> pd.DataFrame:
    """How often each diagnosis (row) is followed by each (column) at the next diagnosed visit."""
    visits = cohort.visits[["subject", "diagnosis"]].dropna()
    codes = pd.Index(cohort.diagnoses).get_indexer(visits["diagnosis"])
    same = (visits["subject"] == visits["subject"].shift()).to_numpy()[1:]
    counts = np.zeros((len(cohort.diagnoses),) * 2, int)
    np.add.at(counts, (codes[:-1][same], codes[1:][same]), 1)
    return pd.DataFrame(counts, index=cohort.diagnoses, columns=cohort.diagnoses)


def find_subjects(cohort: Cohort, text: str) -> pd.DataFrame:
    """The rows of `subject_table` whose ID or diagnosis holds `text`, an exact ID first."""
    table, text = subject_table(cohort).reset_index(), text.strip()
    words = table.select_dtypes(exclude="number")
    found = words.apply(lambda column: column.str.contains(text, case=False, regex=False))
    table = table[found.any(axis=1)]
    ids = table["subject"]
    stems = pd.factorize(ids.str.rstrip("0123456789"), sort=True)[0]
    return table.iloc[np.lexsort((ids.str.len(), stems, ids != text))]  # and 2 before 10
