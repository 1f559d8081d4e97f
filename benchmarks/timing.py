from collections.abc import Callable
from statistics import median
from timeit import repeat


def median_seconds(work: Callable[[], object], runs: int = 3) -> float:
    return median(repeat(work, number=1, repeat=runs))
