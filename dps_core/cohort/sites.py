"""Studies whose sites each number their own subjects, so that an ID alone names nobody."""

import numpy as np
import pandas as pd

from dps_core.cohort.mapping import Question
from dps_core.cohort.names import label_key, listed
from dps_core.cohort.rows import Rows


def name_subjects_by_site(rows: Rows, name: str) -> None:
    """Make each ID `site/ID`. A row with no site is of the only site that has its ID."""
    seen = _sites_of_rows(rows, name)
    pairs = seen.drop_duplicates(["subject", "site"])
    only = pairs.drop_duplicates("subject", keep=False).set_index("subject")["site"]
    every_row = pd.DataFrame({"subject": rows.subject})
    sites = seen["site"].reindex(every_row.index).fillna(every_row["subject"].map(only))
    rows.drop(sites.isna().to_numpy(), f"no {name}", fault=True)
    ids = sites[rows.live].to_numpy(object) + "/" + rows.subjects[rows.subject[rows.live]]
    codes, names = pd.factorize(ids, sort=True)
    rows.subjects, rows.subject = names, np.full(len(rows), -1)
    rows.subject[rows.live] = codes


def check_ids_across_sites(rows: Rows, name: str) -> None:
    """A few subjects move. Where most of a site's IDs are at another too, they may be others."""
    pairs = _sites_of_rows(rows, name).drop_duplicates(["subject", "site"])
    shared = pairs["subject"].duplicated(keep=False)
    if not shared.any():
        return
    subjects = pairs.loc[shared, "subject"]
    lines = listed(rows.lines[subjects.index[subjects == subjects.iloc[0]]], 3)
    share = f"{subjects.nunique():,} of the {pairs['subject'].nunique():,} IDs"
    found = f'"{name}" differs between the rows of {share} (such as lines {lines}).'
    if (shared.groupby(pairs["site"]).mean() > 0.5).any():
        question = f"{found} Is an ID at two sites two different people, or the same person?"
        raise Question(question, "site", [name, ""])
    rows.notes.append(f"{found} Each is taken for one person who moved.")


def _sites_of_rows(rows: Rows, name: str) -> pd.DataFrame:
    """The `subject` and `site` of each row that names a site. A site has one spelling."""
    column = rows.columns[name].cells(~rows.columns[name].is_among([""]))
    spelt = {label_key(text): text for text in sorted(column.spellings, reverse=True)}
    sites = np.array([spelt[label_key(text)] for text in column.spellings], object)
    table = {"subject": rows.subject[column.rows], "site": sites[column.codes]}
    return pd.DataFrame(table, index=column.rows)
