"""What a reader must be told about a fit, in plain words, and why it may stage nobody."""

from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from dps_core.cohort.cohort import Cohort
from dps_core.dps.estimation.direction import marker_correlations, subject_changes
from dps_core.dps.likelihood import arrays as at
from dps_core.dps.likelihood.design import Panel
from dps_core.dps.model import DpsModel
from dps_core.dps.options import FEWEST_FOLLOWED, followed_subjects
from dps_core.dps.prediction.posterior import Posterior
from dps_core.dps.prediction.recalibration import FEW_EVENTS
from dps_core.dps.results.identifiability import check_identifiability
from dps_core.dps.results.subtypes import subtype_findings
from dps_core.records import Floats

UNSUPPORTED = "The data do not support a progression model"

_CHANGE_LEVEL = 0.01  # for each test: the chance that unchanging markers pass it
_LEAST_SHARE = 0.02  # of a marker's variance, for its curve to count as a signal
_LEAST_EVIDENCE = 2.0  # standard errors
_CLEAR = 3.0
_SHARED = 0.1  # of a marker's variance, for it to have a real part in the score


def with_findings(model: DpsModel, cohort: Cohort, panel: Panel, posterior: Posterior) -> DpsModel:
    start, rate = posterior.means[panel.owner].T
    scores = model.calibration.scores(start + rate * panel.time)
    shares = _explained_shares(model, cohort, panel, scores, posterior.chances[panel.owner])
    weak = [name for name in model.marker_names if not shares[name]]
    model = model.model_copy(update={"weak_markers": tuple(weak)})
    findings = [*model.findings, *subtype_findings(model), *_of_curves(model)]
    if model.estimates.design.followed:
        findings += check_identifiability(cohort).marker_messages
        findings += _of_progression(model, panel, shares)
    findings += [
        f"Few subjects had the event “{name}” ({count:.0f}). Its hazard ratios rest mostly on the "
        "prior, and its risks are rough."
        for name, count in zip(model.estimates.design.hazards, panel.event.sum(axis=0), strict=True)
        if count < FEW_EVENTS
    ]
    if model.calibration.group is None or model.calibration.widened:
        findings.append(model.calibration.description)
    entries = cohort.visits.iloc[panel.first_visit]
    if blank := entries[[each.name for each in cohort.covariates]].isna().any(axis=1).sum():
        findings.append(
            f"{blank:,} subjects lack a covariate, which counts as the cohort's mean for them."
        )
    refusal = _refusal(model, cohort, panel)
    return model.model_copy(update={"findings": tuple(findings), "refusal": refusal})


def _refusal(model: DpsModel, cohort: Cohort, panel: Panel) -> str | None:
    if model.estimates.design.followed:
        if (followed := followed_subjects(cohort)) < FEWEST_FOLLOWED:
            return (
                f"{UNSUPPORTED}: {followed} subjects were seen more than once, and it takes at "
                f"least {FEWEST_FOLLOWED} to tell how rates differ."
            )
        if not _changes_with_time(panel):
            return f"{UNSUPPORTED}: no marker changes with time within subjects."
    elif not _go_together(panel):
        return f"{UNSUPPORTED}: subjects were seen once, and their markers do not go together."
    if len(model.weak_markers) == len(model.markers):
        return f"{UNSUPPORTED}: no marker carries a clear signal."
    return None


def _of_curves(model: DpsModel) -> Iterator[str]:
    low, high = model.cohort.usual_scores
    outside = []
    for marker, curve in zip(model.markers, model.curves, strict=True):
        if marker.name in model.weak_markers:
            yield (
                f"{marker.name} carries no clear signal: it hardly changes with the score, so its "
                "curve and its place in the order mean little."
            )
        elif marker.worsens and (curve.a > 0) != (marker.worsens == "up"):
            yield f"{marker.name} improves as the score rises, against its usual direction."
        elif not low <= curve.c <= high:
            outside.append(marker.name)
    if outside:
        yield (
            f"The inflection point lies outside the observed scores for {', '.join(outside)}. The "
            "cohort shows only one end of such a curve, so its inflection point and far plateau "
            "are extrapolated."
        )


def _of_progression(model: DpsModel, panel: Panel, shares: dict[str, float]) -> Iterator[str]:
    carriers = [name for name, share in shares.items() if share > _SHARED]
    if len(shares) > 1 and len(carriers) == 1:
        yield (
            f"The markers share no progression: the score follows {carriers[0]} alone, and the "
            "others go their own way."
        )
    if not model.capabilities.oriented:
        return
    # Of the values themselves, since a fitted rate leans on the population's. The first test is
    # left out where it can be: practice is no improvement.
    rising = model.unpacked.subtypes[0].markers[:, at.A] * np.sign(model.calibration.unit)
    weights = np.sign(rising) * np.sqrt(list(shares.values()))
    later = subject_changes(panel, panel.time > 0) @ weights
    changes = (
        later if np.count_nonzero(later) >= FEWEST_FOLLOWED else subject_changes(panel) @ weights
    )
    worsening = changes.sum() / (np.linalg.norm(changes) or 1.0)
    if worsening < -_CLEAR:
        yield (
            "On average the subjects improve, so the score measures severity, not progression. "
            "Projections carry that improvement on."
        )
    elif worsening < _LEAST_EVIDENCE:
        yield (
            "The cohort as a whole shows no shared progression: on average its markers do not "
            "clearly worsen with time. The score tells subjects apart by severity."
        )


def _explained_shares(
    model: DpsModel, cohort: Cohort, panel: Panel, scores: Floats, chances: Floats
) -> dict[str, float]:
    """Of each marker's variance, by its curve; 0 if that is unclear, or too little to matter."""
    shares, timelines = {}, [each.curves for each in model.subtypes] or [model.curves]
    for name, most in zip(model.estimates.design.scales, _not_noise(panel), strict=True):
        seen = cohort.visits[name].notna().to_numpy()
        curves = [each[model.marker_names.index(name)] for each in timelines]
        fitted = (chances[seen].T * [curve.modelled(scores[seen]) for curve in curves]).sum(axis=0)
        values = cohort.visits[name].to_numpy(float)[seen]
        values = np.log(values) if curves[0].log else values
        values = _winsorised(values)
        values, fitted = values - values.mean(), fitted - fitted.mean()
        total, explained = max(values @ values, 1e-300), max(fitted @ fitted, 1e-300)
        # A flat curve can still correlate with the values that placed the subjects on it.
        share = min((values @ fitted) ** 2 / explained, explained, most * total) / total
        least = max(_LEAST_SHARE, _LEAST_EVIDENCE**2 / len(np.unique(panel.owner[seen])))
        shares[name] = float(share) if share > least else 0.0
    return shares


def _winsorised(values: Floats) -> Floats:
    """So that a few wild values do not hide a signal. A rare finding is left as it is."""
    low, high = np.nanquantile(values, [0.02, 0.98])
    return values.clip(low, high) if high > low else values


def _not_noise(panel: Panel) -> Floats:
    """By marker, a bound on its signal that no fit has had a hand in.

    A signal shows as a correlation with the subject's next value, or with another marker.
    """
    standard = np.column_stack([_winsorised(values) for values in panel.standard.T])
    standard -= np.nanmean(standard, axis=0)
    others = np.abs(marker_correlations(standard) - np.eye(standard.shape[1]))
    found = others.max(axis=0)
    for k, values in enumerate(standard.T):
        seen = ~np.isnan(values)
        values, pairs = values[seen] - values[seen].mean(), np.diff(panel.owner[seen]) == 0
        if count := pairs.sum():
            lasting = (values[1:] * values[:-1])[pairs].mean() / values.var()
            with_time = np.corrcoef(values, panel.time[seen])[0, 1] ** 2
            found[k] = np.nanmax([found[k], lasting - _LEAST_EVIDENCE / count**0.5, with_time])
    return found


def _changes_with_time(panel: Panel) -> bool:
    """A marker clearly moves one way, or what all have in common does, or subjects move apart."""
    changes, limit = subject_changes(panel), NormalDist().inv_cdf
    axis = np.linalg.eigh(marker_correlations(panel.standard))[1][:, -1]
    common = changes @ axis
    return bool(
        np.abs(changes.sum(axis=0)).max() > limit(1 - _CHANGE_LEVEL / 2 / changes.shape[1])
        or abs(_signed_rank(common)) > limit(1 - _CHANGE_LEVEL / 2)
        or _wandering(panel) > limit(1 - _CHANGE_LEVEL / 10)
        or abs(_change_at_one_end(panel, axis, common)) > limit(1 - _CHANGE_LEVEL / 2)
    )


def _change_at_one_end(panel: Panel, axis: Floats, changes: Floats) -> float:
    """As a z score: the change of subjects who are far from most, as a healthy cohort's ill are.

    A subject's mean and slope have independent errors, so this is no regression to the mean.
    """
    totals = np.add.reduceat(np.nan_to_num(panel.standard) @ axis, panel.first_visit)
    levels = totals / np.bincount(panel.owner)
    weights = (levels - np.median(levels)) ** 2
    return float(weights @ changes / (np.linalg.norm(weights) * changes.std() + 1e-12))


def _signed_rank(differences: Floats) -> float:
    """Wilcoxon's statistic, as a z score."""
    differences = differences[differences != 0]
    ranks = np.sign(differences) * (1 + np.abs(differences).argsort().argsort())
    return float(ranks.sum() / (np.linalg.norm(ranks) or 1.0))


def _wandering(panel: Panel) -> float:
    """As a z score: how much further apart a series' ends are than its neighbouring values."""
    data = panel.subjects
    seen = ~np.isnan(panel.standard)
    key = (panel.owner[:, None] * seen.shape[1] + np.arange(seen.shape[1]))[seen]
    values = panel.standard[seen][np.argsort(key, kind="stable")]
    first, last = data.first_value[:-1], data.first_value[1:] - 1
    travelled = np.append(0, np.abs(np.diff(values)).cumsum())
    steps = (travelled[last] - travelled[first]) / np.maximum(last - first, 1)
    excess = np.add.reduceat(np.abs(values[last] - values[first]) - steps, data.first_series[:-1])
    return float(excess.sum() / (np.linalg.norm(excess) + 1e-9))


def _go_together(panel: Panel) -> bool:
    """Whether some two markers clearly correlate."""
    pairs = marker_correlations(panel.standard)[np.triu_indices(panel.standard.shape[1], 1)]
    limit = NormalDist().inv_cdf(1 - _CHANGE_LEVEL / 2 / len(pairs))
    return bool(np.abs(pairs).max() * len(panel.ids) ** 0.5 > limit)
