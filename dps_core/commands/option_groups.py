"""Options that several commands share, or that belong together, declared once."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

Command = Callable[..., None]


def option_groups(**groups: Callable[..., Any]) -> Callable[[Command], Command]:
    """Give a command each group's parameters as options, and its result as the named argument."""
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**given: Any) -> None:
            results = {
                name: group(**{option: given.pop(option) for option in members[name]})
                for name, group in groups.items()
            }
            command(**given, **results)

        own = [p for p in inspect.signature(command).parameters.values() if p.name not in groups]
        listed = own + [option for options in members.values() for option in options.values()]
        run.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
            [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in listed]
        )
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in listed}
        return run

    return decorate
