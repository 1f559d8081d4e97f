"""The paper's subject bootstrap, for either method."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

from dps_core.cohort.cohort import Cohort
from dps_core.dps.calibration import Calibrator
from dps_core.dps.curves import Curve
from dps_core.dps.design import Panel
from dps_core.dps.estimates import calibrated_curves
from dps_core.dps.marginal import MarginalLikelihood, climb
from dps_core.dps.model import Bootstrap, DpsModel
from dps_core.dps.paper_cohort import PaperCohort
from dps_core.dps.posterior import posterior
from dps_core.dps.staging import scores_at
from dps_core.errors import InputError
from dps_core.model.provenance import data_hash
from dps_core.progress import Progress, silent
from dps_core.records import Ints

MAX_REPLICATES = 2000
_TOLERANCE = 0.1  # a replicate is about half the parameters' number in log-likelihood away

Refit = Callable[[Ints], tuple[Curve, ...] | None]


def bootstrap_dps(
    model: DpsModel,
    cohort: Cohort,
    replicates: int = 100,
    *,
    threads: int | None = None,
    progress: Progress = silent,
) -> DpsModel:
    """`model` with its bootstrap, from the cohort that it was fitted to and its own seed."""
    if not 1 <= replicates <= MAX_REPLICATES:
        raise InputError(f"The bootstrap takes 1 to {MAX_REPLICATES:,} replicates.")
    if data_hash(cohort) != model.provenance.data_hash:
        raise InputError("The bootstrap needs the cohort that the model was fitted to.")
    cohort = model.fitted_cohort(cohort)
    panel = model.estimates.design.panel(cohort)
    calibrator, subjects = Calibrator(cohort, panel.owner), len(panel.subjects)
    if model.method == "paper":
        refit = _paper_refit(PaperCohort.of(cohort), calibrator)
    else:
        refit = _marginal_refit(model, panel, calibrator)

    def replicate(seed: np.random.SeedSequence) -> tuple[Curve, ...] | None:
        drawn = np.random.default_rng(seed).integers(subjects, size=subjects)
        try:
            return refit(np.bincount(drawn, minlength=subjects))
        except (ArithmeticError, ValueError):  # such as a sample with no normal subject
            return None

    seed, found = model.provenance.seed, []
    with threadpool_limits(1), ThreadPoolExecutor(threads or os.cpu_count()) as pool:
        for curves in pool.map(replicate, np.random.SeedSequence(seed).spawn(replicates)):
            found.append(curves)
            progress(len(found) / replicates, f"Bootstrap, {len(found)} of {replicates}")
    kept = tuple(curves for curves in found if curves)
    bootstrap = Bootstrap(seed=seed, replicates=kept, failed=replicates - len(kept))
    return model.model_copy(update={"bootstrap": bootstrap})


def _paper_refit(cohort: PaperCohort, calibrator: Calibrator) -> Refit:
    def refit(counts: Ints) -> tuple[Curve, ...] | None:
        # From cold: alternating least squares creeps, so a warm start would look too certain.
        fit, _, curves = cohort.fit(calibrator, counts)
        return curves if fit.converged else None

    return refit


def _marginal_refit(model: DpsModel, panel: Panel, calibrator: Calibrator) -> Refit:
    layout = model.unpacked.layout
    whole, start = MarginalLikelihood.of(layout, panel), model.unpacked.vector[layout.free]
    whole(start)  # places the nodes, from which each replicate starts
    reference = np.unique(panel.owner[calibrator.reference])

    def refit(counts: Ints) -> tuple[Curve, ...] | None:
        likelihood = whole.reweighted(counts.astype(float))
        top = climb(likelihood, start, _TOLERANCE)
        if not top.converged:
            return None
        vector, lines = likelihood.whole(top.parameters), np.zeros((len(counts), 2))
        lines[likelihood.subjects] = likelihood.scores(vector).lines
        # The quadrature's means are too far out on a plateau, where the reference group lies. So
        # that group is placed as the fit placed it, or each replicate would get a larger unit.
        chosen = reference[counts[reference] > 0]
        visits = np.flatnonzero(np.isin(panel.owner, chosen))
        series = panel.series(visits, np.searchsorted(chosen, panel.owner[visits]))
        means = layout.means(vector, panel.features[chosen])
        lines[chosen] = posterior(series, means, layout.for_kernel(vector)).lines[:, :2]
        calibration = calibrator(scores_at(lines[panel.owner], panel.time), lines[:, 1], counts)
        return calibrated_curves(layout, vector, calibration)

    return refit
