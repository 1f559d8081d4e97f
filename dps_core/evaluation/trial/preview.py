"""A first answer in a fraction of a second, while a design is being typed."""

from typing import NamedTuple

from dps_core.evaluation.trial.cautions import beyond_the_cohort, require_subjects
from dps_core.evaluation.trial.design import TrialDesign
from dps_core.evaluation.trial.effect import FEWEST_SUBJECTS, effect_in
from dps_core.evaluation.trial.effort import scoring_cost
from dps_core.evaluation.trial.pool import Pool
from dps_core.evaluation.trial.results import POWERS
from dps_core.evaluation.trial.variables import benefit_signs, endpoints, for_model
from dps_core.model.base import ProgressionModel

_SCREENED, _SCORED = 5_000, 1_000
_USEFUL_ERROR = 0.25


class Preview(NamedTuple):
    eligible_share: float
    subjects: float | None  # for 80% power, if so few simulated people can tell
    messages: list[str]


def preview(model: ProgressionModel, design: TrialDesign) -> Preview:
    design = for_model(design, model)
    pool = Pool.enrol(model, design, wanted=_SCORED, screen_at_most=_SCREENED)
    require_subjects(pool, design)
    endpoint, subjects = endpoints(model)[design.endpoint], None
    scored = round(_SCORED / scoring_cost(model, design))
    if min(len(pool), scored if endpoint.is_score else _SCORED) >= FEWEST_SUBJECTS:
        outcomes = pool.outcomes(endpoint, scored)
        effect = effect_in(outcomes, design, benefit_signs(model)[design.endpoint])
        if effect.is_benefit and effect.relative_error < _USEFUL_ERROR:
            subjects = effect.subjects(POWERS[0], design.alpha)
    share = pool.eligible_share
    return Preview(share, subjects, beyond_the_cohort(model, design, share))
