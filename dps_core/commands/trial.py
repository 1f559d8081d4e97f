"""`dps trial`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from dps_core.commands.arguments import check_outputs
from dps_core.commands.console import progress_bar, say
from dps_core.commands.option_groups import option_groups
from dps_core.errors import InputError
from dps_core.files import write_atomically
from dps_core.progress import portion

if TYPE_CHECKING:
    from dps_core.evaluation.trial.results import TrialPlan

app = typer.Typer()


def _text(metavar: str, meaning: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=meaning)


def settings(
    score: Annotated[
        str | None,
        _text(
            "LOW:HIGH",
            "Enrol by the score estimated at screening; of a DOT model, the years since onset. "
            "Either end may be left out, as in 2: or :5.",
            *("--score", "--years-since-onset"),
        ),
    ] = None,
    p_fast: Annotated[
        float | None,
        Option(help="Enrol from this probability of fast progression, 0 to 1 (DOT models)."),
    ] = None,
    subtype: Annotated[
        int | None, Option(help="Enrol those whose likeliest subtype this is.")
    ] = None,
    ranges: Annotated[
        list[str] | None,
        _text("NAME=LOW:HIGH", "Enrol by a marker, or age, at screening. Repeatable.", "--range"),
    ] = None,
    months: Annotated[float | None, Option(help="The trial's length. Default: 24.")] = None,
    every: Annotated[float | None, Option(help="Months between visits. Default: 6.")] = None,
    visits: Annotated[str | None, _text("3,6,12", "Or the months of the visits.")] = None,
    dropout: Annotated[str | None, _text("PERCENT", "Who leave each year. Default: 10.")] = None,
    allocation: Annotated[str | None, _text("DRUG:PLACEBO", "Such as 2:1. Default: 1:1.")] = None,
    endpoint: Annotated[
        str | None,
        _text("NAME", "A marker, an event, or score. Default: score, or the only marker."),
    ] = None,
    slowing: Annotated[
        str | None, _text("PERCENT", "How much the drug slows progression. Default: 25.")
    ] = None,
    shift: Annotated[
        float | None, Option(help="Or how far it lowers the score, without changing the course.")
    ] = None,
    analysis: Annotated[
        str | None, _text("mmrm|ancova", "Default: mmrm; logrank for an event.")
    ] = None,
    alpha: Annotated[float | None, Option(help="Two-sided. Default: 0.05.")] = None,
    precision: Annotated[
        str | None, _text("quick|standard|high", "How much to simulate. Default: standard.")
    ] = None,
    seed: Annotated[int | None, Option(help="The same seed gives the same result.")] = None,
) -> dict[str, Any]:
    """The fields of `TrialDesign` that were given."""
    from dps_core.evaluation.trial import design

    given = {
        "score": score and design.parse_window(score),
        "p_fast": p_fast,
        "subtype": subtype,
        "ranges": design.parse_ranges(ranges) if ranges else None,
        "months": months,
        "every": every,
        "visits": design.parse_months(visits) if visits else None if every is None else (),
        "dropout": dropout and design.parse_percentage(dropout, "dropout", "--dropout"),
        "allocation": allocation and design.parse_ratio(allocation),
        "endpoint": endpoint,
        "slowing": slowing and design.parse_percentage(slowing, "slowing", "--slowing"),
        "shift": shift,
        "analysis": analysis and analysis.lower(),
        "alpha": alpha,
        "precision": precision and precision.lower(),
        "seed": seed,
    }
    if every and visits:
        raise InputError("Give --every or --visits, not both.")
    no_other_drug = {} if slowing is None and shift is None else {"slowing": 0, "shift": 0}
    return no_other_drug | {name: value for name, value in given.items() if value is not None}


@app.command()
@option_groups(settings=settings)
def trial(
    model_file: Annotated[Path, Argument(metavar="MODEL.json")],
    settings: dict[str, Any],
    outputs: Annotated[
        list[Path] | None,
        _text("FILE", "Export as .html, .xlsx, .csv or .json. Repeatable.", "--output", "-o"),
    ] = None,
    design_files: Annotated[
        list[Path] | None,
        _text(
            "DESIGN.json",
            "Start from a saved design, which the other options change. Repeat it to compare.",
            "--design",
        ),
    ] = None,
    save_design: Annotated[Path | None, _text("DESIGN.json", "Save the design.")] = None,
) -> None:
    """Find the sample size of a two-arm trial, by simulating it from a model."""
    from dps_core.evaluation.trial.design import TrialDesign, read_design
    from dps_core.evaluation.trial.plan import plan_trial
    from dps_core.evaluation.trial.variables import for_model
    from dps_core.figures.trial import contents
    from dps_core.model_file import load_model

    kinds, design_files = (
        {path: path.suffix[1:].lower() for path in outputs or ()},
        design_files or [],
    )
    check_outputs([*kinds, save_design], [model_file, *design_files])
    for path, kind in kinds.items():
        if kind not in contents.FORMATS:
            raise InputError(f"Cannot write {path}: use .{', .'.join(contents.FORMATS)}.")
    if save_design and len(design_files) > 1:
        raise InputError("--save-design saves one design, and several were given.")
    model = load_model(model_file)
    designs = [read_design(path, **settings) for path in design_files] or [TrialDesign(**settings)]
    designs = [for_model(design, model) for design in designs]
    with progress_bar() as progress:
        count = len(designs)
        plans = contents.by_name(
            (n, plan_trial(model, each, progress=portion(progress, (n - 1) / count, n / count)))
            for n, each in enumerate(designs, 1)
        )
    for path, kind in kinds.items():
        write_atomically(path, contents.export(model, plans, kind))
    if save_design:
        write_atomically(save_design, contents.design_file(designs[0]))
    say(*model.provenance.warnings, *model.findings)
    _print(plans)


def _print(plans: "dict[str, TrialPlan]") -> None:
    from rich.console import Console
    from rich.table import Table

    from dps_core.figures.trial import contents, words

    rows = contents.comparison_table(plans).rows
    table = Table(*rows.columns, box=None, pad_edge=False)
    for row in rows.to_numpy():
        table.add_row(*row)
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(table, width=None if console.is_terminal else 200, crop=False)
    for name, plan in plans.items():
        lead = f"{name}. " * (len(plans) > 1)
        for verdict in filter(None, [words.about_events(plan), words.enrichment_verdict(plan)]):
            typer.echo(f"\n{lead}{verdict}")
        say(*(lead + message for message in plan.messages))
