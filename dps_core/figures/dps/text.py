"""A result in words: three sentences for its first screen, and a methods paragraph for a paper."""

from collections.abc import Iterator, Sequence

import numpy as np

from dps_core.cohort.names import joined_with_and
from dps_core.dps.likelihood import arrays
from dps_core.dps.model import DpsModel
from dps_core.dps.ordering import Ordering, replicates_of
from dps_core.dps.results.effects import LEAST_SHARE, LEAST_SIZE, adjustments, covariate_columns
from dps_core.dps.results.subtypes import undecided
from dps_core.figures.dps.curves import short_name
from dps_core.figures.dps.order import change_years
from dps_core.figures.dps.years import change_in_words
from dps_core.model.bootstrap import MIN_REPLICATES
from dps_core.model.predictive_check import PredictiveCheck

_MOST_NAMED = 4
_SURE = 0.95  # of the bootstrap's replicates
_PAPER = (
    "Curves and each subject's score and rate were estimated by alternating least squares (the "
    "paper's Algorithm 1), continued beyond its 15 rounds. Subjects with no marker measured at "
    "two times were excluded; those whose score the data did not determine are left out of the "
    "calibration, figures and tables."
)
_ADJUSTMENTS = {
    "first test": "a first-test (practice) effect",
    "own trend": "a linear trend of its own",
    "own trend by age": "that trend's dependence on age",
    "age": "age at entry",
}


def headline(model: DpsModel) -> str:
    """What changes first, how fast, and how far to trust it. Nothing for a fit that failed."""
    if model.why_not_for_staging:
        return ""
    ordering = Ordering.by_inflection(model)
    return " ".join([_order(model, ordering), _pace(model, ordering), _trust(model, ordering)])


def _names(model: DpsModel, markers: Sequence[str], most: int | None = None) -> str:
    labels = {marker.name: short_name(marker) for marker in model.markers}
    return joined_with_and([labels[name] for name in markers], most)


def _clear(ordering: Ordering) -> list[str]:
    return [name for name in ordering.scores.index if name not in ordering.weak]


def _order(model: DpsModel, ordering: Ordering) -> str:
    clear = _clear(ordering)
    if model.subtypes:
        pairs = zip(model.subtypes, model.subtype_descriptions, strict=True)
        each = "; ".join(f"in {subtype.share:.0%}, {order}" for subtype, order in pairs)
        return f"Subjects fall into {len(model.subtypes)} subtypes: {each}."
    if not clear:
        return "Every marker's change is small against its noise, so they are not put in order."
    first, last = (_names(model, [name]) for name in (clear[0], clear[-1]))
    progresses = not (model.capabilities.forecasts and model.timeline.why_undefined)
    is_disease = model.capabilities.oriented and progresses
    way = "As the disease advances" if is_disease else "From low scores to high"
    found = f"{way}, {first} changes first and {last} last"
    near = np.ptp(model.cohort.usual_scores) / 20
    if len(clear) > 2:  # a marker that is level with the first or the last is named with it
        at = ordering.scores[clear]
        ends = at.index[at < at.iloc[0] + near], at.index[at > at.iloc[-1] - near]
        if max(map(len, ends)) > 1 and not ends[0].isin(ends[1]).any():
            first, last = (_names(model, list(names), _MOST_NAMED) for names in ends)
            found = f"{way}, change comes first in {first}, and last in {last}"
    if len(clear) == 1:
        found = f"The score follows {first}"
    elif np.ptp(ordering.scores[clear]) < near:
        found = f"{way}, {_names(model, clear, _MOST_NAMED)} change at about the same point"
    if weak := _names(model, ordering.weak, _MOST_NAMED):
        found += f"; the change in {weak} is small against the noise"
    return f"{found}."


def _pace(model: DpsModel, ordering: Ordering) -> str:
    if not model.capabilities.forecasts:
        return "Each subject was seen once, so there are no rates, years or forecasts."
    if (timeline := model.timeline).why_undefined:
        return "A typical subject's score does not clearly rise, so it is not converted to years."
    timed = change_years(timeline, ordering).loc[_clear(ordering)]
    if timed.empty:
        return timeline.description
    parts = [
        f"{_names(model, [name])}{' changes fastest' * (place == 0)} "
        + change_in_words(timed.loc[name], "it" if place else timeline.label)
        for place, name in enumerate(timed.index[[0, -1]].unique())
    ]
    whom = "Averaged over the subtypes" if model.subtypes else "In a typical subject"
    return f"{whom}, {', and '.join(parts)}."


def _trust(model: DpsModel, ordering: Ordering) -> str:
    parts, clear = [], [] if model.subtypes else _clear(ordering)
    if len(clear) > 1 and len(ordering.replicates) < MIN_REPLICATES:
        parts.append("the order is not yet bootstrapped")
    elif len(clear) > 1:
        pairs = ordering.probabilities().loc[clear, clear].to_numpy()
        sure, count = int((pairs >= _SURE).sum()), len(clear) * (len(clear) - 1) // 2
        parts.append(f"the bootstrap settles the order of {sure} of {count} pairs of markers")
    if model.capabilities.forecasts:
        check = PredictiveCheck.of(model)
        if check and check.changes:
            failed = list(dict.fromkeys(c.observed.marker for c in check.changes if c.gap.fails))
            parts.append(
                f"simulations miss the cohort's change in {_names(model, failed, _MOST_NAMED)}"
                if failed
                else "simulations reproduce the cohort's change"
            )
        parts.append(_validation(model))
    events = joined_with_and([kind.replace("_", " ") for kind in model.capabilities.events])
    whom = f"{model.cohort.subjects:,} subjects" + f", with {events} modelled" * bool(events)
    return f"This rests on {whom}{': ' * bool(parts)}{'; '.join(parts)}."


def _validation(model: DpsModel) -> str:
    if not (model.evidence and model.evidence.validations):
        return "forecasts are not yet validated"
    verdicts = [error.verdict for error in model.evidence.validations[0].overall]
    better, worse = verdicts.count("better"), verdicts.count("worse")
    return (
        f"held-out forecasts beat the baselines for {better} of {len(verdicts)} markers"
        + f" (and lose for {worse})" * bool(worse)
    )


def methods_paragraph(model: DpsModel) -> str:
    cohort, origin, at_least = model.cohort, model.provenance, model.options.at_least
    followed = model.capabilities.forecasts
    sentences = [
        "We fitted a Disease Progression Score (Jedynak et al., NeuroImage 2012) to "
        f"{cohort.visits:,} visits of {cohort.subjects:,}{' simulated' * origin.simulated} "
        f"subjects, using {_names(model, model.marker_names)}.",
        *(f"Subjects needed at least {n} values of {name}." for name, n in at_least.items()),
        "Each subject's score was linear in time, and each marker a sigmoid function of the score."
        if followed
        else "Each marker was a sigmoid function of the score. Subjects were seen once, so no "
        "rates were estimated.",
        *_scales(model),
        *([_PAPER] if model.method == "paper" else _marginal(model)),
        model.calibration.description,
        model.convergence.verdict,
        "Markers were ordered by the score at which they changed fastest, within the observed "
        "scores and the limits of the test. We called a marker weak if it changed by under "
        f"{LEAST_SIZE:g} SDs of its scatter, or owed under {LEAST_SHARE:.0%} of its variance to "
        "the score.",
    ]
    if model.bootstrap:
        kept, failed = len(replicates_of(model)), model.bootstrap.failed
        sentences.append(
            f"The order was assessed in {kept + failed} bootstrap resamples of subjects, each "
            f"refitted and {'recalibrated' if model.method == 'paper' else 'put on this scale'}, "
            f"of which {failed} failed."
        )
    if not model.timeline.why_undefined:
        sentences.append(
            "Scores were converted to years by integrating the reciprocal of the population's mean "
            "rate at each score, with intervals by the delta method. "
            f"They count from {model.timeline.label}"
            + ", the score at which half of subjects had it"
            * (model.timeline.reference in cohort.diagnoses)
            + "."
        )
    sentences.append(
        f"Intervals are 90%. We used DPS {origin.product_version}, seed {origin.seed}."
    )
    return " ".join(sentences)


def _scales(model: DpsModel) -> Iterator[str]:
    scales, pairs = model.estimates.design.scales, zip(model.markers, model.curves, strict=True)
    if logged := [marker.name for marker, curve in pairs if curve.log]:
        yield f"We took the logarithm of {_names(model, logged)}."
    for kind, how in ("ordinal", "thresholds on a latent variable"), ("count", "rounded counts"):
        if names := [name for name in model.marker_names if scales[name].kind == kind]:
            yield f"We modelled {_names(model, names)} {'by' if kind == 'ordinal' else 'as'} {how}."


def _marginal(model: DpsModel) -> Iterator[str]:
    followed = model.capabilities.forecasts
    labels = {each.name: each.label or each.name for each in model.covariates}
    latents = "starting score and rate" if followed else "score"
    yield (
        "Parameters were estimated by maximum marginal likelihood with weak priors, integrating "
        f"each subject's {latents} over a skewed population distribution"
        f"{' in which rate depends on start' * followed}."
    )
    targets = latents, latents.removesuffix(" and rate")
    for target, acting in zip(targets, covariate_columns(model), strict=True):
        if named := joined_with_and([(_ADJUSTMENTS | labels)[column] for column in acting]):
            yield f"The {target} also depended on {named}."
    own = "a random intercept, a random slope and an autocorrelated drift"
    if followed:
        yield f"Each subject had {own} in each marker."
    free = {name for names in model.estimates.estimated.values() for name in names}
    terms = {"loading": "one residual factor", "occasion": "one error at each visit"}
    if shared := [words for name, words in terms.items() if name in free]:
        yield f"Markers shared {joined_with_and(shared)}."
    if "loading" not in free and model.unpacked.subtypes[0].markers[:, arrays.LOADING].any():
        yield "Each subject had a size, which moved all markers alike."
    yield (
        "Both sides of each curve were transformed to even out the noise, which could have heavy "
        "tails, and values at a floor or ceiling were censored."
    )
    if kinds := adjustments(model)["for"].unique().tolist():
        columns = {feature.name: feature.column for feature in model.estimates.design.features}
        each = dict.fromkeys((labels | _ADJUSTMENTS)[columns.get(kind, kind)] for kind in kinds)
        named = joined_with_and([*each])
        yield f"Each marker was adjusted, with shrinkage towards zero, for {named}."
    if events := model.estimates.design.hazards:
        yield (
            f"The cause-specific hazard of {joined_with_and(events)} was modelled jointly, on the "
            "current score, the rate, the covariates and each marker's own level."
        )
    if model.subtypes:
        yield (
            f"Subjects were a mixture of {len(model.subtypes)} subtypes, each with its own "
            "inflection point and (shrunken) steepness for each marker"
            + ", and its own (shrunken) level of each hazard" * bool(events)
            + "."
        )
    if model.options.subtypes == "auto":
        yield (
            f"We fitted 1 to {model.subtype_counts[-1].subtypes} subtypes, and chose "
            f"{model.capabilities.subtypes} by the lowest BIC among the numbers at which no "
            "subtype was very small, and every two differed in the order of the markers, in a way "
            "that noise did not explain."
        )
        if rival := undecided(model):
            yield f"{rival.subtypes} subtypes fitted better, but could not be told from noise."
    elif model.subtypes:
        yield "The number of subtypes was set beforehand, and not chosen from the data."
    yield "Subjects' scores are posterior means, and so are shrunken towards the population."
