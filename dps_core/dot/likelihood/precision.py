"""Elementary functions for kernels, as exact as their argument's type and no more.

The likelihood runs in single precision: twice as many lanes fit a SIMD register, the series are
half as long, and its error is still far below the quadrature's. A Python float would turn a whole
formula to double precision, so the formulas write their constants as `single`.
"""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.polynomial import Chebyshev, Polynomial

from dps_core.model import fastmath
from dps_core.model.compiling import inline
from dps_core.records import Floats

single: Any = np.float32
ZERO, HALF, ONE = single(0), single(0.5), single(1)

Function = Callable[[float], float]

_FUSED = ("contract",)


def polynomial_of(
    function: Callable[[Floats], Floats],
    degrees: tuple[int, int],
    domain: tuple[float, float] = (0, 1),
) -> Function:
    """For kernels: the interpolant of `function`, of `degrees` in single and in double precision.

    It is emitted as straight code, because a loop over this many coefficients is not unrolled,
    and the loop around it then stays scalar.
    """
    coefficients = {
        kind: Chebyshev.interpolate(function, degree, domain).convert(kind=Polynomial).coef.tolist()
        for kind, degree in zip((types.float32, types.float64), degrees, strict=True)
    }

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, power = signature.return_type, arguments[0]
        terms = [context.get_constant(kind, each) for each in coefficients[kind]]
        while len(terms) > 1:  # Estrin's scheme, whose products need not wait for each other
            products = [builder.fmul(each, power, flags=_FUSED) for each in terms[1::2]]
            sums = [
                builder.fadd(*pair, flags=_FUSED)
                for pair in zip(products, terms[::2], strict=False)
            ]
            terms, power = sums + terms[2 * len(sums) :], builder.fmul(power, power)
        return terms[0]

    def polynomial(typing_context: Any, x: Any) -> Any:
        return x(x), generate

    return cast(Function, intrinsic(polynomial))


@intrinsic
def _is_single(typing_context: Any, x: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_constant(types.boolean, x == types.float32)

    return types.boolean(x), generate


@intrinsic
def _cast_like(typing_context: Any, value: Any, like: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.cast(builder, arguments[0], value, like)

    return like(value, like), generate


_LN2, _LOG2_E, _FARTHEST = single(math.log(2)), single(1 / math.log(2)), single(60)
_MANTISSA_BITS, _BIAS, _SQRT_HALF_BITS = 23, 127, 0x3F3504F3
_power_of_two = polynomial_of(np.exp2, (5, 5), (-0.5, 0.5))
_log_ratio = polynomial_of(lambda x: 2 * np.arctanh(x**0.5) / x**0.5, (2, 2), (0, 0.03))


@inline
def exp(x: float) -> float:
    """In single precision it is 0 below −60 and saturates above 60, so no product overflows."""
    if not _is_single(x):  # type: ignore[call-arg]
        return _cast_like(fastmath.exp(np.float64(x)), x)
    twos = max(min(single(x), _FARTHEST), -_FARTHEST) * _LOG2_E
    whole = np.rint(twos)
    scale = np.int32((np.int32(whole) + _BIAS) << _MANTISSA_BITS).view(single)
    return _cast_like(_power_of_two(twos - whole) * (ZERO if x < -_FARTHEST else scale), x)


@inline
def log(x: float) -> float:
    """For positive `x`."""
    if not _is_single(x):  # type: ignore[call-arg]
        return _cast_like(fastmath.log(np.float64(x)), x)
    bits = single(x).view(np.int32)
    power = np.int32(np.int32(bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS)
    mantissa = np.int32(bits - (power << _MANTISSA_BITS)).view(single)
    ratio = (mantissa - ONE) / (mantissa + ONE)
    return _cast_like(single(power) * _LN2 + ratio * _log_ratio(ratio * ratio), x)
