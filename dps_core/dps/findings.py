"""What a reader must be told about a fit, in plain words."""

from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from dps_core.dps.design import Panel, marker_correlations, subject_changes
from dps_core.dps.model import DpsModel
from dps_core.records import Floats, Ints

FEWEST_SUBJECTS = 15
UNSUPPORTED = "The data do not support a progression model"

_CHANGE_LEVEL = 0.01  # for each of two tests: the chance that unchanging markers pass it
_WIDEST_SCORES = 100
_LEAST_SHARE = 0.02  # of a marker's variance, for its curve to count as a signal
_LEAST_EVIDENCE = 2.0  # standard errors


def refusal_of(panel: Panel) -> str | None:
    followed = int((panel.last_time > 0).sum())
    if followed < FEWEST_SUBJECTS:
        return (
            f"{UNSUPPORTED}: {followed} subjects were seen more than once, and it takes at least "
            f"{FEWEST_SUBJECTS} to tell how rates differ."
        )
    if not _changes_with_time(panel):
        return f"{UNSUPPORTED}: no marker changes with time within subjects."
    return None


def findings_of(model: DpsModel, panel: Panel, scores: Floats) -> Iterator[str]:
    low, high = model.cohort.usual_scores
    outside = []
    for k, (marker, curve) in enumerate(zip(model.markers, model.curves, strict=True)):
        seen = ~np.isnan(panel.standard[:, k])
        if not _follows(
            panel.standard[seen, k], curve.abnormality(scores[seen]), panel.owner[seen]
        ):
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
    if model.calibration.group is None:
        yield model.calibration.description
    if high - low > _WIDEST_SCORES:
        yield (
            "Most of the visits that set the score's scale have nearly the same score, so its unit "
            "is tiny and scores are large. Add a marker that tells these subjects apart."
        )
    if model.calibration.unit < 0:
        yield "The score rises with diagnosis but falls with time. Check the diagnoses' order."
    blank = np.isnan(panel.features).any(axis=1).sum()
    if blank:
        yield f"{blank:,} subjects lack a covariate, which counts as the cohort's mean for them."


def _follows(values: Floats, curve: Floats, owner: Ints) -> bool:
    """Whether values correlate with their curve, clearly and by enough to matter."""
    values, curve = values - values.mean(), curve - curve.mean()
    least = max(_LEAST_SHARE, _LEAST_EVIDENCE**2 / len(np.unique(owner)))
    return bool((values @ curve) ** 2 > least * (values @ values) * (curve @ curve))


def _changes_with_time(panel: Panel) -> bool:
    """Either one marker clearly does, or what they have in common does, by a signed-rank test."""
    changes = subject_changes(panel.standard, panel.owner, panel.time)
    common = changes @ np.linalg.eigh(marker_correlations(panel.standard))[1][:, -1]
    common = common[common != 0]
    ranks = np.sign(common) * (1 + np.abs(common).argsort().argsort())
    limit = NormalDist().inv_cdf
    return bool(
        np.abs(changes.sum(axis=0)).max() > limit(1 - _CHANGE_LEVEL / 2 / changes.shape[1])
        or abs(ranks.sum()) > limit(1 - _CHANGE_LEVEL / 2) * np.linalg.norm(ranks)
    )
