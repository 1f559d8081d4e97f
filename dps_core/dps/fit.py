"""Fit the Disease Progression Score to a cohort, and bootstrap the fit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from threadpoolctl import threadpool_limits

from dps_core.cohort.cohort import Cohort
from dps_core.cohort.tables.sources import Source
from dps_core.dps.estimation.calibration import Calibration, Calibrator
from dps_core.dps.estimation.dropout import dropout_hazard
from dps_core.dps.estimation.estimates import (
    Estimates,
    SubtypeCount,
    Unpacked,
    calibrated_curves,
    standard_curves,
)
from dps_core.dps.estimation.marginal import maximise_likelihood
from dps_core.dps.estimation.paper import PaperFit
from dps_core.dps.estimation.paper_cohort import PaperCohort, with_paper_findings
from dps_core.dps.estimation.problem import Problem
from dps_core.dps.estimation.subtypes import fit_subtypes
from dps_core.dps.likelihood.design import Panel
from dps_core.dps.likelihood.parameters import Layout
from dps_core.dps.model import Bootstrap, DpsModel, Subtype
from dps_core.dps.options import DpsOptions, Method
from dps_core.dps.prediction.posterior import Posterior, score_variances
from dps_core.dps.prediction.recalibration import recalibration
from dps_core.dps.results.findings import with_findings
from dps_core.errors import InputError, require_type, whole_number
from dps_core.model.base import as_cohort
from dps_core.model.bootstrap import bootstrap_subjects, check_replicates
from dps_core.model.provenance import Convergence, Provenance
from dps_core.model.summary import CohortSummary
from dps_core.progress import Progress, portion, silent
from dps_core.records import Floats, Ints

_SD_PER_MAD = 1.4826
_MANY_SUBJECTS = 2000
_REPLICATE_TOLERANCE = 0.1  # a replicate is about half the parameters' number in likelihood away

_Replicate = tuple[tuple, tuple[Subtype, ...]]  # the curves, and the subtypes


def fit_dps(
    cohort: Cohort | Source,
    *,
    method: Method = "marginal",
    markers: Sequence[str] | None = None,
    covariates: Sequence[str] = (),
    at_least: Mapping[str, int] | None = None,
    worse: Mapping[str, Literal["up", "down"]] | None = None,
    adjust: Sequence[str] | None = None,
    events: bool = True,
    subtypes: int | Literal["auto"] = 1,
    reference: str | None = None,
    bootstrap: int = 0,
    seed: int = 0,
    progress: Progress = silent,
    **unknown: Any,
) -> DpsModel:
    """Fit the Disease Progression Score.

    Args:
        cohort: A `Cohort`, or a DataFrame or path that is read with no options.
        method: "marginal", by marginal likelihood, or "paper", by the paper's Algorithm 1.
        markers: Those to fit; by default, all.
        covariates: Those that act on start and rate, as age at entry always does.
        at_least: Keeps the subjects who have so many values of each named marker.
        worse: The way in which a marker worsens. One is enough to set the score's direction.
        adjust: For what each marker may be adjusted: "age", "practice", "trend" or a covariate.
            By default those three, sex, education, and a scanner, site or the like, each as far as
            the data call for it.
        events: Whether the cohort's events, if it has any, are modelled with the markers.
        subtypes: How many orders of the markers there are, or "auto" to choose from 1 to 5.
        reference: From where years count: a diagnosis, or a cut point such as "MMSE=24". By
            default the last diagnosis, or else a score of 0.
        bootstrap: The number of replicates, or 0 for none.
        seed: For the bootstrap. The fit itself does not depend on it.
        progress: Called with the fraction done and the current step.
    """
    given: dict[str, Any] = {
        "method": method,
        "markers": markers,
        "covariates": covariates,
        "adjust": adjust,
    }
    given |= {"at_least": at_least or {}, "worse": worse or {}, "reference": reference}
    options = DpsOptions.checked({**given, "events": events, "subtypes": subtypes, **unknown})
    if whole_number(bootstrap, "number of replicates"):
        check_replicates(bootstrap)
    whole, share = as_cohort(cohort), 0.1 if bootstrap else 1.0
    with threadpool_limits(1):  # BLAS rounds differently with each number of threads
        model = _fit(whole, options, whole_number(seed, "seed"), portion(progress, 0, share))
    if bootstrap:
        return bootstrap_dps(model, whole, bootstrap, progress=portion(progress, share, 1))
    return model


def _fit(whole: Cohort, options: DpsOptions, seed: int, progress: Progress) -> DpsModel:
    cohort, notes = options.select(whole)
    model = _fit_selected(whole, cohort, notes, options, seed, progress)
    directed = [marker.name for marker in model.markers if marker.worsens]
    if not directed or not set(directed) <= set(model.weak_markers) < set(model.marker_names):
        return model
    # A marker with no signal would set the direction by its noise.
    markers = tuple(marker.model_copy(update={"worsens": None}) for marker in cohort.markers)
    notes.append(f"{', '.join(directed)} changes too little to say which way is worse.")
    return _fit_selected(whole, replace(cohort, markers=markers), notes, options, seed, silent)


def _fit_selected(
    whole: Cohort,
    cohort: Cohort,
    notes: list[str],
    options: DpsOptions,
    seed: int,
    progress: Progress,
) -> DpsModel:
    problem, paper = Problem.of(cohort, options), None
    calibrator = Calibrator(cohort, problem.direction.owner)
    once = np.ones(calibrator.owner[-1] + 1, dtype=int)
    if options.subtypes != 1 and len(cohort.markers) < 2:
        raise InputError("Subtypes differ in the order of the markers, so they need at least two.")
    if options.method == "paper":
        # Its curves stand. The marginal likelihood then adds only the prior that staging needs.
        paper, paper_scale, curves = PaperCohort.of(cohort).fit(
            calibrator, problem.direction.agreement, once, portion(progress, 0, 0.6)
        )
        calibration = _standardising(paper, paper_scale)
        named = dict(zip(cohort.marker_names, curves, strict=True))
        problem = replace(problem, fixed_curves=standard_curves(problem.design, named, calibration))
        progress = portion(progress, 0.6, 1)

    share = 0.9 if options.subtypes == 1 else 0.2
    problem, fitted = problem.solve(portion(progress, 0, share))
    counts: list[SubtypeCount] = []
    if options.subtypes != 1:
        search = portion(progress, share, 0.9)
        fitted, counts = fit_subtypes(fitted, problem.likelihood, options.subtypes, search)
    progress(0.9, "Scoring the subjects")
    likelihood, optimum, panel = fitted.likelihood, fitted.optimum, problem.panel
    layout, vector, design = likelihood.layout, optimum.parameters, likelihood.layout.design
    # As staging takes it, so that the calibration holds for the scores that users see. In a large
    # cohort the rough rule's errors average out.
    cases = panel.up_to(np.arange(len(once)), panel.last_time)
    rough = len(once) > _MANY_SUBJECTS
    posterior = Posterior.of(
        layout, vector, panel.subjects, cases, rough=rough, near=likelihood.placement
    )
    scores, rate = _visit_scores(panel, posterior.means), posterior.means[panel.owner, 1]
    if not paper:
        calibration = calibrator.with_errors(calibrator(scores, once), scores)
        curves = calibrated_curves(layout, vector, calibration, cohort.marker_names, None)
    errors = np.sqrt(score_variances(posterior.covariances[panel.owner], panel.time))
    information = likelihood.information(vector, fitted.subjects.gradients)
    covariance = np.linalg.inv(information).astype(float, copy=False)
    dropout = np.empty(0)
    if design.followed and not design.events:
        dropout = dropout_hazard(design, panel, posterior.means)
    estimates = Estimates.of(layout, vector, likelihood.prior.free, covariance, dropout)
    provenance = Provenance.of(whole, options.model_dump(mode="json"), seed)
    model = DpsModel(
        method=options.method,
        provenance=provenance.model_copy(update={"exclusions": cohort.exclusions}),
        convergence=Convergence(
            converged=(paper or optimum).converged, trace=(paper or optimum).trace
        ),
        log_likelihood=fitted.subjects.log_likelihood.sum(),
        observations=len(panel.subjects.time),
        markers=cohort.markers,
        covariates=cohort.covariates,
        cohort=CohortSummary.of(
            cohort,
            calibration.scores(scores),
            rate / (calibration.unit * design.time_unit) if design.followed else np.nan * rate,
            errors / abs(calibration.unit),
        ),
        direction=problem.direction.source,
        curves=curves,
        subtypes=_subtypes(layout, vector, calibration, cohort.marker_names),
        subtype_counts=counts,
        calibration=calibration,
        estimates=estimates.model_copy(
            update={"recalibration": recalibration(Unpacked(layout, estimates, vector), panel)}
        ),
        paper_sigmas=paper.sigmas.tolist() if paper else (),
        findings=notes,
    )
    model = with_findings(model, cohort, panel, posterior)
    return with_paper_findings(model, paper, has_prior=optimum.converged) if paper else model


def _visit_scores(panel: Panel, means: Floats) -> Floats:
    start, rate = means[panel.owner].T
    return start + rate * panel.time


def _subtypes(
    layout: Layout, vector: Floats, calibration: Calibration, names: list[str]
) -> tuple[Subtype, ...]:
    shares = layout.shares(vector) if layout.design.subtypes > 1 else np.empty(0)
    return tuple(
        Subtype(share=share, curves=calibrated_curves(layout, vector, calibration, names, g))
        for g, share in enumerate(shares)
    )


def _standardising(paper: PaperFit, scale: Calibration) -> Calibration:
    """From a score on which the placed subjects start around 0, with a robust SD of 1."""
    starts = scale.scores(paper.subjects.start[~paper.subjects.unplaced])
    centre = np.median(starts)
    spread = _SD_PER_MAD * np.median(np.abs(starts - centre)) or 1.0
    return Calibration(origin=-centre / spread, unit=1 / spread, group=scale.group)


def bootstrap_dps(
    model: DpsModel,
    cohort: Cohort | Source,
    replicates: int = 100,
    *,
    threads: int | None = None,
    progress: Progress = silent,
) -> DpsModel:
    """The model with the paper's bootstrap over subjects, from its own seed.

    Args:
        model: A fitted DPS model.
        cohort: The cohort that it was fitted to.
        replicates: How many times subjects are drawn and fitted anew.
        threads: How many fits run at once; by default, one for each core.
        progress: Called with the fraction done and the current step.
    """
    require_type(model, DpsModel, "a DPS model")
    check_replicates(whole_number(replicates, "number of replicates"))
    whole = as_cohort(cohort)
    model.require_own_cohort(whole)
    problem = Problem.of(model.fitted_cohort(whole), model.options)
    calibrator, seed = Calibrator(problem.cohort, problem.direction.owner), model.provenance.seed
    if model.method == "paper":
        refit = _paper_refit(model, problem, calibrator)
    else:
        refit = _marginal_refit(model, problem)
    found, failed = bootstrap_subjects(
        refit, calibrator.owner[-1] + 1, replicates, seed=seed, threads=threads, progress=progress
    )
    bootstrap = Bootstrap(
        seed=seed,
        replicates=[curves for curves, _ in found],
        subtypes=[subtypes for _, subtypes in found if subtypes],
        failed=failed,
    )
    return model.model_copy(update={"bootstrap": bootstrap})


def _paper_refit(
    model: DpsModel, problem: Problem, calibrator: Calibrator
) -> Callable[[Ints], _Replicate | None]:
    cohort = PaperCohort.of(problem.cohort)
    signs = {name: np.sign(c.a) for name, c in zip(model.marker_names, model.curves, strict=True)}

    def as_the_fit(rising: dict[str, float], severity: Floats) -> float:
        return sum(rising[name] * sign for name, sign in signs.items())

    def refit(counts: Ints) -> _Replicate | None:
        # From cold: alternating least squares creeps, so a warm start would look too certain.
        fit, _, curves = cohort.fit(calibrator, as_the_fit, counts)
        return (curves, ()) if fit.converged else None

    return refit


def _marginal_refit(model: DpsModel, problem: Problem) -> Callable[[Ints], _Replicate | None]:
    """A replicate is put on the model's own scale, on which its curves and patients are shown."""
    layout, start, names = model.unpacked.layout, model.unpacked.vector, model.marker_names
    problem = problem.as_fitted(layout.design)
    whole, panel = problem.likelihood(layout.design.subtypes), problem.panel
    whole = replace(whole, prior=whole.prior.holding(start, model.estimates.free))
    means = whole.by_subject(start).moments  # also places the nodes, from which replicates start
    scores = model.calibration.scores(_visit_scores(panel, means))

    def refit(counts: Ints) -> _Replicate | None:
        likelihood = whole.reweighted(counts.astype(float))
        optimum = maximise_likelihood(likelihood, start, _REPLICATE_TOLERANCE)
        if not optimum.converged:
            return None
        vector, means = optimum.parameters, np.zeros((len(counts), 2))
        means[counts > 0] = likelihood.by_subject(vector).moments
        calibration = Calibration.matching(_visit_scores(panel, means), scores, counts[panel.owner])
        curves = calibrated_curves(layout, vector, calibration, names, None)
        return curves, _subtypes(layout, vector, calibration, names)

    return refit
