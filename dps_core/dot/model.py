"""A fitted Disease Onset Time model: its file, and what it says about patients."""

from collections.abc import Iterator
from typing import ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import NonNegativeFloat, model_validator

from dps_core.cohort.cohort import Cohort
from dps_core.dot.estimates import estimates
from dps_core.dot.estimation.covariates import names_in
from dps_core.dot.estimation.data import Histories
from dps_core.dot.estimation.published import HIPPOCAMPAL_RATIO, Normalisation
from dps_core.dot.estimation.search import SearchStep
from dps_core.dot.estimation.uncertainty import Bootstrap, Uncertainty
from dps_core.dot.likelihood import parameters as p
from dps_core.dot.likelihood.curve import DOT, ENTRY_CLOCK, PERSON, SIGMA, courses
from dps_core.dot.likelihood.latent import Population, slow_probability
from dps_core.dot.likelihood.observation import OPEN_END
from dps_core.dot.likelihood.parameters import design
from dps_core.dot.likelihood.quadrature import PEAK_ONLY, integrate
from dps_core.dot.likelihood.sampling import (
    DRAWS,
    PROPOSALS,
    posterior,
    proposals,
    shuffled_normals,
)
from dps_core.dot.options import DotOptions
from dps_core.dot.prediction.classes import Classes
from dps_core.dot.prediction.entry import EntryDistribution
from dps_core.dot.prediction.individuals import Individuals, years_at_entry
from dps_core.dot.prediction.own_course import KINDS, Mixture, OwnCourse
from dps_core.dot.prediction.simulation import simulate_courses
from dps_core.errors import InputError
from dps_core.model.base import (
    SUFFIXES,
    Capabilities,
    Paths,
    ProgressionModel,
    quantiles_of,
    simulation_years,
)
from dps_core.model.provenance import simulated_ids
from dps_core.records import Floats, Ints

_BATCH = 100


class DotModel(ProgressionModel):
    title: ClassVar[str] = "Disease Onset Time"
    score_column: ClassVar[str] = "years_since_onset"
    score_label: ClassVar[str] = "Years since onset"
    pace_label: ClassVar[str] = "Worsening, in logits a year"
    score_comparative: ClassVar[str] = "Longer than at"

    kind: Literal["dot"] = "dot"
    population: Population
    uncertainty: Uncertainty
    entry_distribution: EntryDistribution
    own_course_shares: tuple[NonNegativeFloat, ...] = (0.0,) * len(KINDS)
    normalisation: Normalisation | None = None
    oriented: bool = True
    log_likelihood: float
    observations: int  # the scores in the likelihood
    data_steps: tuple[str, ...] = ()
    search: tuple[SearchStep, ...] = ()
    bootstrap: Bootstrap | None = None

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        inputs = {"age", *(each.name for each in self.markers + self.entry_markers)}
        inputs |= {each.name for each in self.covariates}
        needed = {self.population.scale.name, *(e.covariate for e in self.population.effects)}
        if self.normalisation:
            needed -= {HIPPOCAMPAL_RATIO}
            needed |= {self.normalisation.volume, self.normalisation.head}
        if not needed <= inputs == set(self.entry_distribution.names):
            raise ValueError("the covariates do not match the model's effects")
        if self.marker_names != [self.population.scale.name]:
            raise ValueError("the marker is not the model's scale")
        if not set(self.uncertainty.free) <= set(self.population.names):
            raise ValueError("the covariance names an unknown parameter")
        if len(self.own_course_shares) != len(KINDS) or sum(self.own_course_shares) > 1:
            raise ValueError("the shares do not fit the kinds of course")
        DotOptions.model_validate(self.provenance.options)
        return self

    @property
    def options(self) -> DotOptions:
        return DotOptions.model_validate(self.provenance.options)

    @property
    def has_onsets(self) -> bool:
        """Whether anything may be said on the clock that starts at onset."""
        return self.why_not_for_staging is None

    @property
    def has_classes(self) -> bool:
        return self.has_onsets and 0 < self.population.values["slow_share"] < 1

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(
            oriented=self.oriented, classes=self.has_classes, placebo=self.population.has_placebo
        )

    @property
    def score_meaning(self) -> str:
        level = "healthy" if self.oriented else "early"
        return (
            f"Onset is when the modelled score leaves its {level} level, not the first symptom. "
            "A minus means that it is still to come."
        )

    @property
    def ofv(self) -> float:
        return -2 * self.log_likelihood

    @property
    def parameter_count(self) -> int:
        return len(self.uncertainty.free)

    @property
    def covariates_used(self) -> list[str]:
        return names_in(self.population.effects)

    def parameter_table(self) -> pd.DataFrame:
        return estimates(self)

    @property
    def bic(self) -> float:
        return self.ofv + float(np.log(self.cohort.subjects)) * len(self.uncertainty.free)

    def account(self) -> list[str]:
        names = ", ".join(effect.name for effect in self.population.effects) or "none"
        effects = f"Covariates{' after the search' * bool(self.search)}: {names}."
        fit = f"OFV {self.ofv:.1f}, AIC {self.aic:.1f}, BIC {self.bic:.1f}."
        return [*self.data_steps, effects, fit, *super().account()]

    def running_scores(self, cohort: Cohort) -> pd.DataFrame:
        """At the estimates, and at the peak of each class's posterior."""
        histories, entry = self._read(cohort)
        owners, typical = histories.owners, self._at_estimates(entry)[0]
        at_entry = (ENTRY_CLOCK - np.exp(typical[:, p.ONSET]))[owners]
        starts = histories.bounds[owners]
        counts = np.cumsum(histories.counted) - starts
        seen = np.flatnonzero(counts)
        bounds, own = np.append(0, np.cumsum(counts[seen])), typical[owners[seen]]
        taken = np.arange(bounds[-1]) + np.repeat(starts[seen] - bounds[:-1], counts[seen])
        peaks = integrate(self._curve_scores(histories, entry)[taken], bounds, own, PEAK_ONLY)
        at_entry[seen] = years_at_entry(own, peaks)[0]
        columns = {"score": np.where(histories.years >= 0, at_entry + histories.years, np.nan)}
        if self.has_classes:
            columns["p_fast"] = 1 - self.p_slow_at_entry(entry)[owners]
        return pd.DataFrame(columns, index=cohort.visits.index)

    def score_visits(self, cohort: Cohort, *, in_study: bool = True) -> pd.DataFrame:
        """`p_slow` and `years_since_onset` use all visits; `_at_visit` none that is later."""
        histories, entry = self._read(cohort)
        owners, count = histories.owners, len(histories.subjects)
        # A case for each visit, with the scores up to it; then one a subject, with none.
        patients = np.append(owners, np.arange(count))
        ends = np.append(np.cumsum(histories.counted), histories.bounds[:-1])
        cases = np.column_stack([patients, histories.bounds[patients], ends])
        cases, case_of = np.unique(cases, axis=0, return_inverse=True)
        at_entry, typical = np.empty((len(cases), len(SUFFIXES))), np.empty((count, len(p.NAMES)))
        p_slow, evidence = np.empty((2, len(cases)))
        for rows, centres, (people, slow, found) in self._posteriors(
            histories, entry, cases, in_study, DOT + 1
        ):
            at_entry[rows] = quantiles_of(ENTRY_CLOCK - people[:, DOT], list(SUFFIXES.values()))
            p_slow[rows], evidence[rows], typical[np.unique(cases[rows, 0])] = slow, found, centres
        scored = cases[:, 2] > cases[:, 1]  # these cases are the scores, row for row
        classes = self._classes(self._doubted(typical, entry), p_slow[~scored])
        after_entry = evidence[scored] - evidence[scored][cases[scored, 1]]
        p_slow[scored] = classes.after(
            histories.scores, histories.bounds, p_slow[scored], after_entry
        )
        p_slow[~scored] = classes.at_entry(histories.entry_scores)
        so_far, unseen = case_of[: len(owners)], case_of[len(owners) :][owners]
        whole = so_far[np.searchsorted(owners, owners, side="right") - 1]
        entered = np.where(histories.years >= 0, 1.0, np.nan)
        years = {
            self.score_column + suffix: at_entry[whole, column] + histories.years
            for column, suffix in enumerate(SUFFIXES)
        }
        blanks = [", ".join(entry.columns[row]) for row in entry.isna().to_numpy()]
        return cohort.visits[["subject", "age"]].assign(
            p_slow=p_slow[whole],
            **years,
            years_since_onset_at_visit=(at_entry[so_far, 0] + histories.years) * entered,
            p_slow_at_visit=p_slow[so_far] * entered,
            p_slow_at_entry=p_slow[unseen],
            integrated_over=np.array(blanks, dtype=str)[owners],
        )

    def paths(self, cohort: Cohort, at: pd.DataFrame, *, in_study: bool = True) -> Paths:
        """Outside a study, past visits too are read as having had no placebo effect."""
        histories, entry = self._read(cohort)
        owners, bounds = histories.subjects.get_indexer(at["subject"]), histories.bounds
        # Three cases a patient: with no score, with the entry score, and with all.
        ends = np.column_stack([bounds[:-1], np.minimum(bounds[:-1] + 1, bounds[1:]), bounds[1:]])
        patients = np.arange(len(entry)).repeat(3)
        cases = np.column_stack([patients, bounds[patients], ends.ravel()])
        years = at["age"].to_numpy(float) - np.append(entry["age"], np.nan)[owners]
        score, pace, logits, noisy = np.full((4, len(at), DRAWS), np.nan)
        mixture = self._mixture
        for batch, _, (people, _, evidence) in self._posteriors(histories, entry, cases, in_study):
            rows = np.flatnonzero((owners >= batch.start // 3) & (owners < batch.stop // 3))
            own, times = 3 * owners[rows] + 2 - batch.start, years[rows]
            normals = _noise(times)
            logits[rows], pace[rows] = courses(people, own, times, times)
            noisy[rows] = logits[rows] + people[own, SIGMA] * normals
            score[rows] = ENTRY_CLOCK - people[own, DOT] + times[:, np.newaxis]
            for case in np.unique(own):
                seen = histories.scores[slice(*cases[batch][case, 1:])]
                if len(seen):
                    on_curve = evidence[case] - evidence[case - 1]
                    course = OwnCourse.of(people[case - 2], seen, on_curve, mixture)
                    theirs = own == case
                    cells = np.ix_(rows[theirs], course.draws)
                    logits[cells], noisy[cells], pace[cells] = course.at(
                        times[theirs], normals[theirs]
                    )
        scale = self.population.scale
        expected, measured = scale.exact(logits), scale.rounded(scale.exact(noisy))
        return Paths(score, pace, expected[:, np.newaxis], measured[:, np.newaxis])

    def simulate(
        self,
        subjects: int,
        years: Floats,
        *,
        slowing: float = 0.0,
        shift: float = 0.0,
        seed: int = 0,
        parameter_seed: int | None = None,
    ) -> Cohort:
        """The first score is the entry covariate itself. `visits` also has `true_slow`."""
        years = simulation_years(subjects, years, seed, slowing, shift)
        random, population = np.random.default_rng(seed), self.population
        inputs, links = self.entry_distribution, population.links
        if parameter_seed is not None:
            shape = (1, len(self.uncertainty.free))
            normals = np.random.default_rng(parameter_seed).standard_normal(shape)
            links = self.uncertainty.draw(population, normals)[0]
        entry = inputs.draw(random.standard_normal((subjects, len(inputs.names))))
        scale, ill_for = population.scale, years * (1 - slowing) - shift * (years > 0)
        first = entry[scale.name]
        entries = self._entries(first)
        logits, onsets, slow = simulate_courses(
            population.typical(links, self._terms(entry)),
            entries,
            self._curve_entries(entries, first),
            self._mixture._replace(sigma=population.with_links(links).values["residual_sd"]),
            years,
            ill_for,
            random,
        )
        scores = scale.rounded(scale.exact(logits))
        scores[years == 0] = first
        owners, since = np.repeat(np.arange(subjects), len(years)), np.tile(years, subjects)
        names = simulated_ids(subjects)
        visits = {
            "subject": names[owners],
            "age": entry["age"][owners] + since,
            scale.name: scores.T.ravel(),
        }
        for marker in self.entry_markers:
            visits[marker.name] = np.where(since == 0, entry[marker.name][owners], np.nan)
        for each in self.covariates:
            values = entry[each.name][owners]
            visits[each.name] = pd.Index(each.levels)[values.astype(int)] if each.levels else values
        visits["true_score"] = (ENTRY_CLOCK - onsets[:, np.newaxis] + ill_for).ravel()
        visits["true_slow"] = slow[owners]
        return Cohort(
            pd.DataFrame(visits),
            self.markers + self.entry_markers,
            self.covariates,
            time_is_age=self.cohort.time_is_age,
        )

    def entry_values(self, cohort: Cohort) -> pd.DataFrame:
        return self._read(cohort)[1]

    def p_slow_at_entry(self, entry: pd.DataFrame) -> Floats:
        """From a table of entry values alone, at the estimates. Blanks are integrated over."""
        entries = self._entries(entry[self.population.scale.name].to_numpy(float))
        return self._classes(*self._at_estimates(entry)).at_entry(entries)

    def p_slow_of(self, fitted: Individuals) -> Floats:
        """From all visits, at the estimates."""
        scores, bounds = fitted.histories.scores, fitted.histories.bounds
        on_curve = np.repeat([fitted.posterior.p_slow, fitted.after_entry], np.diff(bounds), axis=1)
        classes = self._classes(fitted.typical, fitted.p_slow_at_entry)
        return classes.after(scores, bounds, *on_curve)[bounds[1:] - 1]

    def _at_estimates(self, entry: pd.DataFrame) -> tuple[Floats, Floats]:
        """Each patient's typical row, and the curve's chance of the slow class."""
        typical, p_slow = np.empty((len(entry), len(p.NAMES))), np.empty(len(entry))
        blank = entry[self.entry_distribution.names].isna().any(axis=1).to_numpy()
        for rows in (np.flatnonzero(~blank), *_batches(np.flatnonzero(blank))):
            terms = self._completed_terms(entry.iloc[rows])
            drawn = self.population.typical(self.population.links, terms)
            typical[rows], p_slow[rows] = drawn.mean(axis=1), slow_probability(drawn).mean(axis=1)
        return self._doubted(typical, entry), p_slow

    def _entries(self, first: Floats) -> Floats:
        """Entry scores as rows of `Histories.scores`. A blank says nothing."""
        low, high = self.population.scale.intervals(first)
        ends = np.fmax(low, -OPEN_END), np.fmin(high, OPEN_END)
        return self._closed(np.column_stack([np.zeros(len(first)), *ends]))

    def _read(self, cohort: Cohort) -> tuple[Histories, pd.DataFrame]:
        histories = Histories.of(cohort, self.population.scale, count_entry=True)
        histories = histories.with_entry_scores(self._closed(histories.entry_scores))
        return histories, histories.entry(cohort).reindex(columns=self.entry_distribution.names)

    def _closed(self, entries: Floats) -> Floats:
        """Left open at the worst end, an entry score would allow any level, and so any pace."""
        return np.minimum(entries, [np.inf, np.inf, self.population.scale.last_logit])

    def _curve_scores(self, histories: Histories, entry: pd.DataFrame) -> Floats:
        first = entry[self.population.scale.name].to_numpy()
        entries = self._curve_entries(histories.entry_scores, first)
        return histories.with_entry_scores(entries).scores

    def _curve_entries(self, entries: Floats, first: Floats) -> Floats:
        """An entry score that the fit conditioned on only bounds the curve's level."""
        if self.options.count_entry:
            return entries
        low, high = self.entry_distribution.level_limits(self.population, first)
        years, lowest, highest = entries.T
        return np.column_stack([years, np.minimum(lowest, low), np.maximum(highest, high)])

    @property
    def _mixture(self) -> Mixture:
        sigma = self.population.values["residual_sd"]
        return Mixture(np.array(self.own_course_shares), sigma)

    def _classes(self, typical: Floats, p_slow: Floats) -> Classes:
        return Classes(self.population, self._mixture, typical, p_slow)

    def _doubted(self, typical: Floats, entry: pd.DataFrame) -> Floats:
        typical[:, p.ONSET_SD] = np.hypot(typical[:, p.ONSET_SD], self._onset_doubt(entry))
        return typical

    def _onset_doubt(self, entry: pd.DataFrame) -> Floats:
        scores = entry[self.population.scale.name].to_numpy()
        return self.entry_distribution.onset_doubt(self.population, scores)

    def _terms(self, entry: dict[str, Floats]) -> Floats:
        entry = entry | {
            each.name: each.within_reach(entry[each.name])
            for each in self.entry_distribution.margins
            if each.name in self.cohort.usual_ranges and each.name != self.population.scale.name
        }
        if self.normalisation:
            entry = {**entry, HIPPOCAMPAL_RATIO: self.normalisation.ratio(entry)}
        return design(self.population.effects, entry)

    def _completed_terms(self, entry: pd.DataFrame) -> Floats:
        """(patients, draws or 1, effects)."""
        names = self.entry_distribution.names
        normals = shuffled_normals(PROPOSALS, len(names), 3)
        return self._terms(self.entry_distribution.completed(entry[names].to_numpy(), normals))

    def _posteriors(
        self,
        histories: Histories,
        entry: pd.DataFrame,
        cases: Ints,
        in_study: bool,
        drawn: int = PERSON,
    ) -> Iterator[tuple[slice, Floats, tuple[Floats, Floats, Floats]]]:
        """A few patients at a time: their `cases`, typical rows, and `sampling.posterior`."""
        population, free = self.population, len(self.uncertainty.free)
        centre = population.links
        links = self.uncertainty.draw(population, shuffled_normals(PROPOSALS, free, 4))
        if not in_study:
            centre[p.PLACEBO] = links[:, p.PLACEBO] = -p.IMPOSSIBLE
        plain = population.typical(links, np.zeros(len(population.effects)))
        scores, doubts = self._curve_scores(histories, entry), self._onset_doubt(entry)
        for start in range(0, len(entry), _BATCH):
            terms = self._completed_terms(entry.iloc[start : start + _BATCH])
            rows = slice(*np.searchsorted(cases[:, 0], [start, start + _BATCH]))
            centres = population.typical(centre, terms.mean(axis=1))
            own, shifts = cases[rows] - np.array([start, 0, 0]), population.shifts(links, terms)
            found = posterior(
                scores, own, centres, plain, shifts, doubts[start:], proposals(), drawn
            )
            yield rows, centres, found


def onset_model(model: ProgressionModel) -> DotModel:
    if not isinstance(model, DotModel):
        raise InputError("This is not a Disease Onset Time model.")
    return model


def _batches(rows: Ints) -> list[Ints]:
    return [rows[start : start + _BATCH] for start in range(0, len(rows), _BATCH)]


def _noise(years: Floats) -> Floats:
    """Standard normal draws for each time, which no other time shares or changes."""
    instants, places = np.unique(np.round(years * 1e6).astype(np.int64), return_inverse=True)
    normals = shuffled_normals(DRAWS, 1, 5)[:, 0]
    seeds = instants.view(np.uint64)
    rows = [np.random.default_rng(seed).permutation(normals) for seed in seeds]
    return np.reshape(rows, (len(seeds), DRAWS))[places]
