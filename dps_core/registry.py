"""The kinds of model. Commands, pages, jobs and validation learn of them here and nowhere else.

A kind is a module whose `PLUGIN` is a `Plugin`. Those of `dps_core.plugins` are built in, and the
environment variable DPS_PLUGINS names further modules, separated by commas.

Such a module imports its numerical code inside its methods. So `dps --help` waits for no library,
and staging with one kind loads no other's kernels.
"""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

from dps_core.errors import InputError
from dps_core.progress import Progress, silent

if TYPE_CHECKING:
    import pandas as pd

    from dps_core.cohort.cohort import Cohort
    from dps_core.figures.sections import Block, Contents
    from dps_core.model.base import ProgressionModel

DEFAULT_KIND = "dps"
FOLLOW_UP_MAX_SUBJECTS = 5000
"""Above this, the jobs that would follow a fit wait to be asked for."""

_BUILT_IN = ("dps_core.plugins.dps", "dps_core.plugins.dot")

M = TypeVar("M", bound="ProgressionModel")


@dataclass(frozen=True)
class Option:
    """A keyword of a fit or a report, as the command line takes it and as pages name it.

    `takes` is one word, a list (A,B), one number, two numbers, or NAME=NUMBER any number of times.
    With "nothing" the flag is a switch, and sets the keyword to `value`.
    """

    name: str
    label: str
    help: str = ""
    flag: str = ""  # none if the command line gives it another way
    takes: Literal["word", "names", "number", "pair", "named numbers", "nothing"] = "word"
    metavar: str = ""
    choices: tuple[str, ...] = ()
    value: bool = True

    @property
    def example(self) -> str:
        forms = {"names": "A,B", "number": "N", "pair": "N,N", "named numbers": "NAME=VALUE"}
        return self.metavar or "|".join(self.choices) or forms.get(self.takes, "")

    def parsed(self, given: Any) -> Any:
        """The keyword's value, from text; from a sequence of texts if it takes several numbers."""
        called = self.flag or self.label
        if self.choices and given not in self.choices:
            raise InputError(f"{called} takes {' or '.join(self.choices)}, not {given!r}.")
        try:
            match self.takes:
                case "nothing":
                    return self.value
                case "names":
                    return [name.strip() for name in given.split(",") if name.strip()]
                case "number":
                    return float(given)
                case "pair":
                    first, second = map(float, given)
                    return first, second
                case "named numbers":
                    pairs = [text.rsplit("=", 1) for text in given]
                    return {name.strip(): float(number) for name, number in pairs}
        except ValueError:
            typed = given if isinstance(given, str) else " ".join(given)
            raise InputError(f"{called} takes {self.example}, not {typed!r}.") from None
        return given


def describe_options(declared: Sequence[Option], values: Mapping[str, Any]) -> dict[str, str]:
    """By label, as text, each of the `declared` options that `values` sets."""
    given = [each for each in declared if values.get(each.name) not in (None, "", {})]
    return {each.label: _as_text(values[each.name]) for each in given}


def _as_text(value: object) -> str:
    match value:
        case dict():
            return ", ".join(f"{name} = {_as_text(each)}" for name, each in value.items())
        case list() | tuple():
            return ", ".join(map(_as_text, value)) or "none"
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{value:g}"
    return str(value)


@dataclass(frozen=True)
class Outcome:
    """What follow-up work adds: fields of the model, and tables to keep beside it."""

    fields: Mapping[str, Any] = field(default_factory=dict)
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)


@dataclass(frozen=True)
class Work(Generic[M]):
    """What follow-up work is given."""

    model: M
    cohort: Cohort
    options: Mapping[str, Any]
    progress: Progress


@dataclass(frozen=True)
class FollowUp(Generic[M]):
    """Work on a fitted model that is too slow to wait for, and runs as a job of low priority."""

    task: str  # stored in job rows: never rename one
    title: str
    run: Callable[[Work[M]], Outcome]
    tab: str = ""  # the section of the results that shows it


@dataclass(frozen=True)
class Demo:
    """A simulated cohort to try the model on. `simulate` takes `subjects` and `seed`, if given."""

    about: str
    simulate: Callable[..., Cohort]
    on_page: Mapping[str, Any] = field(default_factory=dict)  # the dashboard's arguments
    showing: str = ""  # what sets it apart from the model's usual one: a cohort "with subtypes"


class Plugin(ABC, Generic[M]):
    """One kind of model. Only `model_class` and `fit` must be written."""

    kind: str  # as in the model's file, `--model` and addresses
    about: str  # a sentence for someone who is choosing a model
    options: tuple[Option, ...] = ()
    report_options: tuple[Option, ...] = ()
    follow_ups: tuple[FollowUp[M], ...] = ()
    demo: Demo | None = None
    other_demos: tuple[Demo, ...] = ()

    @property
    def demos(self) -> dict[str, Demo]:
        """By what each is `showing`."""
        return {each.showing: each for each in (self.demo, *self.other_demos) if each}

    @property
    @abstractmethod
    def model_class(self) -> type[M]: ...

    @abstractmethod
    def fit(
        self, cohort: Cohort, *, seed: int = 0, progress: Progress = silent, **options: Any
    ) -> M:
        """It must accept the `provenance.options` of a model that it gave."""

    @property
    def name(self) -> str:
        return self.kind.upper()

    @property
    def fit_task(self) -> str:
        return f"fit_{self.kind}"

    def fit_page(self, cohort_id: str) -> str:
        """By default a form made from `options`."""
        return f"/cohorts/{cohort_id}/fit?model={self.kind}"

    def result_page(self, model_id: str) -> str:
        """By default the sections of `report`."""
        return f"/models/{model_id}/results"

    def further_pages(self, model_id: str) -> dict[str, str]:
        """Tabs in a model's header that only this kind has: each one's address, by its label."""
        return {}

    def refit(self, model: M, cohort: Cohort) -> M:
        """The fit that gave `model`, on other subjects."""
        options: dict[str, Any] = {**model.provenance.options, "seed": model.provenance.seed}
        return self.fit(cohort, **options)

    def covariate_options(self, names: list[str]) -> dict[str, Any]:
        """What `--covariates`, which says what columns to read, also asks of the fit."""
        return {}

    def default_name(self, model: M) -> str:
        return f"{self.name} of {model.provenance.cohort}"

    def tables(self, model: M, cohort: Cohort, progress: Progress) -> dict[str, pd.DataFrame]:
        """Results that the dashboard computes with the fit, and keeps with the cohort."""
        return {}

    def after_fit(self, model: M, replicates: int) -> dict[str, dict[str, Any]]:
        """The follow-ups that a fit in the dashboard starts, with each one's options."""
        return {each.task: {} for each in self.follow_ups}

    def replicates(self, model: M) -> int:
        """How many the model's bootstrap drew."""
        return 0

    def require_larger_bootstrap(self, model: M, replicates: int) -> None:
        """A model keeps one bootstrap, and never gives it up for a poorer one."""
        if replicates <= (present := self.replicates(model)):
            raise InputError(
                f"This model keeps its bootstrap of {present:,} replicates. "
                "Ask for more to replace it."
            )

    def headline(self, model: M) -> str:
        """What was found and how far to trust it, for the top of a result."""
        return ""

    def check_report(self, cohort: Cohort, **options: Any) -> None:
        """Before the fit, refuse `report_options` that the report could not use."""

    def report(self, model: M, cohort: Cohort, **options: Any) -> Contents | None:
        """None for the report that any model gets: its estimates, convergence and origin."""
        return None

    def comparison(self, first: M, second: M, scores: pd.DataFrame | None) -> list[Block]:
        """What only two models of this kind can show side by side. `scores` has A and B."""
        return []


def plugins() -> dict[str, Plugin[Any]]:
    """By kind."""
    named = [name.strip() for name in os.environ.get("DPS_PLUGINS", "").split(",")]
    found = [import_module(name).PLUGIN for name in (*_BUILT_IN, *filter(None, named))]
    return {plugin.kind: plugin for plugin in found}


def plugin_named(kind: str) -> Plugin[Any]:
    known = plugins()
    if kind not in known:
        kinds = ", ".join(known)
        raise InputError(f"{kind!r} is an unknown kind of model. This installation has {kinds}.")
    return known[kind]
