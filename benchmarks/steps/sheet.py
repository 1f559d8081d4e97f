"""The table of steps, printed as it grows."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

MAX_PAGE_BYTES = 5_000_000
MAX_PAGE_SECONDS = 5.0  # with its parts that are out of sight
SILENT_SECONDS = 1.0  # anything longer must show progress


class Sheet:
    def __init__(self) -> None:
        self._part = ""
        self._steps = 0
        self._misses: list[str] = []

    def begin(self, part: str) -> None:
        self._part = part
        details = "  whole     MB  CPU: page, server" * part.endswith("browser")
        print(f"\n{part}\n  {'':<44}{'seconds':>8}{'budget':>8}{details}", flush=True)

    def add(
        self,
        step: str,
        seconds: float,
        budget: float | None = None,
        *,
        details: tuple[float, ...] = (),
        faults: tuple[str, ...] = (),
    ) -> None:
        faults += ("too slow",) * (budget is not None and seconds > budget)
        allowed = "" if budget is None else f"{budget:g}"
        rest = "".join(f"{each:>7.2f}" for each in details)
        self._print(f"{step:<44}{seconds:>8.2f}{allowed:>8}{rest}", faults)

    @contextmanager
    def timing(self, step: str, budget: float | None = None) -> Iterator[None]:
        """A step that fails is reported, and the next one is still tried."""
        with self.catching(step):
            start = time.perf_counter()
            yield
            self.add(step, time.perf_counter() - start, budget)

    @contextmanager
    def catching(self, step: str = "The remaining steps") -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._print(step, (f"{type(error).__name__}: {' '.join(str(error).split())[:300]}",))

    def finish(self) -> bool:
        """Repeat the steps that missed, and say whether there were any."""
        print(f"\n{len(self._misses)} of {self._steps} steps missed.", *self._misses, sep="\n")
        return bool(self._misses)

    def _print(self, line: str, faults: tuple[str, ...]) -> None:
        self._steps += 1
        if faults:
            line += f"  MISSED: {'; '.join(faults)}"
            self._misses.append(f"{self._part}: {' '.join(line.split())}")
        print(f"  {line}".rstrip(), flush=True)
