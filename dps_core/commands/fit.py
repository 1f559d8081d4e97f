"""`dps fit`, from a cohort's files to a model file, and the options of every kind of fit."""

import inspect
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dps_core.commands.arguments import ModelKind, Seed, check_outputs
from dps_core.commands.console import progress_bar, say
from dps_core.commands.option_groups import option_groups
from dps_core.commands.roles import roles
from dps_core.errors import InputError
from dps_core.registry import DEFAULT_KIND, Option, Plugin, plugin_named, plugins

if TYPE_CHECKING:
    from dps_core.cohort.cohort import Cohort

NOT_CONVERGED = 3
"""The exit code. The model and its report are still written, to show what went wrong."""

_TYPES: dict[str, Any] = {
    "pair": tuple[float, float] | None,
    "named numbers": list[str] | None,
    "nothing": bool | None,
}

app = typer.Typer()


class Flags:
    """A group for `option_groups`: the flags that the kinds of model declare, and those given."""

    def __init__(self, declared: dict[str, tuple[Option, ...]]) -> None:
        self._declared = {
            kind: {_identifier(each): each for each in options if each.flag}
            for kind, options in declared.items()
        }
        parameters = {
            name: _parameter(option, ", ".join(self._kinds_with(name)).upper())
            for options in self._declared.values()
            for name, option in options.items()
        }
        self.__signature__ = inspect.Signature(list(parameters.values()))

    def __call__(self, **values: Any) -> dict[str, Any]:
        return {name: value for name, value in values.items() if value not in (None, [], ())}

    def keywords(self, kind: str, given: dict[str, Any]) -> dict[str, Any]:
        """Those of one kind's function. Another kind's flag is refused."""
        own = self._declared[plugin_named(kind).kind]
        for name in [name for name in given if name not in own]:
            other = self._kinds_with(name)[0]
            raise InputError(f"{self._declared[other][name].flag} is for --model {other}.")
        return {own[name].name: own[name].parsed(value) for name, value in given.items()}

    def _kinds_with(self, name: str) -> list[str]:
        return [kind for kind, options in self._declared.items() if name in options]


def _identifier(option: Option) -> str:
    return option.flag.lstrip("-").replace("-", "_")


def _parameter(option: Option, kinds: str) -> inspect.Parameter:
    declared = typer.Option(
        option.flag,
        metavar=option.example or None,
        help=f"{kinds}: {option.help}",
        show_default=False,
    )
    return inspect.Parameter(
        _identifier(option),
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[_TYPES.get(option.takes, str | None), declared],
    )


fit_flags = Flags({kind: plugin.options for kind, plugin in plugins().items()})
_report_flags = Flags({kind: plugin.report_options for kind, plugin in plugins().items()})


def fit_options(
    plugin: Plugin[Any], flags: dict[str, Any], roles: dict[str, Any], cohort: "Cohort"
) -> dict[str, Any]:
    """The keywords of `plugin.fit`, from a command's `fit_flags` and `roles`."""
    options = fit_flags.keywords(plugin.kind, flags)
    if roles.get("covariates"):
        options |= plugin.covariate_options([each.name for each in cohort.covariates])
    return options


@app.command()
@option_groups(flags=fit_flags, report_flags=_report_flags, roles=roles)
def fit(
    cohort: Annotated[list[Path], typer.Argument(help="The study's file, or its several tables.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    flags: dict[str, Any],
    report_flags: dict[str, Any],
    roles: dict[str, Any],
    model: ModelKind = DEFAULT_KIND,
    bootstrap: Annotated[int, typer.Option(min=0, help="Replicates; the paper used 100.")] = 0,
    report: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a report and tables here.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Fit a model to a cohort."""
    import dps_core
    from dps_core.cohort.describe import one_line

    plugin = plugin_named(model)
    fit_flags.keywords(model, flags)  # to refuse a mistake before a large file is read
    report_options = _report_flags.keywords(model, report_flags)
    if report_options and not report:
        flag = next(each.flag for each in plugin.report_options if each.name in report_options)
        raise InputError(f"{flag} changes only the report. Add --report DIR.")
    check_outputs([output], [*cohort, roles.get("mapping")])
    visits = dps_core.read_cohort(cohort[0] if len(cohort) == 1 else cohort, **roles)
    say(one_line(replace(visits, covariates=())), *visits.notes)  # the fit says which it used
    plugin.check_report(visits, **report_options)
    options = fit_options(plugin, flags, roles, visits)
    if bootstrap:
        options["bootstrap"] = bootstrap
    with progress_bar() as progress:
        fitted = plugin.fit(visits, **options, seed=seed, progress=progress)
    fitted.save(output)
    say(*fitted.account())
    if report:
        with progress_bar() as progress:
            dps_core.write_report(fitted, visits, report, progress=progress, **report_options)
    if not fitted.convergence.converged:
        raise typer.Exit(NOT_CONVERGED)
