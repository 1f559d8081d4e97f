"""What the name of an event, or of its column, says about death."""

import re

from dps_core.cohort.names import key

DEATH, UNNAMED = "death", "event"
OVERALL_SURVIVAL = "(os|overallsurv(ival)?)"
UNIT = "(in)?(day|week|month|year|yr)s?"

_DEATH = re.compile(
    r"death|dead|died|deceased|dth|mortal|^(dod|yod|cod|expired)$"
    rf"|^{OVERALL_SURVIVAL}(time|status|event|flag|{UNIT})*$"
)
_UNNAMED = re.compile(
    r"(exit|event|stat(us)?|outcome|flag|endpoint|any|primary|composite|delta|ind(icator)?"
    r"|fail(ure|ed)?|f(ollow)?up?|\d)+"
)
_WITH_DEATH = re.compile(r"surviv|fatal|suicide|^t*([pder]fs|mace)")  # endpoints that count it


def is_death(name: str) -> bool:
    return bool(_DEATH.search(key(name)))


def is_unnamed(name: str) -> bool:
    return bool(_UNNAMED.fullmatch(key(name)))


def may_be_death(kind: str) -> bool:
    return is_death(kind) or is_unnamed(kind) or bool(_WITH_DEATH.search(key(kind)))


def event_named(*columns: str, otherwise: str = UNNAMED) -> str:
    """The event that a flag or a time stands for, going by their names."""
    return DEATH if any(map(is_death, columns)) else otherwise


def death_from(cause: str) -> str:
    return cause if is_death(cause) else f"{DEATH} from {cause}"
