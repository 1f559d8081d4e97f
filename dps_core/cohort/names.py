"""Column names as people write them."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import compress

DATE = "(?<!cau)(?<!exu)(?<!transu)(?<!pheni)(?<!candi)date"
"""A pattern for that word in a name, where it is not the end of another, such as caudate."""

_SPACING = re.compile(r"[\s_.\-()\[\]:#']+")
_WHOLE_NUMBER = re.compile(r"(\d+)[.,]0+")
_IDENTIFYING = re.compile(
    r"(patient|participant|subject|pt|caregiver|informant|partner|contact|home|mobile|work)?"
    r"((first|last|middle|maiden|full|given|family|sur|fore|nick|f|l)?name|initials"
    r"|(street|postal|email)?address(line)?|street|city|town|zip|mobile|tel|fax|mrn|ssn|dob"
    r"|(nhs|medicalrecord|hospital|socialsecurity|insurance|passport|medicare)(number|no|id))\d*"
    r"|.*(first|last|sur|maiden|mother|father|spouse|carer|kin|doctor|gp|physician)s?name\d*"
    r"|.*(phone(number|no|home|work|mobile)?|email|zipcode|post(al)?code)\d*"
    r"|.*(birth(date|day|dt|yr|year|mo|month)|(date|year|month|day)ofbirth).*"
    r"|birth|born|yob|brthdt.?|ptdob.*"
)
_SETTING = re.compile(
    r"(study|recruit\w*|clinical|imaging|scan|mri?|pet|ct|oct|assay)?"
    r"(site|cent(re|er)|hospital|clinic|lab(oratory)?|scanner|machine|device|instrument|vendor"
    r"|manufacturer|(field|fld)streng(th)?|protocol|tracer|assay|platform|kit|batch|plate)"
    r"(id|no|nr|number|code|name|type|model|make|vendor|manufacturer|version)?"
)


@lru_cache(maxsize=32_768)
def key(name: str) -> str:
    """What is left of a name without its case and spacing: `Age (years)` is `ageyears`."""
    return _SPACING.sub("", unicodedata.normalize("NFKC", name).casefold())


def is_setting(name: str) -> bool:
    """Whether a column says where or with what a subject was measured."""
    return bool(_SETTING.fullmatch(key(name)))


def label_key(label: str) -> str:
    """What two spellings of one category share: `Female.` is `female`."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")


def id_key(subject: str) -> str:
    """What is left of an ID once a spreadsheet or a typist has had it: `7.0` is `7`."""
    whole = _WHOLE_NUMBER.fullmatch(subject)
    return whole[1] if whole else subject.casefold()


def id_pattern(subject: str) -> str:
    """What the IDs of one study have in common: `P017` is `P0`."""
    return re.sub(r"\d+", "0", subject)


def find(name: str, columns: Collection[str]) -> str | None:
    """The column that `name` means: itself, or the only one that differs in case or spacing."""
    if name in columns:
        return name
    alike = [column for column in columns if key(column) == key(name)]
    return alike[0] if len(alike) == 1 else None


def matching(patterns: Iterable[str], columns: Collection[str]) -> list[str]:
    """The columns whose key is one of `patterns`, in the order of the patterns."""
    found: dict[str, None] = {}
    keys = [*map(key, columns)]
    for pattern in patterns:
        found.update(dict.fromkeys(compress(columns, map(re.compile(pattern).fullmatch, keys))))
    return list(found)


def is_identifying(column: str) -> bool:
    """Whether the name says that the column tells who a person is."""
    return bool(_IDENTIFYING.fullmatch(key(column)))


def listed(items: Iterable[object], most: int = 8) -> str:
    """The first few items, for a message."""
    texts = [str(item) for item in items]
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def joined_with_and(words: Sequence[str], most: int | None = None) -> str:
    if most and len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1} others"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def censoring_column(marker: str) -> str:
    """The column of a tidy table that says "above" or "below" where a value is only a bound."""
    return f"{marker}_censored"
