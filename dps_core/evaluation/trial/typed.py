"""A design's settings as people type them."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from dps_core.errors import InputError
from dps_core.evaluation.trial.design import TrialDesign, Window

_MAX_FILE_BYTES = 100_000


def read_design(path: Path, **changes: Any) -> TrialDesign:
    """From a JSON object of a design's settings. An unnamed design takes the file's name."""
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise InputError(f"{path} is too large to be a design.")
    try:
        fields = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a design in JSON: {error}") from None
    if not isinstance(fields, dict):
        raise InputError(f"{path} is not a design, which is one JSON object of settings.")
    try:
        return TrialDesign(**fields | changes | {"name": fields.get("name") or path.stem[:60]})
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def window(text: str) -> Window:
    """From `2:5`, `2:` or `:5`."""
    try:
        low, high = (_number(part) if part.strip() else None for part in text.split(":"))
    except ValueError:
        raise InputError(f"A range is LOW:HIGH, such as 2:5, 2: or :5, not {text!r}.") from None
    return low, high


def named_windows(texts: Iterable[str]) -> dict[str, Window]:
    found: dict[str, Window] = {}
    for text in texts:
        name, _, limits = text.rpartition("=")
        if not name:
            raise InputError(f"A marker's range is NAME=LOW:HIGH, not {text!r}.")
        if name in found:
            raise InputError(f"{name} has two ranges. Give it one.")
        found[name] = window(limits)
    return found


def months(text: str) -> tuple[float, ...]:
    try:
        return tuple(float(part) for part in re.findall(r"[^,;\s]+", text))
    except ValueError:
        raise InputError(f"Visits are months, such as 3, 6, 12, not {text!r}.") from None


def percentage(text: str, option: str) -> float:
    """As a fraction. A bare 0.25 could mean 25% or a quarter of one."""
    try:
        value = _number(text.strip().removesuffix("%"))
    except ValueError:
        raise InputError(f"{option} takes a percentage, such as 25, not {text!r}.") from None
    if 0 < value < 1 and "%" not in text:
        raise InputError(
            f"{option} takes a percentage. Write {100 * value:g} for {100 * value:g}%, or "
            f"{value:g}% if that is meant."
        )
    return value / 100


def ratio(text: str) -> float:
    """From `2:1` or `2`."""
    drug, _, placebo = text.partition(":")
    try:
        return _number(drug) / _number(placebo or "1")
    except (ValueError, ZeroDivisionError):
        raise InputError(f"An allocation is DRUG:PLACEBO, such as 2:1, not {text!r}.") from None


def _number(text: str) -> float:
    return float(text.replace("−", "-"))
