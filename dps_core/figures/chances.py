"""Probabilities as a clinician reads them."""


def whole_percent(share: float) -> str:
    """To the nearest point, and never rounded to a certainty."""
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 - 1e-12 else f"{share:z.0%}"
