"""What a fit's subtypes are like, and how far they can be trusted."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dps_core.cohort.cohort import Cohort
from dps_core.dps.curves import Curve
from dps_core.dps.estimation.estimates import SubtypeCount, SubtypeFault, calibrated_curves
from dps_core.dps.estimation.subtype_contrasts import halfway_points
from dps_core.dps.likelihood import arrays as at
from dps_core.dps.prediction.typical import observe
from dps_core.records import Floats

if TYPE_CHECKING:
    from dps_core.dps.model import DpsModel, Subtype

_DRAWS = 50
_MOST_VISITS = 3000
_STRONG = 10  # a fall in BIC

FAULTS: dict[SubtypeFault, str] = {
    "small": "one of them holds too few subjects",
    "same order": "two of them have the same order of markers",
    "noise": "two of them differ about as much before the disease as during it, as noise does",
    "undecided": "they fit better than noise, but two already differ in the mildest subjects",
    "unconverged": "their fit did not converge",
}


def halfway_scores(model: "DpsModel", subtypes: Sequence["Subtype"]) -> Floats:
    """(subtypes, markers), of the model's own subtypes or of a replicate's."""
    return _halfway(model, [each.curves for each in subtypes])


def replicate_scores(model: "DpsModel") -> Floats:
    """(replicates, subtypes, markers): `halfway_scores` under the bootstrap."""
    replicates = model.bootstrap.subtypes if model.bootstrap else ()
    found = [halfway_scores(model, each) for each in replicates]
    return np.reshape(found, (-1, len(model.subtypes), len(model.markers)))


def drawn_scores(model: "DpsModel") -> Floats:
    """The same, under draws from the estimates' own uncertainty."""
    fit, names, count = model.unpacked, model.marker_names, len(model.subtypes)
    found = [
        [calibrated_curves(fit.layout, vector, model.calibration, names, g) for g in range(count)]
        for vector in map(fit.draw, range(_DRAWS))
    ]
    return np.array([_halfway(model, each) for each in found])


def _halfway(model: "DpsModel", curves: Sequence[Sequence[Curve]]) -> Floats:
    pairs = np.array([[(c.b, c.c) for c in own] for own in curves])
    return halfway_points(pairs[..., 0], pairs[..., 1], model.cohort.usual_scores)


def positions(scores: Floats) -> Floats:
    """(subtypes, markers, places): how often among draws of `halfway_scores` a marker is there."""
    places = scores.argsort(axis=-1).argsort(axis=-1)
    return np.stack([(places == n).mean(axis=0) for n in range(scores.shape[-1])], axis=-1)


def visit_pairs(model: "DpsModel", cohort: Cohort) -> pd.DataFrame:
    """Successive visits of a sample of subjects, each staged as if it were the only one.

    `agree` if their likeliest subtypes do, and `chance` is the lower of those two's chances.
    """
    cohort = cohort.where(cohort.visits[model.marker_names].notna().any(axis=1))
    owner = pd.factorize(cohort.visits["subject"])[0]
    kept = owner % (1 + len(owner) // _MOST_VISITS) == 0
    visits = cohort.visits[kept].reset_index(drop=True)
    alone = replace(cohort, visits=visits.assign(subject=visits.index))
    chances = model.staging(alone).running(rough=True)[1]
    likeliest, chance = chances.argmax(axis=1), chances.max(axis=1)
    pairs = {"agree": np.diff(likeliest) == 0, "chance": np.minimum(chance[1:], chance[:-1])}
    return pd.DataFrame(pairs)[np.diff(owner[kept]) == 0]


def found_again(model: "DpsModel") -> np.ndarray:
    """(replicates, subtypes): whether a replicate's subtype is most like the fit's of its label."""
    fitted, replicates = _relative(halfway_scores(model, model.subtypes)), replicate_scores(model)
    distances = np.linalg.norm(_relative(replicates)[:, :, None] - fitted, axis=-1)
    return distances.argmin(axis=-1) == np.arange(len(fitted))


def descriptions(model: "DpsModel") -> tuple[str, ...]:
    """By each one's first two markers, and the one that it has earliest against the others."""
    if not model.subtypes:
        return ()
    names = [marker.label or marker.name for marker in model.markers]
    weak = np.isin(model.marker_names, model.weak_markers)
    scores, found = halfway_scores(model, model.subtypes), []
    for own, lag in zip(scores, _relative(scores), strict=True):
        (first, second), special = np.lexsort((own, weak))[:2], np.lexsort((lag, weak))[0]
        text = f"{names[first]} changes first" + f", then {names[second]}" * (not weak[second])
        if special not in (first, second):
            text += f", and {names[special]} sooner than in other subtypes"
        found.append(text)
    return tuple(found)


def telling_scores(model: "DpsModel") -> tuple[float, float]:
    """Between which the subtypes' curves are at least half as far apart as they ever get."""
    scores, subtypes = np.linspace(*model.cohort.usual_scores, 100), model.unpacked.subtypes
    latent, spread = model.calibration.uncalibrated(scores), np.zeros(len(scores))
    for k, row in enumerate(subtypes[0].markers):
        curves = [observe(each, k, latent, np.zeros(1)) for each in subtypes]
        spread += np.var(curves, axis=0) / row[[at.NOISE, at.OFFSET, at.DRIFT]].sum()
    low, high = scores[spread >= spread.max() / 4][[0, -1]]
    return low, high


def undecided(model: "DpsModel") -> SubtypeCount | None:
    """A number that fits much better than the one chosen, and may or may not be noise.

    Without a control group, nothing shows what noise is like before the disease.
    """
    if model.options.subtypes != "auto":
        return None
    counts, blind = model.subtype_counts, model.calibration.group is None
    own = next(each for each in counts if each.subtypes == model.capabilities.subtypes)
    rivals = [
        each
        for each in counts
        if each.bic < own.bic - _STRONG
        and (each.fault == "undecided" or (each.fault == "noise" and blind and not model.subtypes))
    ]
    return min(rivals, key=lambda each: each.bic, default=None)


def verdict(model: "DpsModel") -> str:
    """On the number of subtypes, for a model that has `subtype_counts`."""
    if model.subtypes:
        shares = ", ".join(f"{subtype.share:.0%}" for subtype in model.subtypes)
        return f"Subtypes: {len(model.subtypes)}, with {shares} of the subjects."
    if undecided(model):
        return "Subtypes: the data cannot tell. This model has one order of the markers."
    return "Subtypes: one. The data do not support more than one order of the markers."


def subtype_findings(model: "DpsModel") -> Iterator[str]:
    if rival := undecided(model):
        yield (
            f"The data cannot tell whether there are {rival.subtypes} subtypes. They fit much "
            f"better than the {model.capabilities.subtypes} that this model has, but already "
            "differ in the mildest subjects, as they would if scanners, sites or the subjects' "
            "own builds set them apart. More subjects from before the disease would tell."
        )
    if not model.subtypes:
        return
    counts = {each.subtypes: each for each in model.subtype_counts}
    own = counts[len(model.subtypes)]
    if own.fault == "undecided":
        yield f"The data cannot tell whether these are subtypes: {FAULTS[own.fault]}."
    elif own.fault or own.bic >= counts[1].bic:
        why = FAULTS[own.fault] if own.fault else "they fit no better than one does, by BIC"
        yield (
            f"The data do not support {own.subtypes} subtypes: {why}. Fit fewer, or let the data "
            "choose the number."
        )
    elif own.continuum:
        yield (
            "The subtypes are the ends of a continuum: one timeline, with subjects who lean more "
            "or less each way, fits better. Many subjects lie between two subtypes."
        )


def _relative(scores: Floats) -> Floats:
    """Against the other subtypes, so that a shift of the whole score drops out."""
    return scores - scores.mean(axis=-2, keepdims=True)
