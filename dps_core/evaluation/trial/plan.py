"""How many subjects a trial needs, by simulating it from a fitted model."""

import math

import numpy as np
from scipy.special import ndtri

from dps_core import __version__
from dps_core.evaluation.trial.cautions import beyond_the_cohort, require_subjects
from dps_core.evaluation.trial.design import TrialDesign
from dps_core.evaluation.trial.effect import Effect, effect_in
from dps_core.evaluation.trial.effort import effort_for
from dps_core.evaluation.trial.enrichment import map_enrichment
from dps_core.evaluation.trial.pool import Pool
from dps_core.evaluation.trial.power import LARGEST, SMALLEST, Trials, size_for
from dps_core.evaluation.trial.results import (
    LARGE_ERROR,
    POWERS,
    Course,
    Origin,
    PowerPoint,
    SampleSize,
    TrialPlan,
)
from dps_core.evaluation.trial.uncertainty import effect_margin
from dps_core.evaluation.trial.variables import benefit_signs, criteria_labels, endpoints, for_model
from dps_core.model.base import ProgressionModel
from dps_core.progress import Progress, portion, silent
from dps_core.records import Floats

_POINTS = 16
_TOP_POWER = 0.97
_WITHOUT_BENEFIT = 2_000  # the largest trial on a curve that will not rise
_FULL_EFFORT_UP_TO = 2_000  # subjects; of larger trials, fewer are simulated


def plan_trial(
    model: ProgressionModel, design: TrialDesign | None = None, *, progress: Progress = silent
) -> TrialPlan:
    """The same model and design give the same plan. One that enrols nobody is an `InputError`."""
    design = for_model(design or TrialDesign(), model)
    effort, endpoint = effort_for(model, design), endpoints(model)[design.endpoint]
    pool = Pool.enrol(
        model,
        design,
        wanted=effort.enrolled,
        screen_at_most=effort.screened,
        progress=portion(progress, 0, 0.2),
    )
    require_subjects(pool, design)
    progress(0.2, "Measuring the endpoint")
    outcomes, share = pool.outcomes(endpoint, effort.scored), pool.eligible_share
    effect = effect_in(outcomes, design, benefit_signs(model)[design.endpoint])

    random = np.random.default_rng(design.seed)
    grid = _sizes_to_try(effect, design)
    trials = round(effort.trials * min(_FULL_EFFORT_UP_TO / grid[-1], 1) / 100) * 100
    rates = Trials(outcomes, design, random).rejection_rates(
        grid, trials, portion(progress, 0.3, 0.4)
    )
    sizes = []
    if effect.is_benefit:
        margin = effect_margin(pool, effect, design, effort, portion(progress, 0.4, 0.75))
        for power in POWERS:
            found = size_for(power, grid, rates)
            sizes.append(_sample_size(power, found, trials, effect, margin, design, share))
    null_size = min(sizes[0].subjects, grid[-1]) if sizes else grid[-1]
    null_rate = Trials(outcomes[[0, 0]], design, random).rejection_rates([null_size], trials)[0]

    met = zip(criteria_labels(design, model), pool.passed, strict=True)
    return TrialPlan(
        design=design,
        origin=_origin(model),
        messages=[*_about_sizes(sizes, effect, design), *beyond_the_cohort(model, design, share)],
        sizes=sizes,
        curve=[_point(*pair, trials, effect.error) for pair in zip(grid, rates, strict=True)],
        null=_point(null_size, null_rate, trials, 0.0),
        eligible_share=share,
        criteria={label: count / pool.screened for label, count in met},
        endpoint_label=endpoint.label,
        endpoint_unit=endpoint.unit,
        baseline=(outcomes[0, :, 0].mean(), outcomes[0, :, 0].std()),
        placebo=_course(outcomes[0]),
        drug=_course(outcomes[1]),
        enrichment=map_enrichment(pool, design, effort, portion(progress, 0.75, 1)),
        trials=trials,
        pool=outcomes.shape[1],
        parameter_draws=effort.draws if sizes else 0,
    )


def _sizes_to_try(effect: Effect, design: TrialDesign) -> list[int]:
    """Evenly spaced in their root, to where the formula expects nearly full power."""
    top: float = _WITHOUT_BENEFIT
    if effect.is_benefit:
        # A small trial with many visits needs more subjects than the formula knows.
        few = SMALLEST + 3 * len(design.analysed_visits) / design.retention[-1]
        top = min(effect.subjects(_TOP_POWER, design.alpha) + few, LARGEST)
    roots = np.linspace(math.sqrt(max(top / 50, SMALLEST)), math.sqrt(top), _POINTS)
    return sorted({sum(design.arms(root**2)) for root in roots})


def _point(subjects: int, rate: float, trials: int, effect_error: float) -> PowerPoint:
    """The error is that of so many trials, and of the pool that they share."""
    from_pool = _density_at(rate) * math.sqrt(subjects) * effect_error
    error = math.sqrt(rate * (1 - rate) / trials + from_pool**2)
    return PowerPoint(subjects=subjects, power=rate, error=error)


def _sample_size(
    power: float,
    simulated: float | None,
    trials: int,
    effect: Effect,
    margin: float,
    design: TrialDesign,
    eligible_share: float,
) -> SampleSize:
    subjects, error = effect.subjects(power, design.alpha), effect.relative_error
    if simulated is not None:
        probit_error = math.sqrt(power * (1 - power) / trials) / _density_at(power)
        z = ndtri(power) + ndtri(1 - design.alpha / 2)
        subjects, error = simulated, math.hypot(error, 2 * probit_error / z)
    placebo, drug = design.arms(subjects)
    doubt = margin / effect.size
    return SampleSize(
        power=power,
        placebo=placebo,
        drug=drug,
        error=subjects * error,
        screened=math.ceil((placebo + drug) / eligible_share),
        simulated=simulated is not None,
        low=sum(design.arms(max(subjects / (1 + doubt) ** 2, SMALLEST))),
        high=sum(design.arms(subjects / (1 - doubt) ** 2)) if doubt < 1 else None,
    )


def _density_at(share: float) -> float:
    """The standard normal density at this quantile."""
    return math.exp(-(ndtri(share) ** 2) / 2) / math.sqrt(2 * math.pi)


def _about_sizes(sizes: list[SampleSize], effect: Effect, design: TrialDesign) -> list[str]:
    if not design.has_effect:
        return ["The drug has no effect, so the curve shows the rate of false positives."]
    if effect.is_harm:
        return [
            "No trial would show a benefit: on this endpoint the drug arm does worse, and the "
            "curve counts rejections in favour of placebo. Either these subjects are expected to "
            "improve, which slowing holds back, or the endpoint does not follow their progression. "
            "Try another window or endpoint."
        ]
    if not sizes:
        return [
            "No sample size can be given: the drug's effect on this endpoint in these subjects "
            "is too small to tell from none. Try another endpoint or window, or a longer trial."
        ]
    found = []
    if not sizes[-1].simulated:
        powers = " and ".join(f"{size.power:.0%}" for size in sizes if not size.simulated)
        found.append(
            f"No simulated trial reached {powers} power (at most {LARGEST:,} subjects are "
            "simulated), so the large-sample formula gave that size."
        )
    if sizes[0].subjects <= sum(design.arms(SMALLEST)):
        found.append("Even the smallest trial that is simulated has 80% power.")
    if sizes[0].high is None:
        found.append("Within the model's uncertainty, the drug may not move this endpoint at all.")
    if (error := sizes[0].error / sizes[0].subjects) > LARGE_ERROR:
        remedy = "" if design.precision == "high" else " A higher precision lowers it."
        found.append(f"The Monte Carlo error of the sample size is {error:.0%}.{remedy}")
    return found


def _course(outcomes: Floats) -> Course:
    changes = outcomes - outcomes[:, :1]
    return Course(mean=changes.mean(axis=0).tolist(), sd=changes.std(axis=0).tolist())


def _origin(model: ProgressionModel) -> Origin:
    return Origin(
        title=model.title,
        score_label=model.score_label,
        cohort=model.provenance.cohort,
        subjects=model.cohort.subjects,
        follow_up=model.cohort.follow_up,
        simulated=model.provenance.simulated,
        data_hash=model.provenance.data_hash,
        product_version=__version__,
    )
