"""`dps fit`: from a cohort's file to a model file."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from dps_core.commands.arguments import Kind, ModelKind, Seed, check_outputs, named_numbers
from dps_core.commands.console import progress_bar, say
from dps_core.commands.dot_options import dot_options, flag_of
from dps_core.commands.groups import option_groups
from dps_core.commands.roles import roles
from dps_core.errors import InputError

app = typer.Typer()


class Method(StrEnum):
    marginal = "marginal"
    paper = "paper"


def _repeated(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


@app.command()
@option_groups(roles=roles, dot=dot_options)
def fit(
    cohort: Annotated[Path, typer.Argument(help="The study's file.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    roles: dict[str, Any],
    dot: dict[str, Any],
    model: ModelKind = Kind.dps,
    method: Annotated[Method, typer.Option(help="DPS: the estimator.")] = Method.marginal,
    bootstrap: Annotated[int, typer.Option(min=0, help="Replicates; the paper used 100.")] = 0,
    report: Annotated[Path | None, _repeated("DIR", "Write a report and tables here.")] = None,
    at_least: Annotated[
        list[str] | None, _repeated("MARKER=N", "DPS: keep subjects with N values of it.")
    ] = None,
    cut_point: Annotated[
        list[str] | None, _repeated("MARKER=VALUE", "DPS: order the report's markers by these.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Fit a model to a cohort."""
    import dps_core
    from dps_core.cohort.describe import one_line
    from dps_core.dps.ordering import check_cut_points

    if model == Kind.dps and dot:
        raise InputError(f"{flag_of(next(iter(dot)))} is for --model dot.")
    if model == Kind.dot and (method == Method.paper or at_least or cut_point):
        raise InputError("--method, --at-least and --cut-point are for --model dps.")
    if cut_point and not report:
        raise InputError("--cut-point changes only the report. Add --report DIR.")
    check_outputs([output], [cohort, roles.get("mapping")])
    cut_points = named_numbers(cut_point, "--cut-point")
    visits = dps_core.read_cohort(cohort, **roles)
    say(one_line(visits), *visits.notes)
    check_cut_points(visits.marker_names, cut_points)
    options = dot
    if model == Kind.dps:
        named = [each.name for each in visits.covariates] if roles.get("covariates") else []
        options = {
            "method": method.value,
            "covariates": named,
            "at_least": named_numbers(at_least, "--at-least"),
        }
    with progress_bar() as progress:
        fit_model = getattr(dps_core, f"fit_{model}")
        fitted = fit_model(visits, **options, bootstrap=bootstrap, seed=seed, progress=progress)
    fitted.save(output)
    say(*fitted.account())
    if report:
        extras = {"cut_points": cut_points} if cut_points else {}
        with progress_bar() as progress:
            dps_core.write_report(fitted, visits, report, progress=progress, **extras)
