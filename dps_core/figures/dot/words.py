"""What the results say in prose."""

from dps_core.dot.estimation.uncertainty import ENOUGH_FOR_WALD
from dps_core.dot.model import DotModel

ONSET = (
    "Onset is the model's convention: the time at which the modelled score starts to leave its "
    "healthy level. It is not the date of the first symptom."
)
NO_ONSETS = "Onsets and classes are not shown, because this fit does not determine them."
NO_CLASSES = "This model has one class, so there are no slow and fast progressors to compare."


def methods(model: DotModel) -> list[str]:
    """Paragraphs for a paper's methods section."""
    population, score = model.population, model.markers[0]
    name, scale = score.label or score.name, population.scale
    parts = [
        f"{name}, from {scale.best:g} (best) to {scale.worst:g} (worst), was modelled by the "
        "Disease Onset Time model of Delor et al. (CPT Pharmacometrics Syst Pharmacol 2013; 2: "
        "e78). From each patient's onset, the logit of the score worsens at a rate that grows "
        "with the disease burden.",
        "A latent class of slow progressors has its own rate and no acceleration."
        * population.has_mixture,
        "A placebo term improves the score after entry." * population.has_placebo,
        "Patients vary log-normally around values that depend on their covariates at entry.",
    ]
    entry = "counted as an observation" if model.options.count_entry else "conditioned on"
    estimation = [
        "Parameters maximise the marginal likelihood, computed by adaptive Gauss–Hermite "
        "quadrature, under a weak normal penalty. Each score counts as the interval that rounds "
        f"to it in steps of {scale.step:.3g}, with normal error on the logit scale. The entry "
        f"score was {entry}. Standard errors come from the "
        "observed information, and all intervals are 90%.",
        "The covariance was checked against the onset's profile likelihood, and widened to it."
        * (model.cohort.subjects < ENOUGH_FOR_WALD and "onset" in model.uncertainty.free),
        "Covariates were chosen stepwise by the change in the objective function (p < 0.001), "
        "which the intervals do not allow for." * bool(model.search),
    ]
    return [" ".join(filter(None, parts)), " ".join(filter(None, estimation)), ONSET]
