"""`exp` and `log` for kernels, in plain arithmetic, so that loops over them use SIMD.

The C library's versions are calls, which keep a loop scalar and about five times slower.
Both are good to about 1e-13, relative, and neither treats NaN or infinity.
"""

import math
from typing import Any

from numba import types
from numba.extending import intrinsic

from dps_core.model.compiling import inline

_LN2 = math.log(2)
_MANTISSA_BITS = 52
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(11, -1, -1))
_ATANH_SERIES = tuple(2 / n for n in range(15, 0, -2))


def _reinterpreting(source: Any, target: Any) -> Any:
    def reinterpret(typing_context: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(target))

        return target(source), generate

    return intrinsic(reinterpret)


_to_bits = _reinterpreting(types.float64, types.int64)
_from_bits = _reinterpreting(types.int64, types.float64)


@inline
def exp(x: float) -> float:
    """Saturates beyond ±300."""
    x = -300.0 if x < -300.0 else x
    x = 300.0 if x > 300.0 else x
    power = math.floor(x / _LN2 + 0.5)
    rest = x - power * _LN2
    series = 0.0
    for coefficient in _EXP_SERIES:
        series = series * rest + coefficient
    return series * _from_bits((power + 1023) << _MANTISSA_BITS)


@inline
def log(x: float) -> float:
    """For positive `x`."""
    bits = _to_bits(x)
    power = (bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = _from_bits(bits - (power << _MANTISSA_BITS))
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    series = 0.0
    for coefficient in _ATANH_SERIES:
        series = series * (ratio * ratio) + coefficient
    return power * _LN2 + ratio * series
