"""Probabilities as a clinician reads them."""


def whole_percent(share: float) -> str:
    """To the nearest point, and never a certainty."""
    return "<1%" if share < 0.01 else ">99%" if share > 0.99 else f"{share:.0%}"
