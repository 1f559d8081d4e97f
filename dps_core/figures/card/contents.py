"""The card's sections."""

from collections.abc import Mapping, Sequence
from functools import partial

from dps_core.figures import theme
from dps_core.figures.card import tables, text
from dps_core.figures.fit_blocks import cohort_blocks
from dps_core.figures.panels import in_panel, panel_figure
from dps_core.figures.sections import Block, Chart, Notice, Section
from dps_core.figures.theme import BLUE, FAINT, MUTED, ORANGE, plain
from dps_core.model.base import ProgressionModel
from dps_core.model.evidence import RiskGroup, Validation

_SHARE_AXIS = {"range": [-0.03, 1.03], "tickformat": ".0%", "dtick": 0.2}
_METHODS = {
    "model": ("This model", BLUE, "solid"),
    "last_value": ("Last value", MUTED, "dot"),
    "mixed_model": ("Linear mixed model", ORANGE, "dash"),
}


def card_sections(model: ProgressionModel) -> list[Section]:
    """A summary, each validation, and what was fitted."""
    sections = [Section("summary", "Summary", lambda: _summary(model))]
    for number, validation in enumerate(text.validations_of(model)):
        title = (
            "Cross-validation"
            if validation.folds
            else f"On {validation.cohort or 'another cohort'}"
        )
        sections.append(Section(f"evidence-{number}", title, partial(_evidence, model, validation)))
    return [*sections, Section("origin", "What was fitted", lambda: cohort_blocks(model))]


def _summary(model: ProgressionModel) -> list[Block]:
    summary = model.cohort
    validations = [text.labelled(model, each) for each in text.validations_of(model)]
    ages = " Nearly all entered at ages {:g} to {:g}.".format(*summary.entry_ages)
    blocks: list[Block] = [
        f"{text.origin(model)}{ages * summary.time_is_age} A tenth were followed for over "
        f"{summary.follow_up:g} years. Do not trust the model for patients unlike them.",
        *(Notice(each, "warning") for each in (model.why_not_for_staging, *model.findings) if each),
    ]
    if not validations:
        return [*blocks, Notice(text.NOT_VALIDATED, "warning")]
    for validation in validations:
        overall = [each for each in validation.errors if each.by == "all"]
        lost = [each.marker for each in overall if not each.beats_last_value]
        exceptions = f" (not for {', '.join(lost)})" if lost else ""
        verdict = (
            f"{text.design(validation)}: forecasts beat the last value for "
            f"{len(overall) - len(lost)} of {len(overall)} markers"
            f"{exceptions}, and a linear mixed model for "
            f"{sum(each.model < each.mixed_model for each in overall)}."
        )
        blocks.append(Notice(verdict, "warning" if lost else "good"))
    if all(each.folds for each in validations):
        blocks.append(Notice("Not tested on another cohort, where accuracy is usually lower."))
    first = validations[0]
    return [*blocks, tables.forecast_table(first), *tables.conversion_tables(first)]


def _evidence(model: ProgressionModel, validation: Validation) -> list[Block]:
    method = "Each fold repeats the whole fit without the subjects that it is tested on."
    if not validation.folds:
        method = (
            "The model is used as it stands, and the cohort must share no subject with its own. "
            "The mixed model and the simpler predictors are cross-validated in this cohort, "
            "which favours them."
        )
    return [
        f"{text.design(validation)}. {method}",
        *map(Notice, validation.notes),
        tables.forecast_table(text.labelled(model, validation)),
        *_error_charts(model, validation),
        *tables.diagnosis_tables(validation),
        *tables.conversion_tables(validation),
        *_calibration_charts(validation),
        *tables.split_tables(text.labelled(model, validation), "horizon", "visits", "sex", "age"),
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
    if not panels:
        return []
    figure = panel_figure(list(panels), "Predicted", ["Observed"] * len(panels))
    colours = theme.diagnosis_colours(list(dict.fromkeys(n for p in panels.values() for n in p)))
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
                showlegend=index == 0,
                hovertemplate="Predicted %{x:.0%}, observed %{y:.0%} of %{customdata:,}",
                **in_panel(index),
            )
    figure.update_xaxes(_SHARE_AXIS).update_yaxes(_SHARE_AXIS)
    caption = (
        "Each point is a group of similar predictions. On the dotted line, what was predicted "
        "happened exactly that often."
    )
    return [Chart("calibration", "Calibration of the probabilities", figure, caption)]
