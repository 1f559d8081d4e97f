"""Which event, if any, each label of a status column stands for."""

import re

import numpy as np

from dps_core.cohort.diagnoses import cell_labels
from dps_core.cohort.event_names import (
    DEATH,
    UNNAMED,
    death_from,
    event_named,
    is_death,
    is_unnamed,
)
from dps_core.cohort.mapping import Mapping
from dps_core.cohort.names import key, label_key
from dps_core.cohort.rows.codes import NO_ANSWER
from dps_core.cohort.rows.rows import Rows
from dps_core.cohort.tables.numerals import parse_numeral
from dps_core.records import Floats

UNKNOWN = "unknown"
ALIVE, CENSORED = "(is|still)?alive|survived", "(is)?censored|cnsr"  # yes means no event
EITHER_WAY = "(os)?(cens(or|oring)?)|oscnsr|(surv(ival)?|vital)(status)?"  # studies differ

_NONE = re.compile(
    r"0|no?|false|none|noevent|eventfree|(still)?(alive|living)(andwell|at.+)?|not(dead|deceased)"
    r"|(right|admin.*)?censor(ed|ing)?|ongoing|active|(still)?(in|on)(study|followup)"
    r"|(study)?complete[dr]?(the)?(study|followup|protocol|trial)?|endof(study|followup|trial)"
    r"|studyend(ed)?"
)
_LEFT = re.compile(
    r"lost(to)?(followup|fu|contact)?|losstofollowup|ltfu?|(consent|subject|patient)?withdr[ae]w.*"
    r"|drop(ped)?out|discontinued|moved(away)?|emigrat(ed|ion)|relocated|transferred(out)?"
)
_HAPPENED = re.compile(r"1|y(es)?|true")
_DIED = re.compile(r"death|dead|died|deceased|dth|dod|mortality|expired")
_CAUSE = re.compile(r"cause|^cod$")
_NOT_APPLICABLE = re.compile(r"n/?a|(in|not)applicable")
_NUMBERED = re.compile(r"^\d+\s*[:=.)-]\s*(?=[^\W\d])")  # as in 1:DECEASED


def says_died(label: str) -> bool:
    return bool(_DIED.fullmatch(_word(label)))


def says_left(label: str) -> bool:
    return bool(_LEFT.fullmatch(_word(label)))


def gives_causes(labels: list[str], name: str, when: str) -> bool:
    """Whether the events in the column `name` are causes of death."""
    if _CAUSE.search(key(name)):
        return event_named(name, when) == DEATH
    words = [*map(_word, labels)]
    plain = any(_DIED.fullmatch(w) or _NONE.fullmatch(w) or _HAPPENED.fullmatch(w) for w in words)
    return is_death(when) and not plain and not all(map(parse_numeral, labels))


def meanings(rows: Rows, mapping: Mapping, when: str) -> tuple[Floats, dict[str, str | None]]:
    """Each status cell's position among the labels, and each label's event; None if unknown."""
    name = str(mapping.exit)
    codes, labels = cell_labels(rows, name, {})
    stated = {_code_key(code): kind for code, kind in mapping.exit_codes.items()}
    stated |= {
        _code_key(label): stated[code]
        for code, label in rows.columns[name].value_labels.items()
        if code in stated
    }
    of_unknown = stated.pop(UNKNOWN, None)  # which says nothing about the other labels
    meant = _of_labels(labels, stated, name, when)
    if (unknown := _says_unknown(rows, name) & np.isnan(codes)).any():
        # A vital status that is unknown is censoring. An unknown way of leaving may be a death.
        vital = is_death(when) or not {*meant.values()} - {"", None, DEATH}
        censors = vital and name != "exit" and not (_CAUSE.search(key(name)) and not is_death(when))
        meant[UNKNOWN] = "" if of_unknown is None and censors else of_unknown
        codes = np.where(unknown, len(labels), codes)
    if gives_causes(labels, name, when):
        meant = {label: kind and death_from(kind) for label, kind in meant.items()}
    return codes, meant


def _of_labels(
    labels: list[str], stated: dict[str, str], name: str, when: str
) -> dict[str, str | None]:
    yes = [label for label in labels if _HAPPENED.fullmatch(_word(label))]
    no = [label for label in labels if _NONE.fullmatch(_word(label))]
    is_flag = len(yes) + len(no) == len(labels)
    if yes and not stated:
        if is_flag and no and re.fullmatch(f"{ALIVE}|{CENSORED}", key(name)):
            kind = DEATH if re.fullmatch(ALIVE, key(name)) else event_named(when)
            return {label: "" if label in yes else kind for label in labels}
        if re.fullmatch(f"{ALIVE}|{CENSORED}|{EITHER_WAY}", key(name)):
            return dict.fromkeys(labels)
    deaths = [*filter(says_died, labels)]

    def meaning(label: str) -> str | None:
        if _code_key(label) in stated:
            kind = stated[_code_key(label)]
            return "" if _NONE.fullmatch(key(kind)) else kind
        if label in no:
            return ""
        if stated or (parse_numeral(label) and not is_flag):
            return None
        if is_flag:
            return event_named(name, when, otherwise=UNNAMED if is_unnamed(name) else name)
        # A tidy file's own word is kept, unless it has several for one thing.
        return DEATH if label in deaths and (name != "exit" or len(deaths) > 1) else label

    meant = {label: meaning(label) for label in labels}
    # Whoever leaves can still die. As a competing event, leaving would lower that risk.
    left = [*filter(says_left, labels)]
    if not stated and name != "exit" and any(meant[label] for label in {*labels} - {*left}):
        meant |= dict.fromkeys(left, "")
    return meant


def _says_unknown(rows: Rows, name: str) -> np.ndarray:
    column = rows.columns[name]
    texts = [column.value_labels.get(text, text) for text in column.spellings]
    said = [bool(NO_ANSWER.fullmatch(t)) and not _NOT_APPLICABLE.fullmatch(key(t)) for t in texts]
    return np.array(said, bool)[column.codes]


def _word(label: str) -> str:
    return key(_NUMBERED.sub("", label))


def _code_key(code: str) -> str:
    numeral = parse_numeral(code)
    return f"{numeral.value:.15g}" if numeral else label_key(code)
