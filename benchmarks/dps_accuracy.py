"""Forecasts from two visits, on fixed and new splits: `python -m benchmarks.dps_accuracy`."""

import sys

import numpy as np
import pandas as pd

from benchmarks.scoring import SPLITS, coverage, error, markers_of, split_tables
from dps_core import fit_dps, read_cohort
from dps_core.evaluation.baselines import MixedModel


def measure(train: pd.DataFrame, history: pd.DataFrame, future: pd.DataFrame) -> list[float]:
    """Our error, our coverage and the mixed model's error."""
    ours = fit_dps(read_cohort(train)).forecast(history, future[["subject", "age"]])
    mixed = {m: MixedModel.fit(train, m).forecast(history, future) for m in markers_of(train)}
    return [
        error(ours, future, train),
        coverage(ours, future),
        error(pd.DataFrame(mixed), future, train),
    ]


def resplit(whole: pd.DataFrame, seed: int) -> list[pd.DataFrame]:
    subjects = np.random.default_rng(seed).permutation(whole["subject"].unique())
    trained = whole["subject"].isin(subjects[: int(0.7 * len(subjects))])
    early = whole.groupby("subject").cumcount() < 2
    parts = trained, ~trained & early, ~trained & ~early
    return [whole[rows].reset_index(drop=True) for rows in parts]


def main(repeats: int = 20) -> None:
    for name in sorted(each.name for each in SPLITS.iterdir()):
        tables = split_tables(name)
        ours, covered, _ = measure(*tables)
        leaspy, mixed = (
            error(peer, tables[2], tables[0]) for peer in split_tables(name, ("leaspy", "mixed"))
        )
        print(
            f"{name}: error {ours:.4f}, Leaspy {leaspy:.4f}, mixed {mixed:.4f}; "
            f"coverage {covered:.1%}"
        )
        whole = pd.concat(tables).sort_values(["subject", "age"])
        ours, covered, mixed = np.transpose(
            [measure(*resplit(whole, seed)) for seed in range(repeats)]
        )
        gain = 1 - ours / mixed
        print(
            f"  {repeats} new splits: error {ours.mean():.4f}, below the mixed model's by "
            f"{gain.mean():.1%} ({gain.min():.1%} to {gain.max():.1%}); coverage "
            f"{covered.mean():.1%} ({covered.min():.1%} to {covered.max():.1%})",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
