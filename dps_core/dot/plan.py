"""What a fit will do with a cohort, said before it is started."""

from typing import Any

from dps_core.cohort.cohort import Cohort
from dps_core.dot import covariates
from dps_core.dot.findings import why_no_course
from dps_core.dot.options import DotOptions
from dps_core.dot.parameters import TARGETS
from dps_core.dot.study import prepare


def plan(cohort: Cohort, options: dict[str, Any]) -> tuple[list[str], list[str]]:
    """Its steps, and warnings. Options that cannot be used raise what the fit would."""
    chosen = DotOptions.checked(options)
    study = prepare(cohort, chosen)
    effects, warnings = covariates.chosen_effects(study, chosen)
    steps = [f"Patients to fit: {len(study.entry):,}.", *study.steps(covariates.names_in(effects))]
    for target in covariates.targets(chosen):
        names = covariates.names_in(each for each in effects if each.target == target)
        steps.append(f"Covariates of the {TARGETS[target]}: {', '.join(names) or 'none'}.")
    if chosen.covariate_model == "search":
        steps.append(f"The search then tries: {', '.join(covariates.candidates(study, chosen))}.")
    return steps, [*filter(None, [why_no_course(study)]), *warnings]
