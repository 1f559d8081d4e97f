"""How long work reports to whoever waits for it."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Receives the fraction done and a few words on the current step."""


def silent(fraction: float, step: str) -> None:
    """Report to nobody."""


def portion(progress: Progress, start: float, end: float) -> Progress:
    """Report one part of a job, which fills `start` to `end` of the whole."""
    return lambda fraction, step: progress(start + fraction * (end - start), step)
