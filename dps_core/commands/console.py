"""Messages and progress, on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer

from dps_core.progress import Progress


def say(*messages: str) -> None:
    for message in messages:
        typer.echo(message, err=True)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar that is drawn only on a terminal, and leaves nothing behind."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    columns = (progress.BarColumn(), progress.TextColumn("{task.description}", markup=False))
    with progress.Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("Starting", total=1)
        yield lambda fraction, step: bar.update(task, completed=fraction, description=step)
