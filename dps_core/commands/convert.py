"""`dps convert`: write a cohort as it was understood."""

from pathlib import Path
from typing import Annotated, Any

import typer

from dps_core.commands.arguments import check_outputs
from dps_core.commands.console import progress_bar, say
from dps_core.commands.option_groups import option_groups
from dps_core.commands.roles import roles
from dps_core.files import csv_bytes, write_atomically

app = typer.Typer()


@app.command()
@option_groups(roles=roles)
def convert(
    cohort: Annotated[list[Path], typer.Argument(help="The study's file, or several to join.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The tidy CSV to write.")],
    roles: dict[str, Any],
    report: Annotated[Path | None, typer.Option(help="Write the quality report, as CSV.")] = None,
    save_mapping: Annotated[Path | None, typer.Option(help="Write the mapping, as JSON.")] = None,
) -> None:
    """Write a cohort as it was understood, with one row a visit."""
    from dps_core.cohort.describe import one_line
    from dps_core.cohort.quality import counts
    from dps_core.cohort.read import read_with_report
    from dps_core.cohort.store import tidy_table

    check_outputs([output, report], [*cohort, roles.get("mapping")])
    check_outputs([save_mapping], [*cohort, output, report])
    with progress_bar() as progress:
        reading = read_with_report(cohort, **roles, progress=progress, needs_markers=False)
    write_atomically(output, csv_bytes(tidy_table(reading.cohort)))
    if report:
        write_atomically(report, csv_bytes(reading.report))
    if save_mapping:
        write_atomically(save_mapping, reading.mapping.model_dump_json(indent=1).encode())
    say(one_line(reading.cohort), *reading.cohort.notes, *counts(reading.rows.findings))
