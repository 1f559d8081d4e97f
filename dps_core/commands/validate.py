"""`dps validate`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from dps_core.commands.arguments import Seed, check_outputs
from dps_core.commands.console import progress_bar, say
from dps_core.commands.fit import fit_flags, fit_options
from dps_core.commands.option_groups import option_groups
from dps_core.commands.roles import roles
from dps_core.errors import InputError
from dps_core.registry import DEFAULT_KIND, plugin_named, plugins

app = typer.Typer()


@app.command()
@option_groups(flags=fit_flags, roles=roles)
def validate(
    files: Annotated[list[Path], Argument(metavar="COHORT", help="Its file, or its tables.")],
    flags: dict[str, Any],
    roles: dict[str, Any],
    model: Annotated[
        str,
        Option(
            metavar="|".join([*plugins(), "MODEL.json"]),
            help="The kind to fit and cross-validate, or a saved model. That is cross-validated "
            "on its own cohort, and tested as it stands on any other.",
        ),
    ] = DEFAULT_KIND,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write the model, with this evidence in it.")
    ] = None,
    independent: Annotated[
        bool,
        Option("--independent", help="State that no subject here is in the saved model's cohort."),
    ] = False,
    folds: Annotated[int, Option(min=2, max=20)] = 5,
    seed: Seed = 0,
) -> None:
    """Measure a model's accuracy on subjects that it has not seen."""
    from dps_core.cohort.read import read_cohort
    from dps_core.evaluation import validation
    from dps_core.figures.card import contents, text
    from dps_core.model_file import load_model

    check_outputs([output], [*files, roles.get("mapping")])
    fitted = None if model.lower() in plugins() else load_model(model)
    if fitted and flags:
        raise InputError(
            "A saved model is validated with the options that it was fitted with. Leave out "
            f"--{next(iter(flags)).replace('_', '-')}, or give --model {fitted.kind} to fit anew."
        )
    cohort = read_cohort(files[0] if len(files) == 1 else files, **roles)
    say(*cohort.notes)
    with progress_bar() as progress:
        if not fitted:
            plugin = plugin_named(model.lower())
            fitted = plugin.fit(cohort, **fit_options(plugin, flags, roles, cohort), seed=seed)
        result = validation.validate(
            cohort, fitted, independent=independent, folds=folds, seed=seed, progress=progress
        )
    if output:
        validation.with_validation(fitted, result).save(output)
    say(*result.notes, *result.failed_folds)
    typer.echo(f"{text.origin(fitted)}\n{text.verdict(result)}")
    for table in contents.all_tables(result):
        typer.echo(f"\n{table.title}\n{table.rows.to_string(index=False)}")
