"""The paper's results and a pharmacometrician's checks, as tables, for a model and its cohort."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dps_core.cohort.cohort import Cohort
from dps_core.dot.estimation import covariates
from dps_core.dot.estimation.data import MAX_MISSING, Study
from dps_core.dot.fit import fit_dot, study_of
from dps_core.dot.model import DotModel, onset_model
from dps_core.dot.prediction.individuals import Individuals
from dps_core.dot.results import checks
from dps_core.dot.results.tables import CONTROLS
from dps_core.errors import InputError
from dps_core.model.base import as_cohort
from dps_core.progress import Progress, silent

if TYPE_CHECKING:
    from dps_core.dot.results.gam import Gam

FOLDS = 5
MAX_REFITTED = 3000
"""Patients. A further fit takes a random sample of a larger cohort, and then classes everyone."""
CHECKS = ("patients", "chances", "shrinkage", "residuals", "visual_check")
"""The tables that take no further fit."""
REFITS = ("held_out", "gam_terms", "gam_steps", "gam_effects", "gam_chances")
"""Those that do."""

_TERMS = ["model", "covariate", "form", "patients", "deviance", "p_value"]
_EFFECTS = ["model", "covariate", "value", "level", "p_slow", "low", "high"]


@dataclass(frozen=True)
class Analysis:
    """Each name in CHECKS and REFITS is a table, worked out when it is first asked for."""

    model: DotModel
    cohort: Cohort

    def __post_init__(self) -> None:
        onset_model(self.model)
        object.__setattr__(self, "cohort", as_cohort(self.cohort))

    def tables(
        self, names: tuple[str, ...], progress: Progress = silent
    ) -> dict[str, pd.DataFrame]:
        tables = {}
        for place, name in enumerate(names):
            progress(place / len(names), _STEPS.get(name, "Generalised additive models"))
            tables[name] = getattr(self, name)
        return tables

    @cached_property
    def study(self) -> Study:
        return study_of(self.model, self.cohort)

    @cached_property
    def individuals(self) -> Individuals:
        return Individuals(self.study, self.model.population)

    @cached_property
    def patients(self) -> pd.DataFrame:
        """A row a fitted patient. `years_since_onset` is at entry."""
        study, individuals = self.study, self.individuals
        years, errors = individuals.years_since_onset
        columns = {
            "subject": study.entry.index,
            "entry_age": study.entry["age"].to_numpy(),
            "diagnosis": study.diagnoses.to_numpy(),
            "mild": study.mild,
            "converted": study.converted,
            "p_slow": self.model.p_slow_of(individuals),
            "p_slow_at_entry": self.model.p_slow_at_entry(study.entry),
            "years_since_onset": years,
            "years_since_onset_sd": errors,
        }
        return pd.DataFrame(columns)

    @cached_property
    def chances(self) -> pd.DataFrame:
        """The probability of fast progression from entry covariates, controls included."""
        entry = self._everyone
        return entry[["diagnosis"]].assign(p_fast=1 - self.model.p_slow_at_entry(entry))

    @cached_property
    def shrinkage(self) -> pd.DataFrame:
        values = self.individuals.shrinkage | {"residual_sd": 1 - self.residuals["iwres"].std()}
        return pd.DataFrame({"parameter": list(values), "shrinkage": list(values.values())})

    @cached_property
    def residuals(self) -> pd.DataFrame:
        return checks.residuals(self.individuals, self.model.provenance.seed)

    @cached_property
    def visual_check(self) -> pd.DataFrame:
        return checks.visual_check(
            self.individuals, self.model.provenance.seed, self.model.has_classes
        )

    @cached_property
    def held_out(self) -> pd.DataFrame:
        """Row for row with `patients`: `p_slow_at_entry` from a fit that never saw the patient."""
        entry, origin = self.study.observed, self.model.provenance
        folds = np.random.default_rng(origin.seed).permutation(len(entry)) % FOLDS
        chances = np.full(len(entry), np.nan)
        for fold in range(FOLDS if self.model.has_classes else 0):
            training = ~self.cohort.visits["subject"].isin(entry.index[folds == fold])
            if refit := self._refit(training, origin.options):
                chances[folds == fold] = refit.p_slow_at_entry(entry[folds == fold])
        return pd.DataFrame({"p_slow_at_entry": chances})

    @cached_property
    def gam_terms(self) -> pd.DataFrame:
        rows = [{"model": kind, **gam.term(name)} for kind, gam, name in self._gam_terms]
        return pd.DataFrame(rows, columns=_TERMS).sort_values("p_value", ignore_index=True)

    @cached_property
    def gam_steps(self) -> pd.DataFrame:
        return self._gams[2]

    @cached_property
    def gam_effects(self) -> pd.DataFrame:
        curves = [
            gam.effect(name, self.study.levels(name)).assign(model=kind)
            for kind, gam, name in self._gam_terms
        ]
        return pd.concat(curves, ignore_index=True) if curves else pd.DataFrame(columns=_EFFECTS)

    @cached_property
    def gam_chances(self) -> pd.DataFrame:
        """As `chances`, by the stepwise GAM, for everyone who has its covariates."""
        joint = self._gams[1]
        if not joint.forms:
            return pd.DataFrame(columns=["diagnosis", "p_fast"])
        entry = self._everyone.dropna(subset=list(joint.forms))
        return entry[["diagnosis"]].assign(p_fast=1 - joint.p_slow(entry))

    @cached_property
    def _everyone(self) -> pd.DataFrame:
        study = self.study
        shared = (study.diagnoses == study.control_diagnosis).any()
        controls = study.controls.assign(
            diagnosis=CONTROLS if shared else study.control_diagnosis or ""
        )
        patients = study.observed.assign(diagnosis=study.diagnoses)
        return pd.concat([controls, patients], ignore_index=True)

    @property
    def _gam_terms(self) -> list[tuple[str, "Gam", str]]:
        alone, joint, _ = self._gams
        terms = [("univariate", gam, name) for name, gam in alone.items()]
        return terms + [("multivariate", joint, name) for name in joint.forms]

    @cached_property
    def _gams(self) -> tuple[dict[str, "Gam"], "Gam", pd.DataFrame]:
        """On the classes of the base model, which no covariate has informed."""
        from dps_core.dot.results import gam

        study, options = self.study, self.model.options
        simpler = options.base(self.model.population.values["baseline_logit"])
        everyone = pd.Series(True, self.cohort.visits.index)
        base = self._refit(everyone, simpler.given) if self.model.has_classes else None
        entry, slow, names = study.observed[study.mild], pd.Series(dtype=bool), []
        if len(entry) > MAX_REFITTED:
            entry = entry.sample(MAX_REFITTED, random_state=self.model.provenance.seed)
        if base:
            slow = pd.Series(Individuals(study, base.population).slow, study.observed.index)
            names = covariates.candidates(study, options, max_missing=1)
        alone = gam.univariate(entry, slow, {name: study.levels(name) for name in names})
        relevant = {
            name: study.levels(name)
            for name, model in alone.items()
            if model.term(name)["p_value"] < gam.RELEVANT and study.missing(name) <= MAX_MISSING
        }
        return alone, *gam.stepwise(entry, slow, relevant)

    def _refit(self, rows: pd.Series, options: dict) -> DotModel | None:
        """None where a part of the cohort, or a simpler model, cannot be fitted."""
        subjects, patients = self.cohort.visits["subject"], self.study.entry.index
        random = np.random.default_rng(self.model.provenance.seed)
        spare = random.permutation(patients[patients.isin(subjects[rows])])[MAX_REFITTED:]
        try:
            model = fit_dot(self.cohort.where(rows & ~subjects.isin(spare)), **options)
        except InputError:
            return None
        return model if model.convergence.converged else None


_STEPS = {
    **dict.fromkeys(CHECKS, "Placing the patients"),
    "shrinkage": "Residuals",
    "visual_check": "Visual predictive checks",
    "held_out": "Cross-validating the classes",
}
