"""A validation as tables, for the card and for `dps validate`."""

import pandas as pd

from dps_core.figures.chances import whole_percent
from dps_core.figures.numbers import interval, number
from dps_core.figures.sections import Table
from dps_core.model.evidence import DiagnosisAccuracy, ForecastError, Validation

_SPLITS = {
    "horizon": ("Forecast error by horizon", "Years ahead"),
    "visits": ("Forecast error by the number of visits known", "Visits known"),
    "sex": ("Forecast error by sex", "Sex"),
    "age": ("Forecast error by age at entry", "Age"),
}
_GROUPS = {"all": "Everyone", "horizon": "Ahead: {}", "sex": "Sex: {}", "age": "Age: {}"}


def forecast_table(validation: Validation) -> Table:
    rows = [
        {"Marker": each.marker, **_errors(each), "Against the last value": _verdict(each)}
        for each in validation.errors
        if each.by == "all"
    ]
    caption = (
        "Each subject's later visits were forecast from their first one, two and four. Errors are "
        "mean absolute errors in the marker's units; lower is better. A band should hold about "
        "the share of results that it names, or more if the marker is a whole score. A lead is "
        "clear when its 90% interval leaves out zero."
    )
    return Table("Forecast error", pd.DataFrame(rows), caption)


def split_tables(validation: Validation, *splits: str) -> list[Table]:
    tables = []
    for by in splits:
        title, column = _SPLITS[by]
        rows = [
            {"Marker": each.marker, column: each.group, **_errors(each)}
            for each in validation.errors
            if each.by == by
        ]
        tables += [Table(title, pd.DataFrame(rows))] if rows else []
    return tables


def diagnosis_tables(validation: Validation) -> list[Table]:
    titles = {
        "now": "Diagnosis today, from the markers alone",
        "later": "Diagnosis at later visits, given the diagnosis so far",
    }
    caption = (
        "AUC is the mean over pairs of diagnoses: 0.5 is chance and 1 is perfect. Balanced "
        "accuracy is the mean share of each diagnosis that was named rightly. The calibration gap "
        "is the mean distance between predicted and observed rates; chance alone widens it in a "
        "small group."
    )
    return [
        Table(title, pd.DataFrame(rows), caption * (when == "now"))
        for when, title in titles.items()
        if (rows := [_diagnosis(each) for each in validation.diagnoses if each.when == when])
    ]


def conversion_tables(validation: Validation) -> list[Table]:
    rows = [
        {
            "Reaching": each.diagnosis,
            "Within": f"{each.years:g} years",
            "At risk": f"{each.subjects:,}",
            "Converted": f"{each.converted:,}",
            "Left earlier": f"{each.censored:,}",
            "AUC (90% interval)": f"{each.auc:.3f} ({interval(*each.auc_interval, 2)})",
            **{f"AUC, {name}": f"{area:.3f}" for name, area in each.rivals.items()},
            "Predicted": _rate(each.calibration, "predicted"),
            "Observed": _rate(each.calibration, "observed"),
        }
        for each in validation.conversions
    ]
    caption = (
        "From the first two visits, for subjects who had not yet reached that diagnosis or a worse "
        "one. Subjects who left earlier, through death too, are censored: the AUC weighs the "
        "others to stand for them, and observed rates are Kaplan–Meier estimates."
    )
    return [Table("Predicted conversions", pd.DataFrame(rows), caption)] if rows else []


def all_tables(validation: Validation) -> list[Table]:
    return [
        forecast_table(validation),
        *split_tables(validation, *_SPLITS),
        *diagnosis_tables(validation),
        *conversion_tables(validation),
    ]


def _errors(error: ForecastError) -> dict[str, str]:
    return {
        "Subjects": f"{error.subjects:,}",
        "Model": number(error.model),
        "Last value": number(error.last_value),
        "Mixed model": number(error.mixed_model),
        "50% band held": whole_percent(error.coverage_50),
        "90% band held": whole_percent(error.coverage_90),
    }


def _verdict(error: ForecastError) -> str:
    if not error.beats_last_value:
        return "No better"
    return "Better" if error.gain[0] > 0 else "Better, but not clearly"


def _diagnosis(accuracy: DiagnosisAccuracy) -> dict[str, str]:
    unchanged = {"That of “no change”": number(accuracy.unchanged_accuracy, 3)}
    return {
        "Group": _GROUPS[accuracy.by].format(accuracy.group),
        "Subjects": f"{accuracy.subjects:,}",
        "AUC": number(accuracy.auc, 3),
        "Balanced accuracy": number(accuracy.balanced_accuracy, 3),
        **(unchanged if accuracy.when == "later" else {}),
        "Calibration gap": f"{100 * accuracy.calibration_error:.1f} points",
    }


def _rate(groups: tuple, which: str) -> str:
    total = sum(group.count * getattr(group, which) for group in groups)
    return whole_percent(total / sum(group.count for group in groups))
