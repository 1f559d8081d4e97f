"""The DPS likelihood with time running faster or slower for some subjects.

From the time t₀ at which an exposure x begins, a subject's clock reads

    t′ = t + (exp(θ·x) - 1) (t - t₀)

for their score, and for each marker's own trend and slope. exp(θ) is then a ratio of speeds.

Where exposures begin during follow-up, exposed time is also late time, and whatever the model
misses about late time would pass for their effect. So t itself then runs, for everyone, at the
speed exp(φ P(t)), where P is the share of those exposures that have begun, less its mean.

In a trial, change often flattens or quickens with the time since entry, in both arms. A slower arm
gets there later, so there it is t′ that runs at such a speed, and P is the share of the trial.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.linalg import block_diag

from dps_core.dps.estimation.marginal import MarginalLikelihood
from dps_core.model.optimiser import Evaluation, Optimum, maximise
from dps_core.records import Floats

_STEP = 1e-5
_KRYLOV_STEPS, _FLATTEST = 5, 0.4
_SETTLED = 1e-4
_TOLERANCE = 5e-3
_PRIOR_SD = 2.0  # of θ: it only keeps a group that does not progress at all finite
_COMMON_SD, _TRIAL_SD = 0.5, 1.5  # of φ
_KNOTS = 200


@dataclass(frozen=True)
class Accelerated:
    likelihood: MarginalLikelihood
    exposures: Floats  # (subjects, terms)
    begins: Floats  # (subjects)
    is_trial: bool = False

    def fit(self, initial: Floats) -> Optimum:
        """Of the free parameters, followed by φ if there is one, and then by θ."""
        point = np.append(initial[self.likelihood.prior.free], np.zeros(len(self._sds)))
        self._gradients(point)  # places the nodes
        if (optimum := self._maximised(point)).converged:
            return optimum
        # The nodes' moves can stop a search short, as in `maximise_likelihood`.
        held = replace(self, likelihood=self.likelihood.with_fixed_nodes())
        return held._maximised(optimum.parameters)

    def _maximised(self, point: Floats) -> Optimum:
        guess = self._information(point)
        return maximise(
            self._evaluate, point, curvature=guess, tolerance=_TOLERANCE, quadrature_error=1.0
        )

    def split(self, point: Floats) -> tuple[Floats, Floats, Floats]:
        """The model's whole vector, φ (which may be empty) and θ."""
        free, common, theta = np.split(point, [-len(self._sds), -self.exposures.shape[1]])
        return self.likelihood.prior.whole(free), common, theta

    @cached_property
    def _late(self) -> Floats:
        """The beginnings that lie within follow-up."""
        return np.sort(self.begins[(self.begins > 0) & self.exposures.any(axis=1)])

    @cached_property
    def _sds(self) -> Floats:
        common = [_TRIAL_SD] if self.is_trial else [_COMMON_SD] if len(self._late) else []
        return np.append(common, np.full(self.exposures.shape[1], _PRIOR_SD))

    @cached_property
    def _begun(self) -> tuple[Floats, Floats]:
        """Times, and P at them."""
        time = self.likelihood.data.time
        if self.is_trial:  # a faster arm's clock runs past the end
            knots = np.linspace(0, 3 * time.max(), _KNOTS)
            return knots, (knots - time.mean() / 2).clip(max=time.max()) / time.max()
        knots = np.linspace(0, time.max(), _KNOTS)
        counts = np.searchsorted(self._late, knots) - np.searchsorted(self._late, time / 2).mean()
        return knots, counts / len(self._late)

    @cached_property
    def _owner(self) -> np.ndarray:
        data = self.likelihood.data
        counts = np.diff(data.first_value[data.first_series])
        return np.repeat(np.arange(len(counts)), counts)

    def _at(
        self, likelihood: MarginalLikelihood, common: Floats, log_ratios: Floats
    ) -> MarginalLikelihood:
        data, gain = self.likelihood.data, np.expm1(log_ratios)
        until = self.likelihood.cases.until

        def shared(time: Floats) -> Floats:
            if not len(common):
                return time
            knots, shares = self._begun
            gained = cumulative_trapezoid(np.expm1(common * shares), knots, initial=0)
            return time + np.interp(time, knots, gained)

        def clock(time: Floats, who: np.ndarray | slice) -> Floats:
            if self.is_trial:
                return shared(time + gain[who] * time.clip(0))
            time = shared(time)
            return time + gain[who] * np.maximum(time - shared(self.begins)[who], 0)

        return replace(
            likelihood,
            data=data._replace(time=clock(data.time, self._owner)),
            cases=likelihood.cases._replace(until=clock(until, slice(None)) + 1e-9),
        )

    def _gradients(self, point: Floats) -> tuple[Floats, Floats]:
        """Each subject's log-likelihood and gradient. Those by φ and θ are finite differences."""
        prior, (vector, common, theta) = self.likelihood.prior, self.split(point)
        log_ratios, jacobians = self.exposures @ theta, prior.layout.jacobians(vector)
        here = self._at(self.likelihood, common, log_ratios).by_subject(vector, jacobians)

        def slopes(*moved: Floats) -> Floats:
            there = self._at(self.likelihood.with_fixed_nodes(), *moved)
            change = there.by_subject(vector, jacobians).log_likelihood - here.log_likelihood
            return change[:, None] / _STEP

        by_common = [slopes(common + _STEP, log_ratios)] if len(common) else []
        by_theta = slopes(common, log_ratios + _STEP) * self.exposures
        return here.log_likelihood, np.hstack([here.gradients[:, prior.free], *by_common, by_theta])

    def _prior(self, point: Floats) -> tuple[float, Floats, Floats]:
        prior, vector = self.likelihood.prior, self.split(point)[0]
        own, precision = point[-len(self._sds) :], self._sds**-2
        value, gradient, stiffness = prior.evaluate(vector, prior.layout.jacobians(vector)[0])
        return (
            value - 0.5 * float(precision @ own**2),
            np.append(gradient[prior.free], -precision * own),
            block_diag(stiffness.curvature().dense(), np.diag(precision)),
        )

    def _evaluate(self, point: Floats) -> Evaluation:
        placement = self.likelihood.placement
        before = placement.copy()
        with np.errstate(all="ignore"):
            (values, gradients), (value, gradient, _) = self._gradients(point), self._prior(point)
        return Evaluation(
            value + values.sum(),
            gradient + gradients.sum(axis=0),
            lambda: self._information(point),
            lambda: np.copyto(placement, before),
        )

    def _information(self, point: Floats) -> Floats:
        """The outer product of the subjects' gradients, plus the prior."""
        gradients = self._gradients(point)[1]
        gradients -= gradients.mean(axis=0)
        return gradients.T @ gradients + self._prior(point)[2]

    def error_root(self, point: Floats, contrasts: Floats) -> Floats:
        """A root of the covariance of `contrasts` @ point, with a row for each.

        It is a sandwich's, so that a test keeps its level where the model is not quite right.
        The Hessian is applied by differences over one standard error, with the nodes following:
        held still, they would make it far too steep.
        """
        exact = replace(self, likelihood=replace(self.likelihood, node_tolerance=_SETTLED))
        # In these coordinates the gradients' spread is the identity, and the Hessian is near it.
        axes = np.linalg.inv(np.linalg.cholesky(exact._information(point)))
        stiffness = self._prior(point)[2]

        def curvature(direction: Floats) -> Floats:
            step = direction @ axes
            less, more = (exact._gradients(point + way * step)[1] for way in (-0.5, 0.5))
            return axes @ ((less - more).sum(axis=0) + stiffness @ step)

        return _solve(curvature, contrasts @ axes.T)


def _solve(times: Callable[[Floats], Floats], targets: Floats) -> Floats:
    """In one small Krylov space. Conjugate gradients diverge on products that are so inexact."""
    size = targets.shape[1]
    basis, images, latest = np.empty((0, size)), np.empty((0, size)), targets
    for _ in range(min(_KRYLOV_STEPS, size // len(targets))):
        fresh = np.linalg.qr(np.vstack([basis, latest]).T).Q.T[len(basis) :]
        latest = np.array([times(each) for each in fresh])
        basis, images = np.vstack([basis, fresh]), np.vstack([images, latest])
    projected = basis @ images.T
    sizes, vectors = np.linalg.eigh((projected + projected.T) / 2)
    return targets @ basis.T @ vectors / sizes.clip(_FLATTEST)
