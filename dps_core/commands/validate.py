"""`dps validate`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from dps_core.commands.console import progress_bar, say
from dps_core.commands.groups import option_groups
from dps_core.commands.roles import roles
from dps_core.errors import InputError

app = typer.Typer()


@app.command()
@option_groups(roles=roles)
def validate(
    cohort_file: Annotated[Path, Argument(metavar="COHORT")],
    roles: dict[str, Any],
    model: Annotated[
        str,
        Option(
            metavar="dps|dot|MODEL.json",
            help="The kind to fit and cross-validate, or a saved model. That is cross-validated "
            "on its own cohort, and tested as it stands on any other.",
        ),
    ] = "dps",
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write the model, with this evidence in it.")
    ] = None,
    folds: Annotated[int, Option(min=2, max=20)] = 5,
    seed: Annotated[int, Option(min=0)] = 0,
) -> None:
    """Measure a model's accuracy on subjects that it has not seen."""
    from dps_core.cohort.read import read_cohort
    from dps_core.evaluation import validation
    from dps_core.figures.card import tables, text
    from dps_core.model_file import load_model

    if output and not output.parent.is_dir():
        raise InputError(f"There is no folder {output.parent}.")
    saved = None if model.lower() in ("dps", "dot") else load_model(model)
    cohort = read_cohort(cohort_file, **roles)
    say(*cohort.notes)
    with progress_bar() as progress:
        fitted = saved or validation.fitter(model.lower(), seed=seed)(cohort)
        result = validation.validate(cohort, fitted, folds=folds, seed=seed, progress=progress)
    if output:
        validation.with_validation(fitted, result).save(output)
    say(*result.notes)
    typer.echo(f"{text.origin(fitted)}\n{text.design(result)}.")
    for table in tables.all_tables(result):
        typer.echo(f"\n{table.title}\n{table.rows.to_string(index=False)}")
