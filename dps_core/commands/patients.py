"""`dps stage` and `dps forecast`: a saved model applied to patients."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dps_core.commands.arguments import check_outputs
from dps_core.commands.console import progress_bar, say
from dps_core.commands.option_groups import option_groups
from dps_core.commands.roles import patient_roles
from dps_core.files import csv_bytes, write_atomically

if TYPE_CHECKING:
    import pandas as pd

    from dps_core.cohort.patients import Patients
    from dps_core.model.base import ProgressionModel

app = typer.Typer()

ModelFile = Annotated[Path, typer.Argument(help="A model file.")]
VisitsFile = Annotated[Path, typer.Argument(help="The patients' visits.")]
Output = Annotated[Path, typer.Option("--output", "-o", help="The CSV file to write.")]


@app.command()
@option_groups(roles=patient_roles)
def stage(model: ModelFile, visits: VisitsFile, output: Output, roles: dict[str, Any]) -> None:
    """Write each visit's stage, with its 90% interval."""
    check_outputs([output], [model, visits, roles.get("mapping")])
    fitted, patients = _read(model, visits, roles)
    with progress_bar() as progress:
        table = fitted.stage(patients, progress=progress)
    _write(table, output)
    if unlike := table.loc[table["unlike_cohort"].fillna("") != "", "subject"].nunique():
        say(f"Patients unlike the model's cohort: {unlike:,}. The column `unlike_cohort` says how.")


@app.command()
@option_groups(roles=patient_roles)
def forecast(
    model: ModelFile,
    visits: VisitsFile,
    at: Annotated[Path, typer.Option(help="A table of the subjects and ages to forecast.")],
    output: Output,
    roles: dict[str, Any],
) -> None:
    """Write each marker's median and 90% interval at later ages."""
    check_outputs([output], [model, visits, at, roles.get("mapping")])
    fitted, patients = _read(model, visits, roles)
    with progress_bar() as progress:
        table = fitted.forecast(patients, at, progress=progress)
    _write(table, output)


def _read(
    model: Path, visits: Path, roles: dict[str, Any]
) -> tuple["ProgressionModel", "Patients"]:
    from dps_core.model_file import load_model

    fitted = load_model(model)
    fitted.require_fit_for_staging()
    patients = fitted.read(visits, **roles)
    say(*fitted.provenance.warnings, *patients.notes)
    return fitted, patients


def _write(table: "pd.DataFrame", output: Path) -> None:
    write_atomically(output, csv_bytes(table))
    reasons = table.loc[table["reason"] != ""].drop_duplicates("subject")["reason"]
    if len(reasons):
        say(
            f"{len(reasons):,} of {table['subject'].nunique():,} patients have no result; the "
            f"column `reason` says why. The first: {reasons.iloc[0]}"
        )
