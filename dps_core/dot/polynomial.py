"""Smooth functions as polynomials that a SIMD loop can hold."""

from collections.abc import Callable
from typing import Any, cast

from numba import types
from numba.extending import intrinsic
from numpy.polynomial import Chebyshev, Polynomial

from dps_core.records import Floats

_FUSED = ("contract",)


def polynomial_of(function: Callable[[Floats], Floats], degree: int) -> Callable[[float], float]:
    """For kernels: the interpolant of `function` on [0, 1].

    It is emitted as straight code, because a loop over this many coefficients is not unrolled,
    and the loop around it then stays scalar.
    """
    series = Chebyshev.interpolate(function, degree, domain=(0, 1))
    coefficients = series.convert(kind=Polynomial).coef.tolist()

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        terms = [context.get_constant(types.float64, each) for each in coefficients]
        power = arguments[0]
        while len(terms) > 1:  # Estrin's scheme, whose products need not wait for each other
            products = [builder.fmul(each, power, flags=_FUSED) for each in terms[1::2]]
            sums = [
                builder.fadd(*pair, flags=_FUSED)
                for pair in zip(products, terms[::2], strict=False)
            ]
            terms, power = sums + terms[2 * len(sums) :], builder.fmul(power, power)
        return terms[0]

    def polynomial(typing_context: Any, x: Any) -> Any:
        return types.float64(types.float64), generate

    return cast(Callable[[float], float], intrinsic(polynomial))
