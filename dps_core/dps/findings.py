"""What a reader must be told about a fit, in plain words."""

from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from dps_core.dps import parameters as column
from dps_core.dps.design import Panel, change_statistics
from dps_core.dps.model import DpsModel
from dps_core.records import Floats

FEWEST_SUBJECTS = 15
UNSUPPORTED = "The data do not support a progression model"

_CHANGE_LEVEL = 0.005  # the chance that markers which do not change pass for ones that do
_LEAST_SHARE = 0.02  # of a marker's variance, for its curve to count as a signal
_LEAST_SPAN = 3.0  # standard errors


def refusal_of(panel: Panel) -> str | None:
    followed = int((panel.last_time > 0).sum())
    if followed < FEWEST_SUBJECTS:
        return (
            f"{UNSUPPORTED}: {followed} subjects were seen more than once, and it takes at least "
            f"{FEWEST_SUBJECTS} to tell how rates differ."
        )
    changes = change_statistics(panel.standard, panel.owner, panel.time)
    if np.abs(changes).max() < NormalDist().inv_cdf(1 - _CHANGE_LEVEL / 2 / len(changes)):
        return f"{UNSUPPORTED}: no marker changes with time within subjects."
    return None


def findings_of(model: DpsModel, panel: Panel, scores: Floats) -> Iterator[str]:
    fit = model.unpacked
    spans = fit.layout.split(fit.vector)[0][:, column.SPAN]
    errors = fit.layout.split(np.linalg.norm(fit.root, axis=1))[0][:, column.SPAN]
    low, high = model.cohort.usual_scores
    outside = []
    for k, (marker, curve) in enumerate(zip(model.markers, model.curves, strict=True)):
        scale = model.estimates.design.scales[marker.name]
        share = curve.modelled(scores[~np.isnan(panel.standard[:, k])]).var() / scale.spread**2
        if share < _LEAST_SHARE or abs(spans[k]) < _LEAST_SPAN * errors[k]:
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
    if model.calibration.unit < 0:
        yield "The score rises with diagnosis but falls with time. Check the diagnoses' order."
    blank = np.isnan(panel.features).any(axis=1).sum()
    if blank:
        yield f"{blank:,} subjects lack a covariate, which counts as the cohort's mean for them."
