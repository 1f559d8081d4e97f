"""Background work. A job's row names its task, so no task is ever renamed.

Each kind of model adds its fit and its follow-ups, through the registry.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import dps_core
from dps_core.cohort.mapping import Mapping
from dps_core.cohort.read import read_with_report
from dps_core.errors import InputError
from dps_core.model.base import ProgressionModel
from dps_core.progress import portion
from dps_core.registry import FollowUp, Option, Plugin, Work, plugins

if TYPE_CHECKING:
    from dps_core.workspace.running import RunningJob

REPLICATES = 100
_REPLICATES, _NAME = Option("replicates", "Bootstrap replicates"), Option("name", "Name")
_OF_EVERY_FIT = (_REPLICATES, Option("seed", "Seed"), _NAME)


@dataclass(frozen=True)
class Task:
    title: str
    result_page: str  # {cohort_id}, {model_id} and {job_id} are filled in
    run: Callable[[RunningJob], None]
    low_priority: bool = False  # it gives way to the other tasks
    options: tuple[Option, ...] = ()  # those that a job's line shows


def _read_cohort(job: RunningJob) -> None:
    """The whole of a large upload, with a mapping that was confirmed on its first rows."""
    path = job.workspace.cohorts.upload_path(job.cohort_id)
    job.save_reading(
        read_with_report(path, Mapping().changed(**job.options), progress=job.progress)
    )


def _validate(job: RunningJob) -> None:
    """Cross-validate a model on its own cohort, or test it on another."""
    from dps_core.evaluation.validation import cross_validate, validate, with_validation

    own_id = job.workspace.models.entry(job.model_id).cohort_id
    if job.cohort_id in ("", own_id):
        result = cross_validate(job.cohort(), job.model(), progress=job.progress)
    else:
        own = job.workspace.cohorts.load(own_id) if own_id else None
        result = validate(
            job.cohort(), job.model(), fitted_to=own, **job.options, progress=job.progress
        )
    # The model is read again, to keep a validation that finished meanwhile.
    with job.finishing():
        evidence = with_validation(job.model(), result).evidence
        job.workspace.models.amend(job.model_id, evidence=evidence)


def _plan_trial(job: RunningJob) -> None:
    """The plan stays with its job, as one of the account's designs for that model."""
    design = dps_core.TrialDesign(**job.options)
    plan = dps_core.plan_trial(job.model(), design, progress=job.progress)
    job.save_result(plan.model_dump(mode="json"))


def _compare_groups(job: RunningJob) -> None:
    """The comparison stays with its job, beside the options that gave it."""
    from dps_core.dps.estimation.exposure import Grouping
    from dps_core.workspace.dps_results import load_dps, load_grouped

    model = load_dps(job.workspace, job.model_id)
    cohort = load_grouped(job.workspace, job.model_id, Grouping.checked(job.options))
    found = dps_core.compare_groups(model, cohort, **job.options, progress=job.progress)
    job.save_result(found.as_json())


def _fit(plugin: Plugin[Any], job: RunningJob) -> None:
    cohort, options = job.cohort(), dict(job.options)
    name, replicates = options.pop("name", ""), options.pop("replicates", REPLICATES)
    model = plugin.fit(cohort, **options, progress=portion(job.progress, 0, 0.85))
    tables = plugin.tables(model, cohort, portion(job.progress, 0.85, 1))
    follow_ups = plugin.after_fit(model, replicates)
    if model.capabilities.forecasts and not model.why_not_for_staging:
        follow_ups["validate"] = {}
    job.add_model(model, name, results=tables, follow_ups=follow_ups)


def _follow_up(plugin: Plugin[Any], follow_up: FollowUp[Any], job: RunningJob) -> None:
    def still_wanted() -> ProgressionModel:
        model = job.model()
        if model.kind != plugin.kind:
            raise InputError(f"{follow_up.title} is not for a {model.title} model.")
        if "replicates" in job.options:
            plugin.require_larger_bootstrap(model, job.options["replicates"])
        return model

    outcome = follow_up.run(Work(still_wanted(), job.cohort(), job.options, job.progress))
    with job.finishing():
        still_wanted()  # a larger bootstrap may have ended meanwhile
        if outcome.fields:
            job.workspace.models.amend(job.model_id, **outcome.fields)
        for name, table in outcome.tables.items():
            job.workspace.results.save(job.model_id, name, table)


SHARED = {
    "read_cohort": Task("Reading the cohort", "/cohorts/{cohort_id}", _read_cohort),
    "validate": Task(
        "Validation",
        "/models/{model_id}/card",
        _validate,
        low_priority=True,
        options=(Option("independent", "Stated to share no subject"),),
    ),
    "trial": Task(
        "Trial simulation", "/trial?model={model_id}&job={job_id}", _plan_trial, options=(_NAME,)
    ),
    "groups": Task(
        "Comparison of groups",
        "/models/{model_id}/groups?job={job_id}",
        _compare_groups,
        options=(
            Option("group", "Groups"),
            Option("kind", "Kind"),
            Option("against", "Against"),
            Option("adjusted_for", "Adjusted for"),
        ),
    ),
}


def all_tasks() -> dict[str, Task]:
    tasks = dict(SHARED)
    for plugin in plugins().values():
        page = plugin.result_page("{model_id}")
        tasks[plugin.fit_task] = Task(
            f"{plugin.name} fit",
            page,
            partial(_fit, plugin),
            options=plugin.options + _OF_EVERY_FIT,
        )
        for each in plugin.follow_ups:
            tasks[each.task] = Task(
                each.title,
                f"{page}?tab={each.tab}" if each.tab else page,
                partial(_follow_up, plugin, each),
                low_priority=True,
                options=(_REPLICATES,),
            )
    return tasks


def task_named(name: str) -> Task:
    tasks = all_tasks()
    if name not in tasks:
        raise InputError(f"This installation has no task named {name!r}.")
    return tasks[name]
