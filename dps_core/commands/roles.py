"""The options that say what a cohort file's columns mean."""

from typing import Annotated, Any

from typer import Option


def roles(
    markers: Annotated[str | None, Option(metavar="A,B,C", help="The markers' columns.")] = None,
) -> dict[str, Any]:
    """Keyword arguments for `read_cohort`."""
    return {"markers": markers.split(",")} if markers else {}
