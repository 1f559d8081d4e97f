"""Print the seconds that Leaspy's joint model takes. benchmarks/dps_events_speed.py runs this."""

import sys
from contextlib import redirect_stdout
from time import perf_counter

import pandas as pd
import torch
from leaspy.io.data import Data
from leaspy.models import JointModel


def seconds(path: str, iterations: int) -> float:
    torch.set_num_threads(1)
    table = pd.read_csv(path, dtype={"subject": str})
    values = table.drop(columns=["subject", "age", "exit_age", "exit"])
    # Leaspy wants every marker between 0 and 1, and rising; and each event as a number from 1.
    values = (values - values.min()) / (values.max() - values.min())
    rising = values.corrwith(1.0 * table["exit"].notna()) > 0
    values = rising * values + ~rising * (1 - values)
    codes, kinds = pd.factorize(table["exit"])
    ids = table["subject"].str.zfill(9)  # it takes them to be in the order of their text
    columns = {"ID": ids, "TIME": table["age"], "EVENT_TIME": table["exit_age"]}
    joined = values.assign(**columns, EVENT_BOOL=codes + 1)
    data, markers = Data.from_dataframe(joined, "joint"), values.shape[1]
    model = JointModel(
        "peer", dimension=markers, source_dimension=int(markers**0.5), nb_events=len(kinds)
    )
    start = perf_counter()
    with redirect_stdout(sys.stderr):
        model.fit(data, "mcmc_saem", seed=0, n_iter=iterations, progress_bar=False)
    return perf_counter() - start


if __name__ == "__main__":
    print(seconds(sys.argv[1], int(sys.argv[2])))
