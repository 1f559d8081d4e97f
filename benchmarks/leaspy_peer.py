"""Time Leaspy on one split, in its own environment. benchmarks/dps_speed.py runs this."""

import json
import sys
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
import torch
from leaspy.io.data import Data
from leaspy.models import LogisticModel


def main(split: Path, out: Path, iterations: int) -> None:
    torch.set_num_threads(1)
    train, history, future = (
        pd.read_csv(split / f"{name}.csv", dtype={"subject": str})
        .rename(columns={"subject": "ID", "age": "TIME"})
        .set_index(["ID", "TIME"])
        for name in ("train", "history", "future")
    )
    # Leaspy wants every marker between 0 and 1, and rising.
    ages = train.index.get_level_values("TIME").to_series(index=train.index)
    years = ages - ages.groupby("ID").transform("mean")
    rising = (train - train.groupby("ID").transform("mean")).corrwith(years) > 0
    normal, abnormal = (
        train.min().where(rising, train.max()),
        train.max().where(rising, train.min()),
    )

    def scaled(table: pd.DataFrame) -> Data:
        return Data.from_dataframe(
            ((table - normal) / (abnormal - normal)).clip(0, 1).dropna(how="all")
        )

    sources = int(np.sqrt(train.shape[1]))
    model = LogisticModel(
        "peer", dimension=train.shape[1], source_dimension=sources, obs_models="gaussian-diagonal"
    )
    training, patients = scaled(train), scaled(history)
    start = perf_counter()
    model.fit(training, "mcmc_saem", seed=0, n_iter=iterations, progress_bar=False)
    fitted = perf_counter()
    people = model.personalize(patients, "scipy_minimize", seed=0, progress_bar=False)
    staged = perf_counter()
    forecast = model.estimate(future.index, people) * (abnormal - normal) + normal
    times = {"fit": fitted - start, "stage": staged - fitted}
    out.write_text(json.dumps({**times, "forecast": forecast.to_dict("list")}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
