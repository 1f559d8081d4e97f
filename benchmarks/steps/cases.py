"""The cohorts that are timed. Those for DPS come from a generator that the product does not use."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from dps_core import simulate_dot_cohort


class Shape(NamedTuple):
    subjects: int = 700
    markers: int = 7
    visits: int = 6
    missing: float = 0.2


SHAPES = {
    **{str(subjects): Shape(subjects) for subjects in (100, 700, 7000, 55000)},
    "wide": Shape(markers=40),
    "long": Shape(visits=30),
    "sparse": Shape(missing=0.8),
}
_FILE_OF_PATIENTS = 1000


@dataclass(frozen=True)
class Case:
    name: str
    kind: str
    title: str
    subjects: int
    refits: bool  # whether to time bootstraps and validations
    folder: Path

    def file(self, name: str) -> Path:
        """`cohort`, one `patient`, a file of `patients`, or the `future` ages of those."""
        return self.folder / f"{name}.csv"

    def budget(self, usual: float, most: float | None = 5.0) -> float | None:
        """The tighter budgets are for an ordinary cohort of up to 700 subjects."""
        return usual if self.name in ("100", "700") else most


def write_case(
    folder: Path, name: str, kind: str, refits: bool, shape: Shape | None = None
) -> Case:
    shape = shape or SHAPES[name]
    from_demo = kind == "dot" and name.removeprefix("dot-") in ("100", "700", "7000", "55000")
    visits = simulate_dot_cohort(shape.subjects, seed=9).visits if from_demo else _simulate(shape)
    markers = visits.select_dtypes("number").drop(columns="age")
    title = (
        f"{shape.subjects:,} subjects, {len(visits):,} visits, {markers.shape[1]} measures, "
        f"{markers.isna().mean(axis=None):.0%} missing"
    )
    case = Case(name, kind, title, shape.subjects, refits, folder)
    subjects = visits["subject"].unique()
    patients = visits[visits["subject"].isin(subjects[:_FILE_OF_PATIENTS])]
    future = patients.groupby("subject", as_index=False)["age"].max()
    measured = visits.loc[visits["CDRSB"].notna(), "subject"]
    tables = {
        "cohort": visits,
        "patient": visits[visits["subject"] == measured.iloc[0]],
        "patients": patients,
        "future": future.assign(age=future["age"] + 2),
    }
    for file, table in tables.items():
        table.to_csv(case.file(file), index=False)
    return case


def _simulate(shape: Shape) -> pd.DataFrame:
    """Sigmoids of a linear score. The first marker is a CDR sum of boxes, which DOT needs."""
    random = np.random.default_rng(9)
    owner = np.arange(shape.subjects).repeat(shape.visits)
    years = np.tile(np.linspace(0, np.sqrt(3 * shape.visits), shape.visits), shape.subjects)
    years += (years > 0) * random.uniform(-0.1, 0.1, len(years))
    start, rate = random.normal(size=shape.subjects), random.gamma(2, 0.08, shape.subjects)
    score = start[owner] + rate[owner] * years
    judged = score + random.normal(0, 0.3, shape.subjects)[owner]
    columns = {
        "subject": np.char.add("P", np.char.zfill(owner.astype(str), 6)),
        "age": (random.uniform(60, 85, shape.subjects)[owner] + years).round(2),
        "diagnosis": np.take(["CN", "MCI", "AD"], np.digitize(judged, [-0.4, 1.0])),
    }
    boxes = 18 * expit(1.1 * (score - 2)) + random.normal(0, 0.7, len(owner))
    markers = {"CDRSB": (2 * boxes).round().clip(0, 36) / 2}
    for number in range(2, shape.markers + 1):
        curve = expit(random.uniform(0.8, 2.5) * (score - random.uniform(-1, 2)))
        noise = random.normal(0, 0.07, shape.subjects)[owner] + random.normal(0, 0.07, len(owner))
        size = random.choice([-1, 1]) * random.uniform(5, 60)
        markers[f"marker_{number}"] = (100 + size * (curve + noise)).round(2)
    table = pd.DataFrame(markers)
    return pd.DataFrame(columns).join(table.mask(random.random(table.shape) < shape.missing))
