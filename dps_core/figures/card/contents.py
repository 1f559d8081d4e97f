"""The card's sections, and a validation's tables, which `dps validate` prints too."""

from collections.abc import Mapping, Sequence
from functools import partial

import pandas as pd

from dps_core.evaluation.validation import NO_FORECASTS
from dps_core.figures import theme
from dps_core.figures.card import text
from dps_core.figures.fit_blocks import cohort_blocks
from dps_core.figures.numbers import decimals_for, interval, number, whole_percent
from dps_core.figures.panels import in_panel, panel_figure
from dps_core.figures.predictive_check import predictive_check_blocks
from dps_core.figures.sections import Block, Chart, Notice, Section, Table
from dps_core.figures.theme import BLUE, FAINT, MUTED, ORANGE, plain
from dps_core.model.base import ProgressionModel
from dps_core.model.evidence import DiagnosisAccuracy, ForecastError, RiskGroup, Validation

_SHARE_AXIS = {"range": [-0.03, 1.03], "tickformat": ".0%", "dtick": 0.2}
_METHODS = {
    "model": ("This model", BLUE, "solid"),
    "last_value": ("Last value", MUTED, "dot"),
    "mixed_model": ("Linear mixed model", ORANGE, "dash"),
}

_INDEPENDENCE = {
    "compared": "By a comparison of their visits, no subject is in the model's cohort too.",
    "stated": "Whoever added it stated that no subject is in the model's cohort too.",
    "unknown": "Nobody has checked or stated that it shares no subject with the model's cohort. "
    "If it does, these results flatter the model.",
}
_VERDICTS = {"better": "Better", "level": "Level", "worse": "Worse", "unknown": "No interval"}
_SPLITS = {
    "horizon": ("Forecast error by horizon", "Years ahead"),
    "visits": ("Forecast error by the number of visits known", "Visits known"),
    "sex": ("Forecast error by sex", "Sex"),
    "age": ("Forecast error by age at entry", "Age"),
}
_GROUPS = {"all": "Everyone", "horizon": "Ahead: {}", "sex": "Sex: {}", "age": "Age: {}"}


def card_sections(model: ProgressionModel) -> list[Section]:
    """A summary, each validation, the predictive check, and what was fitted."""
    sections = [Section("summary", "Summary", lambda: _summary(model))]
    for each in text.validations_of(model):
        title = "Cross-validation" if each.folds else f"On {each.cohort or 'another cohort'}"
        sections.append(Section(f"evidence-{each.key}", title, partial(_evidence, model, each)))
    if model.capabilities.forecasts and not model.why_not_for_staging:
        check = partial(predictive_check_blocks, model)
        sections.append(Section("check", "Predictive check", check))
    return [*sections, Section("origin", "What was fitted", lambda: cohort_blocks(model))]


def _summary(model: ProgressionModel) -> list[Block]:
    summary = model.cohort
    validations = [text.labelled(model, each) for each in text.validations_of(model)]
    ages = " Nearly all entered at ages {:g} to {:g}.".format(*summary.entry_ages)
    followed = f" A tenth were followed for over {summary.follow_up:g} years."
    blocks: list[Block] = [
        f"{text.origin(model)}{ages * summary.time_is_age}{followed * (summary.follow_up > 0)} "
        "Do not trust the model for patients unlike them.",
        *(Notice(each, "warning") for each in (model.why_not_for_staging, *model.findings) if each),
        *_subtypes(model),
    ]
    if not model.capabilities.forecasts:
        return [*blocks, Notice(NO_FORECASTS)]
    if not validations:
        return [*blocks, Notice(text.NOT_VALIDATED, "warning")]
    blocks += map(_verdict_notice, validations)
    if all(each.folds for each in validations):
        blocks.append(Notice("Not tested on another cohort, where accuracy is usually lower."))
    first = validations[0]
    return [*blocks, forecast_table(first), *conversion_tables(first), *event_tables(first)]


def _subtypes(model: ProgressionModel) -> list[Table]:
    if not (shares := model.subtype_shares):
        return []
    rows = {
        "Subtype": [f"Subtype {g + 1}" for g in range(len(shares))],
        "Share": [*map(whole_percent, shares)],
        "Order of the markers": model.subtype_descriptions,
    }
    caption = (
        "A patient gets a chance of each, and their results are averaged over those chances. "
        "Subtypes were inferred from the cohort itself, so no validation can test them against a "
        "known answer. Early and late in the disease they cannot be told apart."
    )
    return [Table("Subtypes", pd.DataFrame(rows), caption)]


def _verdict_notice(validation: Validation) -> Notice:
    verdicts = [each.verdict for each in validation.overall]
    said = partial(Notice, text.verdict(validation), points=validation.failed_folds)
    may_overlap = not validation.folds and validation.independence == "unknown"
    if "worse" in verdicts or validation.failed_folds or may_overlap:
        return said("warning")
    return said("good" if verdicts.count("better") > len(verdicts) / 2 else "info")


def _evidence(model: ProgressionModel, validation: Validation) -> list[Block]:
    method = "Each fold repeats the whole fit without the subjects that it is tested on."
    if not validation.folds:
        method = (
            f"The model is used as it stands. {_INDEPENDENCE[validation.independence]} "
            "The baselines are cross-validated in this cohort, which favours them."
        )
    labelled = text.labelled(model, validation)
    return [
        _verdict_notice(labelled),
        " ".join([method, *validation.notes]),
        forecast_table(labelled),
        *_error_charts(model, validation),
        *diagnosis_tables(validation),
        *conversion_tables(validation),
        *event_tables(validation),
        *_calibration_charts(validation),
        *split_tables(labelled, *_SPLITS),
    ]


def _error_charts(model: ProgressionModel, validation: Validation) -> list[Chart]:
    by_horizon = [each for each in validation.errors if each.by == "horizon"]
    markers = [each for each in model.markers if any(e.marker == each.name for e in by_horizon)]
    if not markers:
        return []
    figure = panel_figure([marker.title for marker in markers], "Years ahead")
    for index, marker in enumerate(markers):
        errors = [each for each in by_horizon if each.marker == marker.name]
        for field, (name, colour, dash) in _METHODS.items():
            figure.add_scatter(
                x=[plain(each.group.removesuffix(" years")) for each in errors],
                y=[getattr(each, field) for each in errors],
                name=name,
                mode="lines+markers",
                line={"color": colour, "dash": dash},
                showlegend=index == 0,
                **in_panel(index),
            )
    figure.update_xaxes(matches=None, tickangle=0, tickfont_size=11)
    figure.update_yaxes(rangemode="tozero", title_text="Mean absolute error")
    return [Chart("error-by-horizon", "Error by horizon", figure, "Lower is better.")]


def _calibration_charts(validation: Validation) -> list[Chart]:
    titles = {"now": "Diagnosis today", "later": "Diagnosis at later visits"}
    panels: dict[str, Mapping[str, Sequence[RiskGroup]]] = {
        titles[each.when]: each.calibration for each in validation.diagnoses if each.by == "all"
    }
    if longest := {each.diagnosis: each for each in validation.conversions}:
        horizons = " or ".join(sorted({f"{each.years:g}" for each in longest.values()}))
        curves = {name: each.calibration for name, each in longest.items()}
        panels[f"Conversion within {horizons} years"] = curves
    if events := validation.events:
        curves = {f"From year {each.landmark:g}": each.calibration for each in events}
        panels[f"{events[0].event.capitalize()} within {events[0].years:g} years"] = curves
    if not panels:
        return []
    figure = panel_figure(list(panels), "Predicted", ["Observed"] * len(panels))
    colours = theme.diagnosis_colours(list(dict.fromkeys(n for p in panels.values() for n in p)))
    named: set[str] = set()
    for index, panel in enumerate(panels.values()):
        ideal = {"line": {"color": FAINT, "dash": "dot"}, "showlegend": False, "hoverinfo": "skip"}
        figure.add_scatter(x=[0, 1], y=[0, 1], mode="lines", **ideal, **in_panel(index))
        for name, groups in panel.items():
            figure.add_scatter(
                x=[group.predicted for group in groups],
                y=[group.observed for group in groups],
                customdata=[group.count for group in groups],
                name=plain(name),
                mode="lines+markers",
                line={"color": colours[name], "width": 1.5},
                showlegend=name not in named,
                hovertemplate="Predicted %{x:.0%}, observed %{y:.0%} of %{customdata:,}",
                **in_panel(index),
            )
        named.update(panel)
    figure.update_xaxes(_SHARE_AXIS).update_yaxes(_SHARE_AXIS)
    caption = (
        "Each point is a group of similar predictions. On the dotted line, what was predicted "
        "happened exactly that often."
    )
    return [Chart("calibration", "Calibration of the probabilities", figure, caption)]


def forecast_table(validation: Validation) -> Table:
    rows = [
        {"Marker": each.marker, **_errors(each), "Against the stronger baseline": _verdict(each)}
        for each in validation.overall
    ]
    caption = (
        "Each subject's later visits were forecast from their first one, two and four. Errors are "
        "mean absolute errors in the marker's units; lower is better. A band should hold about "
        "the share of results that it names, or more if the marker is a whole score. The last "
        "column has the model's error less that of the stronger baseline, with its 90% interval. "
        "They are level unless that leaves out zero."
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
            **{f"AUC, {name}": f"{area:.3f}" for name, area in each.baselines.items()},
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


def event_tables(validation: Validation) -> list[Table]:
    if not (events := validation.events):
        return []
    rows = [
        {
            "From year": f"{each.landmark:g}",
            "At risk": f"{each.subjects:,}",
            "Events": f"{each.events:,}",
            "Left earlier": f"{each.censored:,}",
            "AUC (90% interval)": f"{each.auc:.3f} ({interval(*each.auc_interval, 2)})",
            "AUC, Cox": f"{each.baseline_auc:.3f}",
            "Brier score": f"{each.brier:.3f}",
            "Brier, Cox": f"{each.baseline_brier:.3f}",
            "Brier less Cox's, 90% interval": interval(-each.brier_gain[1], -each.brier_gain[0], 3),
            "Predicted": _rate(each.calibration, "predicted"),
            "Observed": _rate(each.calibration, "observed"),
        }
        for each in events
    ]
    caption = (
        "From the visits up to that year since entry, for subjects who were still followed then. "
        "A higher AUC and a lower Brier score are better; both weigh the other subjects to stand "
        "for those who left earlier. The Cox model is fitted at each of those years, in the same "
        "folds, on age at entry, the model's covariates and each marker's latest value."
    )
    title = f"Predicted risk of {events[0].event} within {events[0].years:g} years"
    return [Table(title, pd.DataFrame(rows), caption)]


def all_tables(validation: Validation) -> list[Table]:
    return [
        forecast_table(validation),
        *split_tables(validation, *_SPLITS),
        *diagnosis_tables(validation),
        *conversion_tables(validation),
        *event_tables(validation),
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
    gain, difference = error.gain_over_baseline, error.model - error.baseline_error
    if gain is None:
        return f"{_VERDICTS[error.verdict]}: {number(difference)}"
    decimals = decimals_for((gain[1] - gain[0]) / 2)
    within = interval(-gain[1], -gain[0], decimals)
    return f"{_VERDICTS[error.verdict]}: {number(difference, decimals)} ({within})"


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
