"""A cohort set up for the marginal likelihood, and a fit to it that runs the right way."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from dps_core.cohort.cohort import Cohort
from dps_core.dps.estimation.direction import Direction, visible_severity
from dps_core.dps.estimation.marginal import MarginalLikelihood
from dps_core.dps.estimation.prior import Prior
from dps_core.dps.estimation.start import first_guess
from dps_core.dps.estimation.subtypes import Fitted
from dps_core.dps.likelihood import parameters as column
from dps_core.dps.likelihood.design import Design, Panel
from dps_core.dps.likelihood.parameters import Layout
from dps_core.dps.options import DpsOptions, followed_subjects, settings
from dps_core.progress import Progress, portion
from dps_core.records import Floats


@dataclass(frozen=True)
class Problem:
    cohort: Cohort  # as the options selected it
    options: DpsOptions
    rising: Design  # with no scale reversed
    direction: Direction
    fixed_curves: Floats | None = None

    @classmethod
    def of(cls, cohort: Cohort, options: DpsOptions) -> Self:
        followed = followed_subjects(cohort) > 0
        if not followed:  # with no rate, nothing says where the score is when an event happens
            cohort = replace(cohort, events=(), onsets=False)
        rising = Design.of(cohort, followed=followed, as_recorded=options.method == "paper")
        return cls(cohort, options, rising, Direction.of(cohort, rising, rising.panel(cohort)))

    def as_fitted(self, design: Design) -> Self:
        """On the scales of a finished fit."""
        signs = np.sign([scale.spread for scale in design.scales.values()])
        rising = design.oriented(signs > 0)
        direction = Direction.of(self.cohort, rising, rising.panel(self.cohort))
        markers = signs * np.abs(direction.markers).clip(1e-9)
        return replace(self, rising=rising, direction=replace(direction, markers=markers))

    @cached_property
    def design(self) -> Design:
        return self.rising.oriented(self.direction.markers >= 0)

    @cached_property
    def panel(self) -> Panel:
        return self.design.panel(self.cohort)

    def likelihood(self, subtypes: int = 1) -> MarginalLikelihood:
        layout = Layout(self.design.model_copy(update={"subtypes": subtypes}), self.fixed_curves)
        prior = Prior.of(
            *(layout, self.panel, np.abs(self.direction.markers), self.direction.known),
            on_score=["age", *self.options.covariates],
            adjust=self.options.adjustments(self.cohort),
            settings=settings(self.cohort),
        )
        return MarginalLikelihood.of(prior, self.panel)

    def solve(self, progress: Progress) -> tuple[Self, Fitted]:
        """With one subtype. A fit that ends up running backwards is turned round and repeated."""
        fitted = self._fit(portion(progress, 0, 0.9))
        rising, agreement = self._agreement(fitted)
        if agreement >= 0 or self.fixed_curves is not None or self.direction.known.any():
            return self, fitted
        turned = replace(self, direction=self.direction.reversed_from(rising))
        again = turned._fit(portion(progress, 0.9, 1))
        return (turned, again) if turned._agreement(again)[1] > agreement else (self, fitted)

    def _fit(self, progress: Progress) -> Fitted:
        likelihood = self.likelihood()
        guess = first_guess(likelihood.prior, self.panel, np.abs(self.direction.markers))
        return Fitted.start_at(likelihood, guess, progress)

    def _agreement(self, fitted: Fitted) -> tuple[dict[str, float], float]:
        markers = fitted.likelihood.layout.split(fitted.optimum.parameters).markers
        spans = zip(self.design.scales.items(), markers[:, column.SPAN], strict=True)
        rising = {name: span * np.sign(scale.spread) for (name, scale), span in spans}
        start, rate = fitted.subjects.moments[self.panel.owner].T
        severity = visible_severity(column.sigmoids(markers), start + rate * self.panel.time)
        return rising, self.direction.agreement(rising, severity)
