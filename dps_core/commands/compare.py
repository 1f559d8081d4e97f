"""`dps compare`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from dps_core.commands.arguments import check_outputs
from dps_core.commands.console import progress_bar, say
from dps_core.commands.option_groups import option_groups
from dps_core.commands.roles import roles
from dps_core.errors import InputError
from dps_core.files import csv_bytes, write_atomically

app = typer.Typer()


@app.command()
@option_groups(roles=roles)
def compare(
    model: Annotated[Path, Argument(help="A DPS model's file.")],
    files: Annotated[
        list[Path], Argument(metavar="COHORT", help="As for its fit, with those column options.")
    ],
    group: Annotated[str, Option(metavar="COL", help="The column that tells the groups apart.")],
    roles: dict[str, Any],
    group_kind: Annotated[
        str,
        Option(
            metavar="observed|randomised|started",
            help="A fact at entry; a trial's arm; or a treatment that starts during follow-up, "
            "where COL is the age at its start, or yes/no at each visit.",
        ),
    ] = "observed",
    against: Annotated[
        str | None, Option(metavar="LEVEL", help="The group that the others are compared with.")
    ] = None,
    adjusted_for: Annotated[str, Option(metavar="A,B", help="Other columns, or age.")] = "",
    output: Annotated[Path | None, Option("--output", "-o", help="Write the table as CSV.")] = None,
) -> None:
    """Compare groups: years earlier, percent faster and months saved."""
    from dps_core.cohort.read import read_cohort
    from dps_core.dps.estimation.exposure import Grouping
    from dps_core.dps.groups import compare_groups
    from dps_core.dps.model import DpsModel
    from dps_core.figures.dps.groups import group_table, marker_table
    from dps_core.figures.sections import Table
    from dps_core.model_file import load_model

    check_outputs([output], [model, *files, roles.get("mapping")])
    if not isinstance(fitted := load_model(model), DpsModel):
        raise InputError(f"Groups are compared with a DPS model, and this is a {fitted.title}.")
    others = [name.strip() for name in adjusted_for.split(",") if name.strip()]
    grouping = Grouping.checked(
        {"group": group, "kind": group_kind, "against": against, "adjusted_for": others}
    )
    reader = partial(read_cohort, files[0] if len(files) == 1 else files, **roles)
    cohort = grouping.read(reader, fitted.marker_names, [each.name for each in fitted.covariates])
    say(*cohort.notes, *fitted.provenance.warnings)
    with progress_bar() as progress:
        found = compare_groups(fitted, cohort, **dict(grouping), progress=progress)
    if output:
        write_atomically(output, csv_bytes(found.table))
    for table in group_table(found), marker_table(fitted, found):
        if isinstance(table, Table):
            typer.echo(f"{table.rows.to_string(index=False)}\n{table.caption}\n")
    typer.echo("\n".join(found.sentences()))
