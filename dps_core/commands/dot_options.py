"""The options of a Disease Onset Time fit."""

from enum import StrEnum
from typing import Annotated, Any

from typer import Option

from dps_core.errors import InputError

_FLAGS = {
    "onset_covariates": "on-onset",
    "acceleration_covariates": "on-acceleration",
    "class_covariates": "on-class",
    "mixture": "no-mixture",
    "placebo": "no-placebo",
    "fixed": "fix",
}


class CovariateModel(StrEnum):
    final = "final"
    base = "base"
    search = "search"


class Hippocampus(StrEnum):
    auto = "auto"
    controls = "controls"
    published = "published"


def _columns(purpose: str) -> Any:
    return Option(metavar="A,B", help=f"DOT: {purpose}")


def dot_options(
    score: Annotated[str | None, Option(metavar="COL", help="DOT: the scale to model.")] = None,
    bounds: Annotated[
        tuple[float, float] | None,
        Option(metavar="BEST WORST", help="DOT: the ends of a scale that is not a known one."),
    ] = None,
    covariate_model: Annotated[
        CovariateModel | None,
        Option(help="DOT: the paper's final (default) or base model, or a stepwise search."),
    ] = None,
    on_onset: Annotated[str | None, _columns("covariates of the onset; '' for none.")] = None,
    on_acceleration: Annotated[str | None, _columns("covariates of the acceleration.")] = None,
    on_class: Annotated[str | None, _columns("covariates of slow against fast.")] = None,
    candidates: Annotated[str | None, _columns("what the search and the GAMs may try.")] = None,
    no_mixture: Annotated[bool, Option("--no-mixture", help="DOT: one class only.")] = False,
    no_placebo: Annotated[bool, Option("--no-placebo", help="DOT: no placebo term.")] = False,
    fix: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="DOT: fix a parameter; repeatable.")
    ] = None,
    free: Annotated[str | None, _columns("estimate baseline_logit or placebo_rate.")] = None,
    count_entry: Annotated[
        bool, Option("--count-entry", help="DOT: the entry score is an observation too.")
    ] = False,
    controls: Annotated[
        str | None, Option(metavar="DIAGNOSIS", help="DOT: who is left out as healthy, or 'none'.")
    ] = None,
    hippocampus: Annotated[
        Hippocampus | None, Option(help="DOT: the regression that gives the healthy volume.")
    ] = None,
) -> dict[str, Any]:
    """Keyword arguments for `fit_dot`: only those that were given."""
    options = {
        "score": score,
        "bounds": bounds,
        "covariate_model": covariate_model and covariate_model.value,
        "onset_covariates": _names(on_onset),
        "acceleration_covariates": _names(on_acceleration),
        "class_covariates": _names(on_class),
        "candidates": _names(candidates),
        "mixture": False if no_mixture else None,
        "placebo": False if no_placebo else None,
        "fixed": dict(map(_assignment, fix)) if fix else None,
        "free": _names(free),
        "count_entry": count_entry or None,
        "controls": controls,
        "hippocampus": hippocampus and hippocampus.value,
    }
    return {name: value for name, value in options.items() if value is not None}


def flag_of(keyword: str) -> str:
    """The option that gives a keyword argument of `fit_dot`."""
    return "--" + _FLAGS.get(keyword, keyword.replace("_", "-"))


def _names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def _assignment(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    try:
        return name.strip(), float(value)
    except ValueError:
        raise InputError(f"--fix takes NAME=VALUE, such as placebo=0.4, not {text!r}.") from None
