"""Each visit's diagnosis, and the order of diagnoses from least to most affected."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dps_core.cohort.mapping import Mapping, Question
from dps_core.cohort.names import key, label_key, listed
from dps_core.cohort.presets import preset_named
from dps_core.cohort.rows.codes import NO_ANSWER
from dps_core.cohort.rows.rows import Rows
from dps_core.cohort.tables.numerals import BLANK_WORDS, parse_numeral
from dps_core.cohort.visits.times import OLDEST
from dps_core.cohort.visits.visits import Visits
from dps_core.records import Floats

BEFORE_ONSET, AFTER_ONSET = "Not diagnosed", "Diagnosed"
MOST_DIAGNOSES = 20

_STAGES = (
    "cn|nl|n|nd|nc|cu|hc|ctl|ctrl|normal(cognition|control)?|(healthy)?controls?|healthy"
    "|cognitively(normal|unimpaired)|unimpaired|nondemented|nodementia|notdiagnosed",
    "smc|scd|sci|subjective.*",
    "impaired,?notmci|preclinical",
    "emci|earlymci",
    "mci|mildcognitiveimpairment|cind|prodromal",
    "lmci|latemci",
    "mild(ad|dementia)?",
    "ad|dementia|demented|dem|alzheimer’?s?(disease|dementia)?|addementia|probablead"
    "|pd|parkinson’?s?(disease)?|diagnosed",
    "moderate(ad|dementia)?",
    "severe(ad|dementia)?",
)
_BLANK_LABELS = BLANK_WORDS - {"nd"}  # "not done" for a test, but "not demented" for a person
_TRANSITION = re.compile(r"(.+?)\s*(?:\sto\s|->|→)\s*(.+)", re.IGNORECASE)


def stage_of(label: str) -> int | None:
    """A label's rank among those whose meaning is common knowledge."""
    return next((i for i, names in enumerate(_STAGES) if re.fullmatch(names, key(label))), None)


def cell_labels(rows: Rows, name: str, renamed: dict[str, str]) -> tuple[Floats, list[str]]:
    """Each cell's position among the column's labels, whose case and spacing do not count."""
    column = rows.columns[name]
    renamed = {text.casefold(): label for text, label in (column.value_labels | renamed).items()}
    texts = []
    for text in column.spellings:
        if (numeral := parse_numeral(text)) and not numeral.censoring:
            text = f"{numeral.value:.15g}"
        texts.append(
            renamed.get(text.casefold(), unicodedata.normalize("NFC", " ".join(text.split())))
        )
    uses: Counter[str] = Counter()
    for text, count in zip(texts, np.bincount(column.codes, minlength=len(texts)), strict=True):
        uses[text] += count
    usual: dict[str, str] = {}
    for text in sorted(uses, key=lambda text: (-uses[text], text)):
        if uses[text] and text.casefold() not in _BLANK_LABELS and not NO_ANSWER.fullmatch(text):
            usual.setdefault(label_key(text), text)
    labels = sorted(usual.values())
    position = {label_key(label): i for i, label in enumerate(labels)}
    codes = np.array([position.get(label_key(text), np.nan) for text in texts], float)
    return codes[column.codes], labels


def diagnosis_cells(rows: Rows, mapping: Mapping) -> tuple[Floats, list[str]]:
    """As `cell_labels`, with a transition such as "MCI to Dementia" read as its later state."""
    name, preset = str(mapping.diagnosis), preset_named(mapping.preset)
    renamed = preset.diagnosis_labels | preset.diagnosis_codes.get(key(name), {})
    rows.blank_codes(name, mapping)
    spellings = rows.columns[name].spellings
    states = {text.casefold() for text in spellings}
    later = {
        text: renamed.get(parts[2], parts[2])
        for text in spellings
        if (parts := _TRANSITION.fullmatch(text))
        and all(stage_of(part) is not None or part.casefold() in states for part in parts.groups())
        and key(parts[1]) not in ("mild", "moderate")  # "mild to moderate" is one state
    }
    return cell_labels(rows, name, renamed | later)


class Onsets(NamedTuple):
    """At each visit, of its subject."""

    age: Floats  # at diagnosis; for one who had none, perhaps when that was last known
    ever: Floats  # 1 or 0, or NaN if that or the age at diagnosis is unknown


def read_diagnoses(visits: Visits, mapping: Mapping) -> tuple[Floats, list[str], Onsets | None]:
    """Each visit's position among the labels (NaN if it has none), the labels, and any onsets."""
    if mapping.onset_age:
        onsets = _read_onsets(visits, mapping)
        return onsets.ever * (visits.age >= onsets.age - 1e-3), [BEFORE_ONSET, AFTER_ONSET], onsets
    if not mapping.diagnosis:
        return np.full(len(visits), np.nan), [], None
    cells, labels = diagnosis_cells(visits.rows, mapping)
    return visits.merged(mapping.diagnosis, cells).values, labels, None


def _read_onsets(visits: Visits, mapping: Mapping) -> Onsets:
    """Without a flag, everyone who has an age at onset was diagnosed."""

    def of_subjects(name: str, cells: Floats) -> Floats:
        return visits.at_entry(visits.merged(name, cells).values, name, cells)

    name = str(mapping.onset_age)
    visits.rows.blank_codes(name, mapping)
    ages = visits.cell_numbers(name)[0]
    impossible = (ages <= 0) | (ages > OLDEST)
    visits.rows.report_cells(name, impossible, "an impossible age")
    onset = of_subjects(name, np.where(impossible, np.nan, ages))
    if not mapping.onset_flag:
        return Onsets(onset, 1.0 * ~np.isnan(onset))
    visits.rows.blank_codes(mapping.onset_flag, mapping)
    column = visits.rows.columns[mapping.onset_flag]
    yes, no = column.is_among(["1", "yes", "y", "true"]), column.is_among(["0", "no", "n", "false"])
    if not (yes | no | column.is_among([""])).all():
        raise Question(f"{mapping.onset_flag} must hold 1 and 0, or yes and no.", "onset_flag")
    ever = of_subjects(mapping.onset_flag, np.where(yes, 1.0, np.where(no, 0.0, np.nan)))
    return Onsets(onset, np.where((ever == 1) & np.isnan(onset), np.nan, ever))


def known_order(labels: Sequence[str]) -> list[str] | None:
    """The order of `labels`, if their meaning alone gives it."""
    stages = [stage_of(label) for label in labels]
    if len(labels) > 1 and (None in stages or len(set(stages)) < len(stages)):
        return None
    return sorted(labels, key=lambda label: stage_of(label) or 0)


def stated_order(labels: Sequence[str], stated: Sequence[str]) -> list[str]:
    """`labels` in the user's order, which must place them all."""
    position = {label.casefold(): i for i, label in enumerate(stated)}
    unplaced = [label for label in labels if label.casefold() not in position]
    if not unplaced:
        return sorted(labels, key=lambda label: position[label.casefold()])
    if known_order(stated) == list(stated) and (order := known_order(labels)):
        return order
    raise Question(f"The order of diagnoses leaves out {listed(unplaced)}.", "diagnoses")


def order_from_markers(
    labels: Sequence[str], codes: Floats, visits: Visits, markers: Sequence[Floats]
) -> list[str]:
    """`labels` by how far their visits lie along the direction in which subjects change."""
    severity, counts = np.zeros((2, len(visits)))
    for values in markers:
        seen = np.flatnonzero(~np.isnan(values))
        standard = (values[seen] - values[seen].mean()) / values[seen].std()
        steps = np.diff(standard)[np.diff(visits.subject[seen]) == 0]
        severity[seen] += standard * (steps.mean() if len(steps) else 0.0)
        counts[seen] += 1

    def mean_severity(label: str) -> float:
        chosen = codes == labels.index(label)
        return severity[chosen].sum() / max(counts[chosen].sum(), 1)

    order = sorted(labels, key=mean_severity)
    # Labels whose meaning is known keep their order, in the places that the data give them.
    known = [label for label in order if stage_of(label) is not None]
    by_meaning = iter(sorted(known, key=lambda label: stage_of(label) or 0))
    return [next(by_meaning) if label in known else label for label in order]


def same_diagnosis(label: str, diagnoses: Sequence[str]) -> str | None:
    """The one of a model's `diagnoses` that `label` means: "Dementia" for "dementia", CN for NL."""
    alike = [other for other in diagnoses if other.casefold() == label.casefold()]
    if not alike and (stage := stage_of(label)) is not None:
        alike = [other for other in diagnoses if stage_of(other) == stage]
        alike = [other for other in alike if _is_parkinsons(other) == _is_parkinsons(label)]
    return alike[0] if len(alike) == 1 else None


def _is_parkinsons(label: str) -> bool:
    return key(label).startswith(("pd", "parkinson"))
