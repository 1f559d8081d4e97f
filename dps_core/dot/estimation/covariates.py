"""Which covariates may enter the model, in what form, and which do unless the user chooses."""

import re
from collections.abc import Iterable

import numpy as np

from dps_core.dot.estimation.data import MAX_MISSING, Study
from dps_core.dot.estimation.published import PUBLISHED, SCORE, papers_name
from dps_core.dot.likelihood.parameters import TARGETS, Effect, Target
from dps_core.dot.options import DotOptions
from dps_core.errors import InputError

MAX_LEVELS = 8
_MIN_AT_BEST = 10
_PAPERS = {(each.target, each.covariate): each for each in PUBLISHED.effects}
_OUTCOME = re.compile(
    r"conver|progressor|^(age_?)?dem(entia)?(_?age)?$|^(age_?)?(death|died|dead)$"
    r"|^(status|futime|event|outcome|slow|fast)$|^true_",
    re.IGNORECASE,
)


def _why_not_known_at_entry(study: Study, name: str) -> str | None:
    """Conversion must never predict, whatever its column is called."""
    values, converted = study.observed[name].to_numpy(), study.converted
    at_risk = study.mild & np.isfinite(values)
    mirrors = False
    if at_risk.sum() >= 30 and len(np.unique(values[at_risk])) == 2:
        agreement = np.mean((values[at_risk] > values[at_risk].min()) == converted[at_risk])
        mirrors = abs(agreement - 0.5) > 0.47 and 0.1 < converted[at_risk].mean() < 0.9
    return "it tells what happened after entry" if mirrors or _OUTCOME.search(name) else None


def why_not_usable(study: Study, name: str, max_missing: float = MAX_MISSING) -> str | None:
    if name not in study.observed or (name == "age" and not study.cohort.time_is_age):
        return "the cohort has no such marker or covariate"
    if study.missing(name) > max_missing:
        return f"it is missing at entry for {study.missing(name):.0%} of patients"
    if study.observed[name].nunique() < 2:
        return "it is the same for every patient"
    if len(study.levels(name)) > MAX_LEVELS:
        return f"it has more than {MAX_LEVELS} categories"
    return _why_not_known_at_entry(study, name)


def candidates(study: Study, options: DotOptions, max_missing: float = MAX_MISSING) -> list[str]:
    """What the search and the GAMs may try."""
    for name in options.candidates or ():
        if name not in study.observed:
            _require_usable(study, name)
    names = study.observed.columns if options.candidates is None else options.candidates
    return [name for name in dict.fromkeys(names) if not why_not_usable(study, name, max_missing)]


def targets(options: DotOptions) -> list[Target]:
    """Those that the switches leave for covariates to act on."""
    share = options.held.get("slow_share")
    absent = {"slow_share": share in (0, 1)}
    absent["acceleration"] = share == 1 or options.held.get("acceleration") == 0
    return [target for target in TARGETS if not absent.get(target)]


def chosen_effects(study: Study, options: DotOptions) -> tuple[tuple[Effect, ...], list[str]]:
    """The effects to fit, or to start a search from, and notes on those that cannot be had."""
    effects: list[Effect] = []
    notes = []
    for target in targets(options):
        chosen = options.chosen(target)
        for name in dict.fromkeys(_usual(study, options, target) if chosen is None else chosen):
            if chosen is not None:
                _require_usable(study, name)
            if name not in study.observed:  # the paper's, which this cohort never had
                continue
            if reason := why_not_usable(study, name):
                notes.append(f"{name} is not a covariate of the {TARGETS[target]}: {reason}.")
            else:
                effects += effects_of(study, target, name)
    return tuple(effects), notes


def names_in(effects: Iterable[Effect]) -> list[str]:
    return list(dict.fromkeys(effect.covariate for effect in effects))


def _require_usable(study: Study, name: str) -> None:
    if reason := why_not_usable(study, name):
        raise InputError(f"{name} cannot be a covariate: {reason}.")


def _usual(study: Study, options: DotOptions, target: Target) -> list[str]:
    """The paper's covariates for CDR-SOB. For another scale, its own entry value alone."""
    score, model = study.scale.name, options.covariate_model
    if model == "search" or papers_name(score) != SCORE:
        return [score] * (target == "onset" or (target == "slow_share" and model == "final"))
    as_spelt = {papers_name(name): name for name in study.observed}
    in_model = target == "onset" or model == "final"
    return [as_spelt.get(name, name) for place, name in _PAPERS if place == target and in_model]


def effects_of(study: Study, target: Target, name: str) -> list[Effect]:
    """A covariate's terms: powers on the onset and acceleration, and slopes on the class."""
    values, scale = study.entry[name].to_numpy(), study.scale
    fields: dict = {"target": target, "covariate": name}
    if levels := study.levels(name):
        counts = np.bincount(values.astype(int), minlength=len(levels))
        others = [place for place in np.flatnonzero(counts) if place != counts.argmax()]
        return [Effect(**fields, form="equals", reference=at, level=levels[at]) for at in others]
    if name == scale.name:
        values = scale.lost(values)
        fields |= {"origin": -scale.sign * scale.best + 0.0, "sign": int(scale.sign)}
    papers = _PAPERS.get((target, papers_name(name))) if papers_name(scale.name) == SCORE else None
    reference = papers.reference if papers else _round(float(np.median(values)))
    is_amount = papers or name == scale.name or values.min() > 0
    if target == "slow_share" or not is_amount or values.min() < 0:
        return [Effect(**fields, form="linear", reference=reference)]
    floor = scale.step / 2 if name == scale.name else _round(values[values > 0].min() / 2, 1)
    effects = [Effect(**fields, form="power", reference=max(reference, floor), floor=floor)]
    # A power says nothing about 0. Where that entry score is common, the data say what it means.
    at_best = (values == 0).sum() >= _MIN_AT_BEST and len(np.unique(values)) > 2
    if name == scale.name and target == "onset" and at_best:
        effects.append(Effect(**fields, form="equals", reference=0, level=f"{scale.best:g}"))
    return effects


def _round(value: float, digits: int = 2) -> float:
    return float(f"{value:.{digits}g}")
