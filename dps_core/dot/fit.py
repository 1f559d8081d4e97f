"""Fit the Disease Onset Time model to a cohort."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from dps_core.cohort.cohort import Cohort
from dps_core.dot.estimation import covariates
from dps_core.dot.estimation.data import Study, prepare
from dps_core.dot.estimation.maximisation import (
    OFV_THRESHOLD,
    Maximum,
    check_fixed,
    estimate,
    likelihood_at,
)
from dps_core.dot.estimation.published import HIPPOCAMPAL_RATIO
from dps_core.dot.estimation.search import SearchStep, search
from dps_core.dot.estimation.uncertainty import bootstrap_of, uncertainty_of
from dps_core.dot.likelihood.curve import courses
from dps_core.dot.likelihood.parameters import TARGETS, Effect
from dps_core.dot.model import DotModel, onset_model
from dps_core.dot.options import DotOptions
from dps_core.dot.prediction.entry import EntryDistribution
from dps_core.dot.prediction.individuals import Individuals
from dps_core.dot.prediction.own_course import fitted_shares
from dps_core.dot.results import findings
from dps_core.dot.results.findings import why_no_course
from dps_core.errors import whole_number
from dps_core.model.base import as_cohort
from dps_core.model.bootstrap import check_replicates
from dps_core.model.provenance import Convergence, Provenance
from dps_core.model.summary import CohortSummary
from dps_core.progress import Progress, portion, silent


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
        check_fixed(chosen.held, effects)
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


def fit_dot(
    cohort: Cohort,
    *,
    bootstrap: int = 0,
    seed: int = 0,
    progress: Progress = silent,
    **options: Any,
) -> DotModel:
    """Fit the Disease Onset Time model by marginal likelihood.

    With no options, a cohort that has CDRSB, ADAS11, MMSE, FAQ and RHPNM gets the paper's final
    model.

    Parameters
    ----------
    cohort : a Cohort, a DataFrame or the path of a file.
    bootstrap : replicates over patients; 0 for none.
    seed : for the bootstrap and the predictive checks.
    score : the scale to model.
    bounds : its best and its worst value, if it is not a known scale.
    covariate_model : "final", "base" or "search".
    onset_covariates, acceleration_covariates, class_covariates : names, in place of the paper's.
    candidates : what the search and the GAMs may try.
    mixture, placebo : False switches off the slow class, or the placebo term.
    fixed : values by the name of a parameter or an effect.
    free : which of "placebo_rate" and "baseline_logit" to estimate.
    count_entry : whether the entry score is an observation as well as a covariate.
    controls : the diagnosis of those who are left out as healthy, or "none".
    hippocampus : the regression for the healthy volume: "auto", "controls" or "published".
    """
    if whole_number(bootstrap, "number of replicates"):
        check_replicates(bootstrap)
    cohort, seed = as_cohort(cohort), whole_number(seed, "seed")
    fitting = portion(progress, 0, 0.2 if bootstrap else 1)
    fitting(0, "Preparing the data")
    chosen, study, effects, notes = Plan.of(cohort, options)
    searching = chosen.covariate_model == "search"
    maximum = estimate(study, effects, chosen, portion(fitting, 0, 0.15 if searching else 0.8))
    steps: tuple[SearchStep, ...] = ()
    if searching:
        names, targets = covariates.candidates(study, chosen), covariates.targets(chosen)
        maximum, steps = search(maximum, names, targets, portion(fitting, 0.15, 0.7))
        if "baseline_logit" not in maximum.likelihood.held:
            # Covariates that were lacking may be all that rejected the convention.
            again = estimate(study, maximum.population.effects, chosen, portion(fitting, 0.7, 0.8))
            if again.converged and again.ofv < maximum.ofv + OFV_THRESHOLD:
                maximum = again
    provenance = Provenance.of(cohort, chosen.given, seed)
    provenance = provenance.model_copy(update={"exclusions": study.cohort.exclusions})
    model = _model(maximum, provenance, notes, steps, portion(fitting, 0.8, 1))
    if bootstrap:
        return bootstrap_dot(model, cohort, bootstrap, progress=portion(progress, 0.2, 1))
    return model


def bootstrap_dot(
    model: DotModel,
    cohort: Cohort,
    replicates: int = 100,
    *,
    threads: int | None = None,
    progress: Progress = silent,
) -> DotModel:
    """`model` with a bootstrap over the patients of the `cohort` that it was fitted to.

    Parameters
    ----------
    replicates : how many cohorts are drawn and fitted; at least 20.
    threads : how many are fitted at once; by default, one a core.
    """
    check_replicates(replicates)
    model, cohort = onset_model(model), as_cohort(cohort)
    likelihood = likelihood_at(study_of(model, cohort), model.population, model.uncertainty.free)
    units = np.outer(likelihood.units, likelihood.units)
    curvature = np.linalg.inv(np.array(model.uncertainty.covariance) / units)
    found = bootstrap_of(
        likelihood, curvature, replicates, model.provenance.seed, threads, progress
    )
    return model.model_copy(update={"bootstrap": found})


def study_of(model: DotModel, cohort: Cohort) -> Study:
    """The patients that `model` was fitted to."""
    model.require_own_cohort(cohort)
    return prepare(cohort, model.options)


def _model(
    maximum: Maximum,
    provenance: Provenance,
    notes: list[str],
    steps: tuple[SearchStep, ...],
    progress: Progress,
) -> DotModel:
    study, population = maximum.likelihood.study, maximum.population
    used = covariates.names_in(population.effects)
    normalisation = study.normalisation if HIPPOCAMPAL_RATIO in used else None
    inputs = set(used)
    if normalisation:
        inputs = inputs - {HIPPOCAMPAL_RATIO} | {normalisation.volume, normalisation.head}
    cohort, score = study.cohort, study.scale.name
    markers = [each for each in cohort.markers if each.name == score]
    lower, upper = sorted((study.scale.best, study.scale.worst))
    worsens = "up" if study.scale.sign > 0 else "down"
    markers[0] = markers[0].model_copy(update={"lower": lower, "upper": upper, "worsens": worsens})
    markers += [each for each in cohort.markers if each.name in inputs - {score}]
    read = replace(
        cohort,
        markers=tuple(markers),
        covariates=tuple(each for each in cohort.covariates if each.name in inputs),
    )
    names = ["age", *read.marker_names, *(each.name for each in read.covariates)]
    individuals, no_course = Individuals(study, population), findings.why_no_course(study)
    uncertainty = uncertainty_of(maximum, not no_course, progress)
    found = findings.findings_of(maximum, uncertainty, individuals.posterior.p_slow)
    return DotModel(
        provenance=provenance,
        convergence=Convergence(converged=maximum.converged, trace=maximum.trace),
        markers=markers[:1],
        entry_markers=markers[1:],
        covariates=read.covariates,
        cohort=_summary(read, individuals),
        findings=(*notes, *([] if no_course else found)),
        refusal=no_course or findings.why_not_for_staging(uncertainty),
        population=population,
        uncertainty=uncertainty,
        entry_distribution=EntryDistribution.of(study.observed[names], {score: study.scale.step}),
        own_course_shares=fitted_shares(individuals),
        normalisation=normalisation,
        oriented=study.oriented,
        log_likelihood=maximum.log_likelihood,
        observations=len(study.histories.scores),
        data_steps=study.steps(used),
        search=steps,
    )


def _summary(cohort: Cohort, individuals: Individuals) -> CohortSummary:
    histories = individuals.study.histories
    at_entry = individuals.years_since_onset[0]
    paces = courses(individuals.people, histories.owners, histories.years, histories.years)[1][:, 0]
    years = at_entry[histories.owners] + histories.years
    return CohortSummary.of(cohort, years, paces, diagnosis_marker=individuals.study.scale.name)
