"""Reading against a bare pandas.read_csv, and a NACC-sized file: `python benchmarks/reading.py`."""

import resource
import sys
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter, process_time

import numpy as np
import pandas as pd

from dps_core.cohort.guess import guess_mapping
from dps_core.cohort.patients import read_patients
from dps_core.cohort.read import read_cohort, read_with_report
from tests.cohort.studies import adnimerge, tidy

TARGET_RATIO, TARGET_GB = 3, 2
NACC_SCORES = {"NACCMMSE": 30, "NACCMOCA": 30, "CDRSUM": 18, "TRAILA": 150, "TRAILB": 300}
NACC_SCORES |= dict.fromkeys(["ANIMALS", "VEG", "BOSTON", "WAIS", "LOGIMEM", "MEMUNITS"], 25)


def fastest(work: Callable[[], object], clock: Callable[[], float] = perf_counter) -> float:
    def once() -> float:
        start = clock()
        work()
        return clock() - start

    return min(once() for _ in range(5))


def compare(title: str, table: pd.DataFrame, path: Path) -> None:
    table.to_csv(path, index=False)
    readers = (lambda: read_cohort(path), lambda: pd.read_csv(path))
    ours, bare = map(fastest, readers)
    our_cpu, bare_cpu = (fastest(reader, process_time) for reader in readers)
    shape = f"{len(table):,} × {table.shape[1]}"
    print(
        f"{title:22}{shape:>14}{ours:9.3f}{bare:10.3f}{ours / bare:7.1f}{our_cpu / bare_cpu:7.1f}"
    )


def write_nacc(path: Path, visits: int) -> None:
    rng, number = np.random.default_rng(0), np.arange(visits)
    table = pd.DataFrame({"NACCID": [f"NACC{i:06d}" for i in number // 4]}).assign(
        VISITYR=2010 + number % 4,
        VISITMO=rng.integers(1, 13, visits),
        VISITDAY=rng.integers(1, 29, visits),
        NACCAGE=70 + number % 4,
        NACCUDSD=rng.integers(1, 5, visits),
    )
    for name, highest in NACC_SCORES.items():
        table[name] = np.where(rng.random(visits) < 0.4, -4, rng.integers(0, highest, visits))
    others = 1000 - table.shape[1]
    ends = [",".join(rng.choice(["-4", "0", "1", "88"], others)) for _ in range(100)]
    header, *lines = table.to_csv(index=False).splitlines()
    with path.open("w") as file:
        print(header, *(f"ITEM{i}" for i in range(others)), sep=",", file=file)
        file.writelines(f"{line},{ends[i % 100]}\n" for i, line in enumerate(lines))


def map_and_load(path: Path) -> str:
    start = perf_counter()
    mapping = guess_mapping(path)
    guessed = perf_counter()
    reading = read_with_report(path, mapping)
    counts = f"{len(reading.cohort.visits):,} visits, {len(reading.report):,} cells reported"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return (
        f"NACC-shaped, {path.stat().st_size / 1e6:.0f} MB, {counts}: guessed in "
        f"{guessed - start:.1f} s, read in {perf_counter() - guessed:.1f} s, "
        f"peak {peak:.2f} GB (target {TARGET_GB})"
    )


def main(nacc_visits: int = 200_000) -> None:
    warnings.simplefilter("ignore", pd.errors.DtypeWarning)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "cohort.csv"
        write_nacc(path, nacc_visits)
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            print(fresh.submit(map_and_load, path).result())
        print(
            f"{'':36}{'seconds':>9}{'read_csv':>10}{'ratio':>7}{'CPU':>7}  (target {TARGET_RATIO})"
        )
        compare("ADNIMERGE-shaped", adnimerge(4000), path)
        noise = np.random.default_rng(0).normal(size=(16_000, 111)).round(4)
        markers = pd.DataFrame(noise).add_prefix("marker")
        compare("every column a marker", tidy(4000).join(markers), path)
        gaps = np.random.default_rng(1).random(noise.shape) < 0.5
        compare("the same, half blank", tidy(4000).join(markers.mask(gaps).round(2)), path)
    scales = read_cohort(tidy()).markers
    for count in (1, 1000, 10_000):
        table = tidy(count)
        seconds = fastest(lambda table=table: read_patients(table, scales))  # type: ignore[misc]
        print(f"{count:,} patients from a DataFrame: {1000 * seconds:.1f} ms")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
