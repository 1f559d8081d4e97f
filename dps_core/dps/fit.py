"""Fit the Disease Progression Score to a cohort."""

from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import ValidationError

from dps_core.cohort.cohort import Cohort
from dps_core.dps.attendance import Attendance
from dps_core.dps.bootstrap import bootstrap_dps
from dps_core.dps.calibration import Calibration, Calibrator
from dps_core.dps.design import Design
from dps_core.dps.estimates import Estimates, calibrated_curves, standard_curves
from dps_core.dps.findings import findings_of, refusal_of
from dps_core.dps.identifiability import check_identifiability
from dps_core.dps.marginal import MarginalLikelihood, climb
from dps_core.dps.model import DpsModel
from dps_core.dps.paper import PaperFit
from dps_core.dps.paper_cohort import PaperCohort, with_paper_findings
from dps_core.dps.parameters import Layout
from dps_core.dps.posterior import posterior
from dps_core.dps.selection import DpsOptions, Method
from dps_core.dps.staging import score_errors, scores_at
from dps_core.dps.start import rough_start
from dps_core.errors import InputError
from dps_core.model.provenance import Convergence, Provenance
from dps_core.model.summary import CohortSummary
from dps_core.progress import Progress, portion, silent

_SD_PER_MAD = 1.4826


def fit_dps(
    cohort: Cohort,
    *,
    method: Method = "marginal",
    markers: Sequence[str] | None = None,
    covariates: Sequence[str] = (),
    at_least: Mapping[str, int] | None = None,
    bootstrap: int = 0,
    seed: int = 0,
    progress: Progress = silent,
) -> DpsModel:
    """Fit by marginal likelihood, or by the paper's Algorithm 1.

    `covariates` act on start and rate, as age at entry always does. `at_least` keeps the subjects
    who have so many values of each named marker. The fit itself uses no random numbers: `seed`
    is for the `bootstrap` replicates.
    """
    try:
        options = DpsOptions(
            method=method, markers=markers, covariates=covariates, at_least=at_least or {}
        )
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"The option {first['loc'][0]} is not valid: {first['msg']}.") from None
    if seed < 0:
        raise InputError("The seed must not be negative.")
    share = 0.1 if bootstrap else 1.0
    model = _fit(cohort, options, seed, portion(progress, 0, share))
    if bootstrap:
        return bootstrap_dps(model, cohort, bootstrap, progress=portion(progress, share, 1))
    return model


def _fit(whole: Cohort, options: DpsOptions, seed: int, progress: Progress) -> DpsModel:
    cohort, notes = options.select(whole)
    design = Design.of(cohort, cohort.covariates)
    panel = design.panel(cohort)
    calibrator, once = Calibrator(cohort, panel.owner), np.ones(len(panel.subjects), dtype=int)
    paper, layout = None, Layout(design)
    if options.method == "paper":
        # Its curves stand. The marginal likelihood then adds only the prior that staging needs.
        paper, paper_scale, curves = PaperCohort.of(cohort).fit(
            calibrator, once, portion(progress, 0, 0.6)
        )
        calibration = _standardising(paper, paper_scale)
        layout = Layout(design, standard_curves(design, curves, calibration))
        progress = portion(progress, 0.6, 1)

    likelihood = MarginalLikelihood.of(layout, panel)
    start = rough_start(likelihood, panel, portion(progress, 0, 0.3))
    top = climb(likelihood, start, progress=portion(progress, 0.3, 0.9))
    progress(0.9, "Scoring the subjects")
    vector = likelihood.whole(top.parameters)
    lines = posterior(
        likelihood.series, layout.means(vector, panel.features), layout.for_kernel(vector)
    ).lines
    by_visit = lines[panel.owner]
    scores = scores_at(by_visit, panel.time)
    convergence = Convergence(converged=top.converged, trace=top.trace)
    if paper:
        convergence = Convergence(converged=paper.converged, trace=paper.trace)
    else:
        calibration = calibrator.with_errors(calibrator(scores, lines[:, 1], once), scores)
        curves = calibrated_curves(layout, vector, calibration)

    provenance = Provenance.of(whole, options.model_dump(mode="json"), seed)
    model = DpsModel(
        method=options.method,
        provenance=provenance.model_copy(update={"exclusions": cohort.exclusions}),
        convergence=convergence,
        markers=cohort.markers,
        covariates=cohort.covariates,
        cohort=CohortSummary.of(
            cohort,
            calibration.scores(scores),
            by_visit[:, 1] / (calibration.unit * design.time_unit),
            score_errors(by_visit, panel.time) / abs(calibration.unit),
        ),
        curves=curves,
        calibration=calibration,
        estimates=Estimates.of(
            layout, vector, likelihood.information(top.parameters), Attendance.fit(panel, lines)
        ),
        paper_sigmas=paper.sigmas.tolist() if paper else (),
        refusal=refusal_of(panel),
    )
    notes += check_identifiability(cohort).marker_messages
    findings = (*notes, *findings_of(model, panel, calibration.scores(scores)))
    model = model.model_copy(update={"findings": findings})
    return with_paper_findings(model, paper, has_prior=top.converged) if paper else model


def _standardising(paper: PaperFit, scale: Calibration) -> Calibration:
    """From a score on which the placed subjects start around 0, with a robust SD of 1."""
    placed = ~paper.subjects.unplaced
    starts = scale.scores(paper.subjects.start[placed])
    centre = np.median(starts)
    spread = _SD_PER_MAD * np.median(np.abs(starts - centre)) or 1.0
    spread *= np.sign(np.median(paper.subjects.rate[placed]) / scale.unit) or 1.0
    return Calibration(origin=-centre / spread, unit=1 / spread, group=scale.group)
