"""What a fit will do with a cohort, said before it is started."""

from typing import Any, NamedTuple, Self

from dps_core.cohort.cohort import Cohort
from dps_core.dot import covariates
from dps_core.dot.effects import Effect
from dps_core.dot.findings import why_no_course
from dps_core.dot.options import DotOptions
from dps_core.dot.parameters import TARGETS
from dps_core.dot.study import Study, prepare


class Plan(NamedTuple):
    options: DotOptions
    study: Study
    effects: tuple[Effect, ...]  # to fit, or to start a search from
    notes: list[str]  # on covariates that cannot be had

    @classmethod
    def of(cls, cohort: Cohort, options: dict[str, Any]) -> Self:
        chosen = DotOptions.checked(options)
        study = prepare(cohort, chosen)
        effects, notes = covariates.chosen_effects(study, chosen)
        if not chosen.count_entry and study.scale.name not in covariates.names_in(effects):
            # An entry score that is not a covariate would otherwise go unused.
            return cls.of(cohort, options | {"count_entry": True})
        return cls(chosen, study, effects, notes)


def plan(cohort: Cohort, options: dict[str, Any]) -> tuple[list[str], list[str]]:
    """Its steps, and warnings. Options that cannot be used raise what the fit would."""
    chosen, study, effects, warnings = Plan.of(cohort, options)
    steps = [f"Patients to fit: {len(study.entry):,}.", *study.steps(covariates.names_in(effects))]
    for target in covariates.targets(chosen):
        names = covariates.names_in(each for each in effects if each.target == target)
        steps.append(f"Covariates of the {TARGETS[target]}: {', '.join(names) or 'none'}.")
    if chosen.covariate_model == "search":
        steps.append(f"The search then tries: {', '.join(covariates.candidates(study, chosen))}.")
    return steps, [*filter(None, [why_no_course(study)]), *warnings]
