"""All that is said about one patient, worked out once for the page, the report and the note."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd

from dps_core.cohort.cohort import Covariate, Marker
from dps_core.cohort.names import listed
from dps_core.errors import InputError
from dps_core.evaluation.patient import influence
from dps_core.evaluation.patient.crossing import (
    diagnosis_crossing,
    diagnosis_in_words,
    marker_crossing,
)
from dps_core.evaluation.patient.outlook import Outlook
from dps_core.evaluation.patient.sheet import as_text
from dps_core.evaluation.stages import HORIZONS, latest_diagnoses
from dps_core.figures.card import text
from dps_core.figures.numbers import number
from dps_core.figures.patient import words
from dps_core.figures.patient.risks import Events
from dps_core.figures.patient.words import Chance, Statement, amount, amounts, in_years, name_of
from dps_core.model.base import ProgressionModel
from dps_core.model.cautions import contradictions, outside_cohort

NEXT_STAGE = "next:"

_UNUSUAL_DIAGNOSIS = 0.03
_NOTE_HORIZONS = (1.0, 3.0)


def threshold_choices(model: ProgressionModel) -> dict[str, str]:
    """A label for each value of `Assessment.threshold`."""
    summary = model.cohort
    stages = {NEXT_STAGE: "The next stage"} | {f"stage:{d}": d for d in summary.diagnoses[1:]}
    markers = {f"marker:{marker.name}": marker.title for marker in model.markers}
    return (stages if model.projects_diagnoses else {}) | markers


@dataclass(frozen=True)
class Assessment:
    outlook: Outlook
    threshold: str = NEXT_STAGE
    level: float | None = None  # of a marker's threshold
    visit_date: date | None = None  # of the latest visit
    with_death: bool = False
    in_order: bool = True  # whether the visits were entered in order of time

    @property
    def events(self) -> Events:
        return Events(self.outlook, self.with_death)

    @cached_property
    def contributions(self) -> list[influence.Contribution]:
        return influence.contributions(self.outlook)

    @cached_property
    def follow_up(self) -> influence.FollowUp | None:
        return influence.follow_up(self.outlook)

    @property
    def needs_level(self) -> bool:
        return self.threshold.startswith("marker:")

    @cached_property
    def crossing(self) -> Statement | str:
        """Or else what the user has yet to choose."""
        name, outlook = self.threshold.partition(":")[2], self.outlook
        model, condition = outlook.model, words.proviso(outlook.model)
        if not model.capabilities.forecasts:
            return ""
        try:
            if not self.needs_level:
                return words.crossing(diagnosis_crossing(outlook, name or None), condition)
            if self.level is None:
                return "Choose a test and enter a level, to see when it is likely to be crossed."
            warning = text.forecast_warning(model, model.markers[model.marker_names.index(name)])
            return words.crossing(marker_crossing(outlook, name, self.level), condition, warning)
        except InputError as error:
            return str(error)

    @property
    def statements(self) -> list[Statement]:
        outlook, oriented = self.outlook, self.outlook.model.capabilities.oriented
        latest = self.follow_up and words.against_projection(self.follow_up, oriented)
        said = words.standing(outlook), words.pace(outlook), words.course(outlook), latest
        return [
            each
            for each in (*said, words.subtype(outlook), self.crossing)
            if isinstance(each, Statement)
        ]

    @property
    def basis(self) -> str:
        """The visits that count, when "now" is, and whether being in a study is assumed."""
        outlook, model = self.outlook, self.outlook.model
        tested = outlook.used.any(axis=1)
        when = f"{'age' if model.cohort.time_is_age else 'year'} {outlook.ages[outlook.now]:.1f}"
        when += f" ({self.visit_date})" if self.visit_date else ""
        count = "one visit" if tested.sum() == 1 else f"{tested.sum()} visits"
        said = [f"From {count}, {'the latest ' * int(tested.sum() > 1)}at {when}."]
        if not tested.iloc[-1]:
            said = [f"From {count} with results that the model uses, carried on to {when}."]
        if model.capabilities.forecasts:
            said.append("“Now” and the years ahead count from then, not from today.")
        if model.capabilities.placebo and outlook.in_study:
            said.append("In a study: the placebo effect is included.")
        return " ".join(said)

    @property
    def latest_results(self) -> str:
        outlook, model = self.outlook, self.outlook.model
        typed = as_text(outlook.patient)

        def stated(variables: list[Marker | Covariate], texts: pd.Series) -> str:
            return ", ".join(
                f"{each.label or each.name} = {texts[each.name]} {each.unit}".strip()
                for each in variables
                if texts[each.name]
            )

        first = typed.iloc[0].copy()
        for each in model.entry_markers:
            first[each.name] = "".join(typed[each.name][outlook.used[each.name]])
        at_entry = stated([*model.entry_markers, *model.covariates], first)
        results = f"Results at that visit: {stated([*model.markers], typed.iloc[-1]) or 'none'}."
        return results + f" At entry: {at_entry}." * bool(at_entry)

    @cached_property
    def chances(self) -> dict[str, dict[str, Chance]]:
        """By horizon, the probability of each diagnosis that the model can give."""
        outlook = self.outlook
        if outlook.probabilities is None:
            return {}
        horizons = [years for years in HORIZONS if years <= outlook.years[-1]]
        labels = [f"In {in_years(years)}" if years else "Now" for years in horizons]
        rows = outlook.probabilities[[outlook.row(years) for years in horizons]]
        summary = outlook.model.cohort
        recorded = "Now" if pd.notna(outlook.patient.visits["diagnosis"].iloc[-1]) else None
        shown = {
            name: place
            for place, name in enumerate(summary.diagnoses)
            if name not in summary.absent_diagnoses or (rows[:, place] >= 0.01).any()
        }
        return {
            label: {name: Chance(row[place], label == recorded) for name, place in shown.items()}
            for label, row in zip(labels, rows, strict=True)
            if np.isfinite(row).all()
        }

    @property
    def chances_title(self) -> str:
        model = self.outlook.model
        return (
            "Chance of each diagnosis" + f", {words.proviso(model)}" * model.capabilities.forecasts
        )

    @property
    def chances_basis(self) -> str:
        outlook, summary = self.outlook, self.outlook.model.cohort
        if outlook.probabilities is None:
            return "The cohort has too few diagnoses, or none, to give the chance of each."
        if not self.chances:
            return "The cohort had too few subjects with this diagnosis to say what follows it."
        given = "No diagnosis was entered, so these rest on the results alone."
        if outlook.stage >= 0:
            given = f"Given the recorded diagnosis, {summary.diagnoses[outlook.stage]}"
            ages = outlook.patient.visits["age"]
            gap = ages.iloc[-1] - latest_diagnoses(outlook.patient)["age"].iloc[0]
            given += ", at an earlier visit; the latest has none." if gap > 0 else "."
        if (meant := diagnosis_in_words(outlook.model, summary.diagnoses[-1])) != summary.diagnoses[
            -1
        ]:
            given += f" “{summary.diagnoses[-1]}” means {meant}."
        if len(self.chances) == 1 and outlook.model.capabilities.forecasts:
            given += " The cohort's diagnoses hardly ever changed, so later years are not shown."
        return f"{given} {words.case_mix(outlook.model)}"

    @cached_property
    def cautions(self) -> list[str]:
        """What is unusual about this patient."""
        outlook, model = self.outlook, self.outlook.model
        [unlike] = outside_cohort(model, outlook.patient, outlook.staged).values()
        found = [f"This patient is unlike the cohort: {'; '.join(unlike)}."] if unlike else []
        if not self.in_order:
            found.append("The visits were entered out of order. Check when each took place.")
        odd = [str(each) for each in contradictions(model, outlook.patient)]
        if odd:
            found.append(f"The markers contradict each other: {'; '.join(odd)}. Check the entries.")
        chances, stage = outlook.from_markers, outlook.stage
        if (
            self.chances
            and chances is not None
            and stage >= 0
            and chances[stage] < _UNUSUAL_DIAGNOSIS
        ):
            found.append(
                f"A diagnosis of {model.cohort.diagnoses[stage]} is rare with these results, so "
                "the chances of later diagnoses are less reliable."
            )
        return found + self._unread

    @property
    def _unread(self) -> list[str]:
        """What the model wanted at entry and did not get, and what it got and did not use."""
        outlook, model, found = self.outlook, self.outlook.model, []
        wanted: list[Marker | Covariate] = [*model.covariates, *model.entry_markers]
        wanted[:0] = () if outlook.measured else model.markers
        if blank := [e.label or e.name for e in wanted if pd.isna(outlook.entry[e.name])]:
            found.append(
                f"Blank at the first visit: {', '.join(blank)}. The cohort's values stand in."
            )
        visits = outlook.patient.visits
        if ignored := [
            f"{name_of(each)} at {listed(map(amount, ages), 4)}"
            for each in model.entry_markers
            if len(ages := visits["age"][visits[each.name].notna() & ~outlook.used[each.name]])
        ]:
            found.append(
                f"Not used: {'; '.join(ignored)}. This model reads such tests once, at the first "
                f"visit with {name_of(model.markers[0])} or shortly before it."
            )
        return found

    @property
    def extrapolation(self) -> str:
        """Where the projection runs past the cohort's follow-up; "" if it does not."""
        outlook = self.outlook
        left = outlook.supported_until - outlook.ages[outlook.now]
        if left >= outlook.years[-1] or not outlook.model.capabilities.forecasts:
            return ""
        part = f"Beyond {in_years(round(left, 1))} from now" if left >= 0.1 else "From now on"
        return (
            f"{part}, the projection runs past the cohort's follow-up (few were followed for over "
            f"{in_years(outlook.model.cohort.follow_up)})."
        )

    @property
    def projected_values(self) -> pd.DataFrame:
        outlook, model = self.outlook, self.outlook.model
        table = pd.DataFrame({"Marker": [marker.title for marker in model.markers]})
        for years in HORIZONS[1:]:
            table[f"In {in_years(years)}"] = [
                words.projected(outlook, index, years) for index in range(len(model.markers))
            ]
        warnings = [text.forecast_warning(model, marker) for marker in model.markers]
        return table.assign(Caution=warnings) if any(warnings) else table

    @property
    def contribution_table(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "Marker": each.marker.title,
                "Result": amount(each.value),
                "The others suggest": amounts(each.expected),
                "Moves the stage by": _signed(each.shift),
                "Narrows it by": f"{each.narrowing:.0%}",
                "Moves the pace by": _signed(each.pace_shift),
            }
            for each in self.contributions
        ).iloc[:, : None if self.outlook.model.capabilities.forecasts else -1]

    @property
    def follow_up_table(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "Marker": each.marker.title,
                "Projected (90% band)": words.by_level(each.chances) or amounts(each.projected),
                "Result": amount(each.value),
                "Verdict": _verdict(each, self.outlook.model.capabilities.oriented),
            }
            for each in (self.follow_up.comparisons if self.follow_up else ())
        )

    @property
    def _projection_lines(self) -> list[str]:
        outlook, model = self.outlook, self.outlook.model
        if not model.capabilities.forecasts:
            return []
        lines = [f"Projected results (90% band), {words.proviso(model)}:"]
        for index in outlook.measured or range(len(model.markers)):
            marker = model.markers[index]
            values = "; ".join(
                f"{words.projected(outlook, index, years)} in {in_years(years)}"
                for years in _NOTE_HORIZONS
            )
            warning = text.forecast_warning(model, marker)
            lines.append(f"- {marker.title}: {values}." + f" {warning}." * bool(warning))
        return [*lines, self.events.reaching]

    def about_model(self, name: str) -> str:
        model = self.outlook.model
        return f"Model “{name}”: {text.origin(model)} {text.accuracy(model)} {text.RESEARCH_ONLY}"

    def note(self, model_name: str) -> str:
        """Plain text, to paste into a record."""

        def table(title: str, basis: str, chances: dict[str, dict[str, Chance]]) -> list[str]:
            rows = [
                f"- {label}: " + "; ".join(f"{name} {chance}" for name, chance in row.items())
                for label, row in chances.items()
            ]
            return [f"{title}. {basis}", *rows] * bool(rows)

        lines = [
            f"{self.basis} {self.latest_results}",
            *map(str, self.statements),
            *table(self.chances_title, self.chances_basis, self.chances),
            *table(self.events.title, self.events.basis, self.events.chances),
            *self._projection_lines,
            *self.cautions,
            self.extrapolation,
            self.about_model(model_name),
        ]
        return "\n".join(filter(None, lines))


def _signed(value: float) -> str:
    return ("+" if value >= 0.005 else "") + number(value, 2)


def _verdict(comparison: influence.Comparison, oriented: bool) -> str:
    if comparison.projected.low <= comparison.value <= comparison.projected.high:
        return "Within the band"
    if not oriented:
        return f"{'Above' if comparison.value > comparison.projected.high else 'Below'} the band"
    return f"{'Worse' if comparison.worse_than > 0.5 else 'Better'} than projected"
