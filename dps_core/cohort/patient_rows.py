"""Finding a model's variables in a file of patients, and the values that cannot be right."""

import re
from collections import abc
from collections.abc import Collection, Sequence

import numpy as np

from dps_core.cohort import diagnoses
from dps_core.cohort.cohort import ONSET_COLUMNS, Cohort, Covariate, Marker
from dps_core.cohort.conventions import with_conventions
from dps_core.cohort.guessing.layout import guess_layout
from dps_core.cohort.guessing.time import guess_time, time_candidates
from dps_core.cohort.mapping import Mapping, Question
from dps_core.cohort.names import find, is_setting, key, label_key, listed
from dps_core.cohort.presets import preset_named
from dps_core.cohort.quality import Finding
from dps_core.cohort.rows.loading import load_rows, logical_header
from dps_core.cohort.rows.rows import Rows
from dps_core.cohort.rows.subjects import ONLY_PATIENT
from dps_core.cohort.scales import known_scale
from dps_core.cohort.tables.columns import DecimalMarks, Mask
from dps_core.cohort.tables.sources import Source, open_table
from dps_core.cohort.visits.assemble import text_column
from dps_core.cohort.visits.measurements import Measurements, columns_behind, ingredients
from dps_core.cohort.visits.visits import Measured, Visits
from dps_core.errors import InputError
from dps_core.records import Floats

Variable = Marker | Covariate
Ranges = abc.Mapping[str, tuple[float, float]]
Values = abc.Mapping[str, tuple[float, ...]]

_FAR = 20  # times: less than the 100 or 1,000 between two units, more than any disease does
_LATEST_ENTRY = 30.0  # years: a first visit later than this is an age, not a time since entry
_DECIMAL_COMMA = re.compile(r"[-+<>= ]*(\d*,(\d\d?|\d{4,})|0,\d{3})")
_POINTED = re.compile(r"[-+<>= ]*\d*\.\d+")
_EITHER_MARK = re.compile(r"[-+<>= ]*[1-9]\d{0,2}[.,]\d{3}")


def column_of(variable: Variable, header: Collection[str]) -> str | None:
    """The column with a variable's name, its label, or another name of the same bounded scale."""
    titles = [variable.name, variable.label, f"{variable.label} ({variable.unit})"]
    for title in titles if variable.label else titles[:1]:
        if found := find(title, header):
            return found
        if twins := [name for name in header if key(name) == key(title)]:
            raise InputError(
                f"The columns {listed(twins)} could each be {variable.name}. Keep one."
            )
    scale = known_scale(variable.name)
    if not scale or scale.upper is None or scale.label != variable.label:
        return None
    alike = [name for name in header if (other := known_scale(name)) and other.label == scale.label]
    return alike[0] if len(alike) == 1 else None


def load_patient_rows(
    source: Source, variables: Sequence[Variable], stated: Mapping, study: Mapping | None = None
) -> tuple[Rows, Mapping]:
    """The rows of `source`. Its other columns are never read; with no variables, only times are.

    What the user `stated` outranks the conventions of the `study`, and those outrank a guess.
    """
    table = open_table(source, stated.sheet, stated.encoding)
    if not variables and study and study.shape == "measurements":
        study = study.changed(shape=None, parameter=None, value=None)
    given = with_conventions(stated, study, table.columns)
    if not variables:
        given = given.changed(
            shape=given.shape or "visits", diagnosis="", visit="", onset_age="", average=None
        )
    mapping = guess_layout(table, given, [variable.name for variable in variables])
    header = logical_header(table, mapping)
    names = [column_of(variable, header) or variable.name for variable in variables]
    wanted = columns_behind(names, header) + time_candidates(preset_named(mapping.preset), header)
    # How observation ended is what a forecast predicts, so it is never read.
    unexplained = set(header) - {*wanted, *mapping.role_columns, "exit", "exit_age", *ONSET_COLUMNS}
    if not mapping.subject and unexplained:  # one of which may tell several patients apart
        raise Question(f'There is no "subject" column among {listed(header, 12)}.', "subject")
    rows = load_rows(table, mapping, wanted, lenient=True)
    _settle_decimal_mark(rows)
    if rows.subjects.tolist() == [ONLY_PATIENT]:  # typed into a form, and not by the study
        mapping = mapping.changed(missing=stated.missing)
    if mapping.baseline_age and not stated.baseline_age and rows.varies(mapping.baseline_age):
        mapping = mapping.changed(age=mapping.baseline_age, baseline_age="")
    if study and (unused := [r for r in study.keep if find(r.column, header)]) and not given.keep:
        rows.notes.append(
            f"The model's cohort had only the rows with {listed(unused)}. Here every row is "
            "read. To filter them, give --keep."
        )
    mapping = guess_time(rows, mapping)
    if study and study.age_unit not in (None, "years") and mapping.age and not mapping.age_unit:
        rows.notes.append(f"Ages are read as years. For {study.age_unit}, give --age-unit.")
    return rows, mapping


def patients_with(rows: Rows, chosen: Mask) -> Mask:
    """For each subject, and last for the rows that have none, whether a row of theirs is chosen."""
    found = np.zeros(len(rows.subjects) + 1, bool)
    found[rows.subject[chosen]] = True
    return found


def _settle_decimal_mark(rows: Rows) -> None:
    """Most patients settle it, so that one `2,5` casts no doubt on everyone's `3.827`."""
    if rows.decimal.stated or "," not in rows.decimal.marks:
        return

    def having(pattern: re.Pattern[str]) -> Mask:
        found = np.zeros(len(rows), bool)
        for column in rows.columns.values():
            fits = np.array([bool(pattern.fullmatch(text)) for text in column.spellings], bool)
            found[column.rows[fits[column.codes]]] = True
        return found

    commas = patients_with(rows, having(_DECIMAL_COMMA))
    points = patients_with(rows, having(_POINTED)) & ~commas
    if points.any():
        mark, others = (".", commas) if points.sum() >= commas.sum() else (",", points)
        rows.decimal = DecimalMarks(frozenset(mark), stated=True)
        reason = "its decimal mark is not the file's, so a number such as 3.827 is in doubt"
        rows.drop(others[rows.subject] & having(_EITHER_MARK), reason, fault=True)


def unused_clocks(rows: Rows, mapping: Mapping) -> list[str]:
    """Offsets or dates that were passed over, though no subject's ages show that this is right."""
    if not mapping.age or mapping.time or mapping.date or rows.varies(mapping.age):
        return []
    preset = preset_named(mapping.preset)
    names = [name for role in ("time", "date") for name in preset.columns_for(role, rows.columns)]
    return [name for name in names if not rows.columns[name].is_among(["0", ""]).all()]


class PatientColumns:
    """A model's variables at each visit. What cannot be right is recorded as a fault."""

    def __init__(
        self,
        visits: Visits,
        mapping: Mapping,
        markers: Sequence[Marker],
        covariates: Sequence[Covariate],
        usual_ranges: Ranges,
        rare: Values,
    ) -> None:
        self.visits, self.mapping = visits, mapping
        self.usual_ranges, self.rare = usual_ranges, rare
        header = visits.rows.columns
        variables: list[Variable] = [*markers, *covariates]
        self.sources = {
            each.name: column_of(each, header)
            or (each.name if ingredients(each.name, header) else "")
            for each in variables
        }
        self.absent = [name for name, source in self.sources.items() if not source]
        scales = [*markers, *map(_scale_of, covariates)]
        expected = {self.sources[scale.name]: scale for scale in scales}
        self.measurements = Measurements(visits, mapping, expected)

    def marker(self, marker: Marker, levels: tuple[float, ...]) -> Measured:
        if not (source := self.sources[marker.name]):
            return Measured(self._blank, np.zeros(len(self.visits), np.int8))
        measured = self.measurements.of(source)[1]
        if len(levels) > 1:  # a level that the cohort lacked passes, but not a fraction of one
            steps = (measured.values - levels[0]) / np.diff(levels).min()
            between = (abs(steps - steps.round()) > 1e-6) & ~np.isin(measured.values, levels)
            reason = f"must be a level, such as {listed((f'{level:g}' for level in levels), 12)}"
            self._fault(marker.name, between, measured.values, reason)
        self._check_unit(marker, measured.values)
        return measured

    def covariate(self, covariate: Covariate) -> object:
        source = self.sources[covariate.name]
        if covariate.levels:
            return text_column(covariate.levels, self._levels(covariate, source))
        if not source:
            return self._blank
        scale, values = self.measurements.number_at_entry(source)
        self._check_unit(scale, values)
        return values

    def diagnosis(self, known: Sequence[str]) -> object:
        """No model stages by diagnosis, so one that is unknown or in conflict is only blank."""
        findings = self.visits.rows.findings
        before = len(findings)
        codes, labels, _ = diagnoses.read_diagnoses(self.visits, self.mapping)
        del findings[before:]
        meant = [diagnoses.same_diagnosis(label, known) for label in labels]
        if unknown := [label for label, same in zip(labels, meant, strict=True) if not same]:
            self.visits.rows.notes.append(
                f"Not among the model's diagnoses, so counted as blank: {listed(unknown)}."
            )
        return text_column(meant, codes)

    @property
    def _blank(self) -> Floats:
        return np.full(len(self.visits), np.nan)

    def _levels(self, covariate: Covariate, source: str) -> Floats:
        if not source:
            return self._blank
        labels, found = self.measurements.level_at_entry(source)
        position = {label_key(level): i for i, level in enumerate(covariate.levels)}
        known = np.array([*(position.get(label_key(label), np.nan) for label in labels), np.nan])
        codes = np.nan_to_num(found, nan=-1).astype(int)
        # A patient from another hospital is no mistake: theirs counts as the cohort's average.
        unknown = (codes >= 0) & np.isnan(known[codes]) & (not is_setting(covariate.name))
        reason = f"must be one of {listed(covariate.levels, 12)}"
        self._fault(covariate.name, unknown, np.array([*labels, ""], object)[codes], reason)
        return known[codes]

    def _check_unit(self, marker: Marker, values: Floats) -> None:
        if usual := self.usual_ranges.get(marker.name):
            usually = f"{usual[0]:g} to {usual[1]:g} {marker.unit}".strip()
            reason = f"far from the model's cohort ({usually}), so check its unit"
            far = implausible(marker, usual, values)
            far[far] = ~np.isin(_magnitudes(values[far]), self.rare.get(marker.name, ()))
            self._fault(marker.name, far, values, reason)

    def on_another_clock(self, time_is_age: bool) -> Mask:
        """The first visits whose age looks like a time since entry, or the reverse."""
        ages, first = self.visits.age, np.diff(self.visits.subject, prepend=-1) != 0
        odd = first & _odd_entry(ages, self.usual_ranges.get("age", (0, 0))[0], time_is_age)
        return odd & ~np.isin(_magnitudes(ages), self.rare.get("age", ()))

    def _fault(self, name: str, faulty: np.ndarray, values: np.ndarray, reason: str) -> None:
        if faulty.any():
            rows = np.flatnonzero(np.append(faulty, False)[self.visits.of_row])
            shown = [
                v if isinstance(v, str) else f"{v:g}" for v in values[self.visits.of_row[rows]]
            ]
            finding = Finding("cell blanked", reason, rows, name, np.array(shown, object), True)
            self.visits.rows.findings.append(finding)


def _scale_of(covariate: Covariate) -> Marker:
    """A covariate has the range of a known scale if the cohort's values agreed with it."""
    scale = known_scale(covariate.name)
    if scale and scale.label == covariate.label:
        return scale
    return Marker(name=covariate.name, unit=covariate.unit)


def implausible(marker: Marker, usual: tuple[float, float], values: Floats) -> Mask:
    """Which `values` cannot be on the scale of a cohort that nearly all lay within `usual`."""
    low, high = usual
    if marker.lower is not None and marker.upper is not None:
        # Any score of the scale is possible, but not one that was rescaled to 0–1.
        return (low >= 5) & (values > 0) & (values < 1) & (values * 2 % 1 > 0)
    if high < 0:
        return implausible(Marker(name=marker.name), (-high, -low), -values)
    span = (high - low) or abs(high) or 1.0
    if low >= 0 and high <= 1 and span > 0.5:  # a proportion
        return (values < -1) | (values > 2.5)
    if low <= 0:
        return (values < low - _FAR * span) | (values > high + _FAR * span)
    # The wider a marker ranges, the further its tail may reach.
    too_large = values > high * np.clip(2 * high / low, 4, 1.5 * _FAR)
    near_zero = high > 5 * _FAR * low or (high <= 1.5 and high > 4 * low)
    too_small = (values > 0) & (values < low / _FAR) & (not near_zero)
    # A correction or a blank subtracted can take a result just below zero; -1 is a missing code.
    slack = 0 if low > span / 4 else max(low, span / 10)
    negative = (values < -slack) | ((values <= -max(low, 1)) & (values % 1 == 0))
    return too_large | too_small | negative | ((values <= 0) & (low >= 100))


def rare_magnitudes(cohort: Cohort, usual_ranges: Ranges) -> dict[str, tuple[float, ...]]:
    """The signed powers of ten at which a cohort's own values look as if in another unit.

    A model keeps them, so that it refuses none of its own subjects.
    """
    ages = cohort.visits.drop_duplicates("subject")["age"].to_numpy(float)
    odd = {"age": ages[_odd_entry(ages, usual_ranges["age"][0], cohort.time_is_age)]}
    for scale in [*cohort.markers, *map(_scale_of, cohort.covariates)]:
        if usual := usual_ranges.get(scale.name):
            values = cohort.visits[scale.name].to_numpy(float)
            odd[scale.name] = values[implausible(scale, usual, values)]
    return {name: tuple(np.unique(_magnitudes(v)).tolist()) for name, v in odd.items() if len(v)}


def _odd_entry(ages: Floats, youngest: float, time_is_age: bool) -> Mask:
    if not time_is_age:
        return ages > _LATEST_ENTRY
    return ages <= max(0, min(youngest / 3, youngest - 15))


def _magnitudes(values: Floats) -> Floats:
    return np.sign(values) * 10 ** np.floor(np.log10(np.where(values == 0, 1, abs(values))))
