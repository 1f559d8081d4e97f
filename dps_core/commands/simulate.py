"""`dps simulate`: a cohort to try the product on."""

from pathlib import Path
from typing import Annotated

import typer

from dps_core.commands.arguments import ModelKind, Seed, check_outputs
from dps_core.commands.console import say
from dps_core.errors import InputError
from dps_core.files import csv_bytes, write_atomically
from dps_core.registry import DEFAULT_KIND, plugin_named

app = typer.Typer()


@app.command()
def simulate(
    output: Annotated[Path, typer.Argument(help="The CSV file to write.")],
    model: ModelKind = DEFAULT_KIND,
    subjects: Annotated[int | None, typer.Option(help="By default, as many as the paper.")] = None,
    seed: Seed = 0,
    showing: Annotated[str, typer.Option("--with", help="Another: deaths or subtypes.")] = "",
) -> None:
    """Write a simulated cohort, shaped like that of the model's paper."""
    from dps_core.cohort.describe import one_line
    from dps_core.cohort.store import tidy_table
    from dps_core.model.provenance import SIMULATED_LABEL

    check_outputs([output])
    size = {} if subjects is None else {"subjects": subjects}
    if (demo := plugin_named(model).demos.get(showing)) is None:
        wanted = f" with {showing}" if showing else ""
        raise InputError(f"The model {model} has no simulated cohort{wanted}.")
    cohort = demo.simulate(**size, seed=seed)
    write_atomically(output, csv_bytes(tidy_table(cohort)))
    say(one_line(cohort), f"This cohort is {SIMULATED_LABEL}.")
