"""Where a design cannot be run, or goes beyond what the model has seen."""

from dps_core.errors import InputError
from dps_core.evaluation.trial.design import TrialDesign
from dps_core.evaluation.trial.pool import Pool
from dps_core.evaluation.trial.variables import criteria_labels
from dps_core.model.base import ProgressionModel

RAREST_SHARE = 1 / 200
_FAR_PAST = 1.5
_FEW_IN_COHORT = 30


def require_subjects(pool: Pool, design: TrialDesign) -> None:
    if pool.eligible_share >= RAREST_SHARE:
        return
    met = zip(criteria_labels(design, pool.model), pool.passed, strict=True)
    shares = "; ".join(f"{label} is met by {count / pool.screened:.1%}" for label, count in met)
    raise InputError(
        f"This design enrols {'almost nobody' if len(pool) else 'nobody'}: {len(pool):,} of "
        f"{pool.screened:,} simulated people qualify at screening, and at least 1 in "
        f"{1 / RAREST_SHARE:.0f} must. {shares}. Widen the criteria."
    )


def beyond_the_cohort(model: ProgressionModel, design: TrialDesign, share: float) -> list[str]:
    """`share` is of those screened who qualify."""
    cohort, years, found = model.cohort, design.months / 12, []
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
