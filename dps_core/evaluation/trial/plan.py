"""How many subjects a trial needs, by simulating it from a fitted model."""

import math
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit
from threadpoolctl import threadpool_limits

from dps_core import __version__
from dps_core.errors import InputError, require_type
from dps_core.evaluation.trial import logrank
from dps_core.evaluation.trial.design import TrialDesign
from dps_core.evaluation.trial.enrichment import map_enrichment
from dps_core.evaluation.trial.pool import Effort, Pool, effort_for, scoring_cost
from dps_core.evaluation.trial.power import (
    FEWEST_SUBJECTS,
    LARGEST,
    SMALLEST,
    Effect,
    Trials,
    effect_in,
    effects_in_halves,
    size_for,
)
from dps_core.evaluation.trial.results import (
    LARGE_ERROR,
    POWERS,
    Course,
    Origin,
    PowerPoint,
    SampleSize,
    TrialPlan,
)
from dps_core.evaluation.trial.variables import (
    Endpoint,
    benefit_signs,
    criteria_labels,
    endpoints,
    for_model,
)
from dps_core.model.base import INTERVAL, ProgressionModel
from dps_core.model.predictive_check import NO_RECORD, Gap, PredictiveCheck
from dps_core.model.threads import at_most_threads, map_in_threads
from dps_core.progress import Progress, portion, silent
from dps_core.records import Floats

_POINTS = 16
_TOP_POWER = 0.97
_WITHOUT_BENEFIT = 2_000  # the largest trial on a curve that will not rise
_FULL_EFFORT_UP_TO = 2_000  # subjects; of larger trials, fewer are simulated

_PREVIEW_SCREENED, _PREVIEW_SCORED = 5_000, 1_000
_USEFUL_ERROR = 0.25

_STREAM_OF_DRAWS = 2
_FEWEST_ENROLLED = 20
_NOISE_A_DRAW = 0.06  # as a share of the effect
_MOST_ENROLLED = 10  # times the effort's least

RAREST_SHARE = 1 / 200
_FAR_PAST = 1.5
_FEW_IN_COHORT = 30


def plan_trial(
    model: ProgressionModel,
    design: TrialDesign | None = None,
    *,
    threads: int | None = None,
    progress: Progress = silent,
) -> TrialPlan:
    """The same model and design give the same plan. One that enrols nobody is an `InputError`.

    If the model does not simulate the endpoint's change as its cohort had it, there are no sizes.
    The number of `threads`, by default one a core, changes no result.
    """
    design = TrialDesign() if design is None else design
    require_type(model, ProgressionModel, "a model")
    require_type(design, TrialDesign, "a TrialDesign")
    with threadpool_limits(1), at_most_threads(threads) if threads else nullcontext():
        return _plan(model, for_model(design, model), progress)


def _plan(model: ProgressionModel, design: TrialDesign, progress: Progress) -> TrialPlan:
    effort, endpoint = effort_for(model, design), endpoints(model)[design.endpoint]
    pool = Pool.enrol(
        model,
        design,
        wanted=effort.enrolled,
        screen_at_most=effort.screened,
        progress=portion(progress, 0, 0.2),
    )
    _require_subjects(pool, design)
    progress(0.2, "Measuring the endpoint")
    outcomes, share = pool.outcomes(endpoint, effort.scored), pool.eligible_share
    check = PredictiveCheck.of(model)
    gap = endpoint.gap(check, design)
    power = _Power([], [], None, 0, [])
    if not (gap and gap.fails):
        power = _simulate_power(pool, outcomes, design, effort, progress)
    sizes, ratio, at_baseline = power.sizes, None, outcomes[0, :, 0] * (not endpoint.events)
    if endpoint.events:
        shares = np.reshape([1 - design.treated_share, design.treated_share], (2, 1, 1))
        fates = shares * logrank.fate_chances(outcomes, design)[:, 0]
        ratio, seen = logrank.hazard_ratio(fates), fates[:, 0].sum()
        sizes = [s.model_copy(update={"events": math.ceil(s.subjects * seen)}) for s in sizes]

    met = zip(criteria_labels(design, model), pool.passed, strict=True)
    return TrialPlan(
        design=design,
        origin=_origin(model),
        messages=[
            *power.messages,
            *_about_check(model, check, gap, endpoint),
            *_beyond_the_cohort(model, design, share),
        ],
        sizes=sizes,
        check=check,
        gap=gap,
        curve=power.curve,
        null=power.null,
        eligible_share=share,
        criteria={label: count / pool.screened for label, count in met},
        endpoint_label=endpoint.label,
        endpoint_unit=endpoint.unit,
        baseline=(at_baseline.mean(), at_baseline.std()),
        placebo=_course(pool, 0, outcomes, endpoint),
        drug=_course(pool, 1, outcomes, endpoint),
        hazard_ratio=ratio,
        enrichment=map_enrichment(pool, design, effort, check, portion(progress, 0.75, 1)),
        trials=power.trials,
        pool=outcomes.shape[1],
        parameter_draws=effort.draws if power.sizes else 0,
    )


class _Power(NamedTuple):
    sizes: list[SampleSize]
    curve: list[PowerPoint]
    null: PowerPoint | None
    trials: int
    messages: list[str]


def _simulate_power(
    pool: Pool,
    outcomes: Floats,
    design: TrialDesign,
    effort: Effort,
    progress: Progress,
) -> _Power:
    effect = effect_in(outcomes, design, benefit_signs(pool.model)[design.endpoint])
    random, share = np.random.default_rng(design.seed), pool.eligible_share
    grid = _sizes_to_try(effect, design)
    share_of_effort = (
        0.25 if design.analysis == "logrank" else min(_FULL_EFFORT_UP_TO / grid[-1], 1)
    )
    trials = round(effort.trials * share_of_effort / 100) * 100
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
    curve = [_point(*pair, trials, effect.error) for pair in zip(grid, rates, strict=True)]
    null = _point(null_size, null_rate, trials, 0.0)
    return _Power(sizes, curve, null, trials, _about_sizes(sizes, effect, design))


def _about_check(
    model: ProgressionModel, check: PredictiveCheck | None, gap: Gap | None, endpoint: Endpoint
) -> list[str]:
    what = "change in " + ("the markers behind the score" if endpoint.is_score else endpoint.label)
    lacking = "had exact values at entry and again later"
    other = "Choose an endpoint that passes the predictive check"
    remedy = f"{other}, or fit a model to the one marker that you will measure."
    if len(model.markers) == 1 and gap:  # no other measurement to choose, and none to leave out
        remedy = (
            f"In the cohort, the mean change by then was {abs(gap.observed):.2f} of its SD, from "
            "which a trial of that length can be sized by formula. Or fit the model with other "
            f"covariates, or another kind of model to {model.markers[0].title} alone."
        )
    if endpoint.events:
        what, lacking, remedy = (
            f"rate of {' or '.join(endpoint.events)}",
            "had that event",
            f"{other}.",
        )
    if check is None:
        return [NO_RECORD]
    if gap is None:
        return [f"The simulated {what} cannot be checked: too few of the cohort {lacking}."]
    if not gap.fails:
        return []
    return [
        f"No sample size is given, because the model does not simulate the {what} as its cohort "
        f"had it: judged at year {gap.years:g}, {gap.consequence}. {remedy}"
    ]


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


def _course(pool: Pool, arm: int, outcomes: Floats, endpoint: Endpoint) -> Course:
    if endpoint.events:
        changes = np.ma.asarray(pool.ended[arm] * outcomes[arm, :, 1:])
    else:
        changes = np.ma.masked_invalid(outcomes[arm] - outcomes[arm, :, :1])
    return Course(
        mean=changes.mean(axis=0).filled(0).tolist(),
        sd=changes.std(axis=0).filled(0).tolist(),
        followed=(1 - pool.ended[arm].mean(axis=0)).tolist() if pool.exits else (),
    )


def _origin(model: ProgressionModel) -> Origin:
    return Origin(
        title=model.title,
        score_label=model.score_label,
        cohort=model.provenance.cohort,
        subjects=model.cohort.subjects,
        follow_up=model.cohort.follow_up,
        simulated=model.provenance.simulated,
        data_hash=model.provenance.data_hash,
        events=model.capabilities.events,
        product_version=__version__,
    )


class Preview(NamedTuple):
    eligible_share: float
    subjects: float | None  # for 80% power, if so few simulated people can tell
    messages: list[str]


def preview(model: ProgressionModel, design: TrialDesign) -> Preview:
    design = for_model(design, model)
    pool = Pool.enrol(model, design, wanted=_PREVIEW_SCORED, screen_at_most=_PREVIEW_SCREENED)
    _require_subjects(pool, design)
    endpoint, subjects = endpoints(model)[design.endpoint], None
    scored = round(_PREVIEW_SCORED / scoring_cost(model, design))
    check = PredictiveCheck.of(model)
    gap = endpoint.gap(check, design)
    enough = min(len(pool), scored if endpoint.is_score else _PREVIEW_SCORED) >= FEWEST_SUBJECTS
    if enough and not (gap and gap.fails):
        outcomes = pool.outcomes(endpoint, scored)
        effect = effect_in(outcomes, design, benefit_signs(model)[design.endpoint])
        if effect.is_benefit and effect.relative_error < _USEFUL_ERROR:
            subjects = effect.subjects(POWERS[0], design.alpha)
    share = pool.eligible_share
    messages = [
        *_about_check(model, check, gap, endpoint),
        *_beyond_the_cohort(model, design, share),
    ]
    return Preview(share, subjects, messages)


def effect_margin(
    fitted: Pool,
    effect: Effect,
    design: TrialDesign,
    effort: Effort,
    progress: Progress,
) -> float:
    """Half the width of the 90% range of `effect.size`; infinite if it cannot be told.

    Subjects come from each draw of the parameters, but are screened and scored by the fitted
    model, as they would be. Two halves of a pool share their parameters and nothing else, so
    their covariance over the draws leaves out the noise of simulating so few.
    """
    endpoint, share = endpoints(fitted.model)[design.endpoint], fitted.eligible_share
    wanted, least = effort.scored_a_draw, effort.enrolled_a_draw
    if not endpoint.is_score:  # a coarse or noisy marker needs more, and they are cheap
        needed = len(fitted) * (effect.error / effect.size / _NOISE_A_DRAW) ** 2
        wanted = int(np.clip(needed, least, _MOST_ENROLLED * least))
    screened = round(min(wanted / share, max(2 * _MOST_ENROLLED * least, least / 2 / share)))

    def halves_at(draw: int) -> Floats | None:
        pool = Pool.enrol(
            fitted.model,
            design,
            wanted=wanted,
            screen_at_most=screened,
            stream=_STREAM_OF_DRAWS,
            parameter_seed=design.seed * effort.draws + draw,
        )
        if len(pool) < _FEWEST_ENROLLED:
            return None
        return effects_in_halves(pool.outcomes(endpoint, wanted), design)

    halves = []
    for pair in map_in_threads(halves_at, range(effort.draws)):
        if pair is None:
            return np.inf
        halves.append(pair)
        progress(len(halves) / effort.draws, "Varying the model's parameters")
    (first, shared), (_, second) = np.cov(np.transpose(halves))
    # A covariance that is lost in the noise must not pass for certainty.
    variance = max(shared, np.sqrt(first * second / effort.draws))
    return float(stdtrit(effort.draws - 1, INTERVAL[1]) * np.sqrt(variance))


def _require_subjects(pool: Pool, design: TrialDesign) -> None:
    if pool.eligible_share >= RAREST_SHARE:
        return
    met = zip(criteria_labels(design, pool.model), pool.passed, strict=True)
    shares = "; ".join(f"{label} is met by {count / pool.screened:.1%}" for label, count in met)
    raise InputError(
        f"This design enrols {'almost nobody' if len(pool) else 'nobody'}: {len(pool):,} of "
        f"{pool.screened:,} simulated people qualify at screening, and at least 1 in "
        f"{1 / RAREST_SHARE:.0f} must. {shares}. Widen the criteria."
    )


def _beyond_the_cohort(model: ProgressionModel, design: TrialDesign, share: float) -> list[str]:
    """`share` is of those screened who qualify."""
    cohort, years, found = model.cohort, design.months / 12, []
    if not model.capabilities.oriented:
        found.append(
            "Nothing says which way is worse in this model, so the treatment slows whatever "
            "change comes with time, even a recovery. State a marker's direction, and fit again."
        )
    soonest = min((each.years for each in cohort.changes or ()), default=0)
    if years < soonest / 2 and design.analysis != "logrank":
        found.append(
            f"The trial lasts {years:.3g} years, but most subjects were first seen again after "
            f"about {soonest:g}. Change over so short a time rests on the model, not on data."
        )
    if round(years, 1) > cohort.follow_up:
        far = years > _FAR_PAST * cohort.follow_up
        found.append(
            f"The trial runs {'far ' * far}past the cohort's follow-up: it lasts {years:.3g} "
            f"years, and nine in ten subjects were followed for at most {cohort.follow_up:g}. "
            + (
                "The result rests on the shape of the model's curves, not on data."
                if far
                else "Its last visits are extrapolated."
            )
        )
    if share * cohort.subjects < _FEW_IN_COHORT:
        found.append(
            f"Only about {max(share * cohort.subjects, 1):.0f} of the cohort's "
            f"{cohort.subjects:,} subjects would have qualified, so the model has seen few people "
            "like those enrolled."
        )
    return found
