"""A patient's results in plain words. The page, the report and the note all use these."""

from dataclasses import dataclass

import numpy as np

from dps_core.cohort.cohort import Marker
from dps_core.cohort.event_names import is_death, may_be_death
from dps_core.dps.model import DpsModel
from dps_core.dps.results.subtypes import telling_scores
from dps_core.evaluation.patient.crossing import Crossing
from dps_core.evaluation.patient.influence import FollowUp
from dps_core.evaluation.patient.outlook import LIKELY, STEP, Estimate, Outlook
from dps_core.figures.dps.years import years_in_words
from dps_core.figures.numbers import interval, number, whole_percent
from dps_core.model.base import INTERVAL, ProgressionModel
from dps_core.model.cautions import contradictions

_TYPICAL_YEARS = "This is not a diagnosis, and this patient's own time may differ."
NO_FORECASTS = (
    "This model was fitted to one visit of each subject, so it has not seen how fast anything "
    "changes. It gives a stage, but no pace and no projection."
)
_NOT_ORIENTED = "Nothing told this model whether a higher score is good or bad."
_SHORTEST_SPAN = 0.4  # years; visits closer than this say next to nothing of the pace


@dataclass(frozen=True)
class Gauge:
    """Every place is a share of the line's length."""

    low: float
    high: float
    point: float | None
    labels: dict[float, str]


@dataclass(frozen=True)
class Statement:
    topic: str
    headline: str
    detail: str
    gauge: Gauge | None = None

    def __str__(self) -> str:
        return f"{self.topic} – {self.headline}. {self.detail}"


@dataclass(frozen=True)
class Chance:
    share: float
    known: bool = False  # a recorded diagnosis, and so no estimate

    def __str__(self) -> str:
        return f"{self.share:.0%}" if self.known else whole_percent(self.share)


def amount(value: float) -> str:
    """A marker's value, without the trailing zeros that a whole score does not have."""
    text = number(value)
    return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text


def amounts(estimate: Estimate) -> str:
    return f"{amount(estimate.value)} ({amount(estimate.low)} to {amount(estimate.high)})"


def by_level(chances: dict[str, float]) -> str:
    return ", ".join(f"{whole_percent(share)} for {level}" for level, share in chances.items())


def projected(outlook: Outlook, marker: int, years: float) -> str:
    """A median with its band, or the chance of each level."""
    chances = outlook.level_chances(marker, outlook.row(years))
    return by_level(chances) if chances else amounts(outlook.projected(marker, years))


def name_of(marker: Marker) -> str:
    return marker.label or marker.name


def in_years(years: float) -> str:
    return "1 year" if years == 1 else f"{years:g} years"


def hidden_risk(model: ProgressionModel) -> str:
    """What is told only on request, as a switch names it; "" if nothing is."""
    hidden = [*filter(may_be_death, model.capabilities.events)]
    if all(map(is_death, hidden)):
        return "the risk of death" if hidden else ""
    return "the risk of events that may include death"


def event_name(kind: str) -> str:
    return kind.replace("_", " ")


def proviso(model: ProgressionModel) -> str:
    """Whom a projection is for. A model may have learnt that the fastest leave a study first."""
    able = model.capabilities
    others = " or ".join(event_name(kind) for kind in able.events if not is_death(kind))
    conditions = ["alive", others and f"with no {others}", able.dropout and "still being seen"]
    return "if " + " and ".join(each for each in conditions if each)


def _own_age(outlook: Outlook) -> str:
    age = outlook.own_age
    if not age or np.isnan(age.width):
        return ""
    ahead = age.value > outlook.ages[outlook.now]
    if ahead and outlook.probabilities is not None:  # the time until a diagnosis has its own place
        return ""
    limits = f" ({interval(age.low, age.high, 0)})" if age.width > 0 else ""
    when = "would reach" if ahead else "reached"
    return f"At their own pace, they {when} that point at about age {age.value:.0f}{limits}. "


def standing(outlook: Outlook) -> Statement:
    score, model = outlook.score, outlook.model
    detail = [f"90% interval {interval(score.low, score.high, 1)}."]
    if (share := outlook.share_of_cohort_below) is not None:
        more = model.score_comparative if model.capabilities.oriented else "Higher than at"
        detail.append(f"{more} {whole_percent(share)} of the cohort's visits.")
    if outlook.from_markers is not None:
        likeliest = int(outlook.from_markers.argmax())
        detail.append(
            f"By the results alone, the likeliest stage is {model.cohort.diagnoses[likeliest]} "
            f"({whole_percent(outlook.from_markers[likeliest])})."
        )
    detail += filter(None, [model.score_meaning, _NOT_ORIENTED * (not model.capabilities.oriented)])
    headline = f"{model.score_label}: {number(score.value, 1)}"
    years = outlook.typical_years
    if years and np.isnan(years.low) and years.high < -1:  # they may be on the first plateau
        detail.insert(0, f"{_TYPICAL_YEARS} They may never get there. {headline};")
        when = years_in_words(years.high, np.nan, np.nan, model.years_origin)
        headline = f"Like a typical subject at least {when}"
    elif years and np.isfinite(years.value):
        # An end that is not defined is not left out alone, or the other would pass for both.
        low, high = (years.low, years.high) if np.isfinite(years.width) else (np.nan, np.nan)
        detail.insert(0, f"{_TYPICAL_YEARS} {_own_age(outlook)}{headline};")
        when = years_in_words(years.value, low, high, model.years_origin)
        headline = f"Like a typical subject {when}"  # or it reads as the patient's history
    elif years:
        detail.append("Years on the typical course are not defined at this score.")
    return Statement("Where the patient stands", headline, " ".join(detail))


def subtype(outlook: Outlook) -> Statement | None:
    if not (chances := outlook.subtype_chances):
        return None
    described = {at: f" ({text})" for at, text in enumerate(outlook.model.subtype_descriptions)}
    headline = f"Probably subtype {outlook.subtype}" if outlook.subtype else _why_unclear(outlook)
    detail = [
        f"Subtype {at + 1}{described.get(at, '')}: {whole_percent(chance)}."
        for at, chance in enumerate(chances)
    ]
    if outlook.model.capabilities.forecasts:
        detail.append("The projections weigh each subtype by its chance.")
    return Statement("Subtype", headline, " ".join(detail))


def _why_unclear(outlook: Outlook) -> str:
    model = outlook.model
    if outlook.used[model.marker_names].any().mean() <= 0.5:
        return "Too few tests to tell"
    if isinstance(model, DpsModel):  # the orders differ in mid-course, and meet again at its end
        first, last = telling_scores(model)
        # Results that fit no subtype's order can leave the score early in an ill patient.
        if not (first <= outlook.score.value <= last or contradictions(model, outlook.patient)):
            return f"Too {'early' if outlook.score.value < first else 'late'} to tell"
    return "Cannot be told from these results"


def pace_is_from_cohort(outlook: Outlook) -> bool:
    visits = outlook.patient.visits
    measured = visits["age"][visits[outlook.model.marker_names].notna().any(axis=1)]
    return not measured.max() - measured.min() >= _SHORTEST_SPAN


def pace(outlook: Outlook) -> Statement:
    if not outlook.model.capabilities.forecasts:
        return Statement("Pace and projection", "None from this model", NO_FORECASTS)
    estimate, chance = outlook.pace, outlook.chance_of_fast_pace
    usual = outlook.usual_paces
    detail = (
        f"{outlook.model.pace_label}: {number(estimate.value, 2)} "
        f"(90% interval {interval(estimate.low, estimate.high, 2)})"
    )
    others = (
        "from the same first result" if outlook.model.cohort.diagnosis_marker else "at this stage"
    )
    detail += "." if usual is None else f"; typical {others} is {number(usual[1], 2)}."
    if pace_is_from_cohort(outlook):
        why = "With one visit" if len(outlook.staged) == 1 else "With results so close in time"
        detail = f"{why}, the pace comes from the cohort, not from this patient's change. {detail}"
        return Statement("Pace", "Not yet measured", detail)
    if chance is None or usual is None:
        return Statement("Pace", number(estimate.value, 2), f"{detail} Too few others to compare.")
    headline = "Not clearly faster or slower than others"
    if max(chance, 1 - chance) >= LIKELY:
        headline = f"Probably {'faster' if chance > 0.5 else 'slower'} than others"
    detail += f" Chance of being faster than that: {whole_percent(chance)}."
    return Statement("Pace", headline, detail, pace_gauge(estimate, usual[1]))


def course(outlook: Outlook) -> Statement | None:
    """For a model with slow and fast progressors."""
    if not outlook.model.capabilities.classes:
        return None
    latest = outlook.staged.iloc[-1]
    detail = f"From the first visit alone: {whole_percent(latest['p_slow_at_entry'])}."
    if pace_is_from_cohort(outlook):
        detail = "This is from the first visit. Later visits will update it."
    elif (faster := outlook.chance_of_fast_pace) is not None:
        # The pace is judged against like patients, of whom nearly all may be in one class.
        if faster >= LIKELY and latest["p_slow"] > 0.5:
            detail += " Most who start at this result are slow, and this is a faster one of them."
        if faster <= 1 - LIKELY and latest["p_slow"] < 0.5:
            detail += " Most who start at this result are fast, and this is a slower one of them."
    return Statement("Chance of being a slow progressor", whole_percent(latest["p_slow"]), detail)


def crossing(result: Crossing, condition: str, warning: str = "") -> Statement:
    earliest, middle, latest = result.likely_times
    horizon = in_years(result.years[-1])
    chance = f"Chance within {horizon}, {condition}: {whole_percent(result.chances[-1])}."
    if result.result_past is not None:
        headline = f"Already reached: the latest result is {amount(result.result_past)}"
        detail = (
            "One result can be off. Chance that the underlying level is past it too: "
            f"{whole_percent(result.chances[0])}."
        )
        return Statement(f"Time until {result.what}", headline, detail)
    if middle == 0:
        headline = "Already reached" if latest == 0 else "Probably reached already"
        detail = f"Chance that it has been: {whole_percent(result.chances[0])}."
    elif earliest is None:
        headline, detail = "Not within the horizon", chance
    elif middle is None:
        headline = "Probably not within the horizon"
        detail = f"{chance} 90% range: {_time(earliest)} to beyond {horizon}."
    else:
        end = f"beyond {horizon}" if latest is None else _time(latest)
        headline = "Within a few months" if middle < STEP else f"In about {_time(middle)}"
        detail = f"90% range: {_time(earliest)} to {end}. {chance}"
    if middle != 0 and earliest == 0:
        detail += f" Chance that it has been reached already: {whole_percent(result.chances[0])}."
    if warning:
        detail += f" This test's projection: {warning.lower()}."
    return Statement(f"Time until {result.what}", headline, detail, crossing_gauge(result))


def against_projection(result: FollowUp, oriented: bool = True) -> Statement:
    headline = "Within the expected range"
    if not INTERVAL[0] <= result.worse_than <= INTERVAL[1]:
        headline = f"{'Faster' if result.worse_than > 0.5 else 'Slower'} than expected"
    less, more = ("better", "worse") if oriented else ("less changed", "more changed")
    share, side = max((result.worse_than, more), (1 - result.worse_than, less))
    detail = (
        f"Taken together, the results are {side} than {whole_percent(share)} of those that were "
        f"projected for it {_time(result.years)} earlier."
    )
    gauge = Gauge(*INTERVAL, result.worse_than, {0: less, 0.5: "projected", 1: more})
    return Statement("The latest visit", headline, detail, gauge)


def next_test(gains: list[tuple[Marker, float]]) -> str:
    if not gains:
        return "Every test that the model uses has a result."
    marker, gain = gains[0]
    if gain < 0.05:
        return "No missing test would narrow the stage by much."
    return (
        f"{name_of(marker)} would narrow the stage most: its interval should shrink by about "
        f"{whole_percent(gain)}."
    )


def case_mix(model: ProgressionModel) -> str:
    summary = model.cohort
    shares = np.array(summary.case_mix) / max(sum(summary.case_mix), 1)
    mix = ", ".join(
        f"{whole_percent(share)} {name}"
        for name, share in zip(summary.diagnoses, shares, strict=True)
        if share
    )
    return f"At entry the cohort was {mix}. In a clinic with another mix, the chances differ."


def pace_gauge(pace: Estimate, typical: float) -> Gauge:
    reach = 1.25 * max(pace.high - typical, typical - pace.low) or 1.0
    point, low, high = (0.5 + (each - typical) / (2 * reach) for each in pace)
    return Gauge(low, high, point, {0: "slower", 0.5: "typical", 1: "faster"})


def crossing_gauge(crossing: Crossing) -> Gauge | None:
    """None if the crossing's whole range is behind the patient, or past the horizon."""
    horizon = crossing.years[-1]
    earliest, middle, latest = crossing.likely_times
    if earliest is None or latest == 0:
        return None
    return Gauge(
        earliest / horizon,
        1.0 if latest is None else latest / horizon,
        None if middle is None else middle / horizon,
        {0: "now", 0.5: f"{horizon / 2:g}", 1: f"{horizon:g} years"},
    )


def _time(years: float) -> str:
    months = round(12 * years)
    if years == 0:
        return "now"
    if months < 12:
        return f"{months} months" if months > 1 else "1 month"
    return in_years(round(2 * years) / 2)
