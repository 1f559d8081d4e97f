"""How kernels are compiled. Serial and cached: a forked job dies after a parallel kernel."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered and fused, but NaN stays NaN, so that a wild step is seen and refused.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
}
inline = njit(forceinline=True, **_OPTIONS)


class _QuickCache(FunctionCache):
    """Loads a kernel without first importing all of numba's compiler, and scipy with it."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)


def kernel(function: Function, **options: Any) -> Function:
    # numba renews a cached kernel only when its own file changes, not one that it calls into. It
    # names the cache after the function, so the name carries a hash of those files too.
    function.__qualname__ += f"_{_sources_hash(Path(function.__code__.co_filename).parent)}"
    compiled: Any = njit(nogil=True, **_OPTIONS, **options)(function)
    compiled._cache = _QuickCache(function)
    return cast(Function, compiled)


def in_place(function: Function) -> Function:
    """A kernel that allocates nothing, and so need not count references to each view it takes."""
    return kernel(function, _nrt=False)


@cache
def _sources_hash(folder: Path) -> str:
    shared = [Path(__file__), Path(__file__).with_name("fastmath.py")]
    sources = b"".join(path.read_bytes() for path in [*shared, *sorted(folder.glob("*.py"))])
    return hashlib.sha256(sources).hexdigest()[:10]
