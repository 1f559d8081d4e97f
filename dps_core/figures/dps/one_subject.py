"""One subject of the cohort: their score and markers over time."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from dps_core.dps.scored import Scored
from dps_core.figures import theme
from dps_core.figures.dps.curves import SCORE_TITLE, marker_panels
from dps_core.figures.fit_blocks import labelled, verdict
from dps_core.figures.numbers import MISSING, interval, number
from dps_core.figures.panels import in_panel
from dps_core.figures.sections import Block, Chart, Notice, Table
from dps_core.figures.theme import new_figure, plain

_FACTS = [
    ("First score", "score", 1),
    ("Rate a year", "rate", 2),
    ("Age at {}", "age_at_reference", 0),
]


def describe_subject(scored: Scored, row: int) -> str:
    subject = scored.subjects.iloc[row]
    count = subject["visits"]
    seen = f"{count} {'visit' if count == 1 else 'visits'}"
    if not scored.placed[row]:
        return f"{seen}. {subject['note']}"
    if not scored.model.capabilities.forecasts:
        return f"{seen}; score {number(subject['start'], 1)}"
    borrowed = " (mostly from the population)" if scored.rate_from_prior[row] else ""
    return (
        f"{seen}; score {number(subject['start'], 1)} at the first, "
        f"changing by {number(subject['rate'], 2)} a year{borrowed}"
    )


def subject_facts(scored: Scored, row: int) -> dict[str, str]:
    visits = scored.visit_table(scored.visits_of(row))
    first = visits.iloc[0]
    facts = {"Visits": str(len(visits)), "Years followed": number(np.ptp(visits["age"]), 1)}
    if "diagnosis" in visits and len(known := visits["diagnosis"].dropna()):
        facts["Diagnosis"] = theme.transition_label(known.iloc[0], known.iloc[-1])
    if scored.placed[row]:
        reference = scored.model.timeline.label
        for label, name, decimals in _FACTS:
            label = label.format(reference)
            low, high = (first.get(f"{name}_{end}") for end in ("low", "high"))
            if pd.isna(first.get(name)):
                if pd.notna(low):
                    facts[label] = f"Unlikely before {number(low, decimals)}"
                continue
            value = number(first[name], decimals)
            limits = interval(low, high, decimals)
            if pd.notna(low) and pd.isna(high):
                limits = f"{number(low, decimals)} or later"
            if limits != MISSING and low != high:  # they are equal for a recorded onset
                label, value = f"{label} (90% interval)", f"{value} ({limits})"
            facts[label] = value
    return facts


def subject_blocks(scored: Scored, row: int) -> list[Block]:
    visits = scored.visits_of(row)
    table = scored.visit_table(visits)
    blocks: list[Block] = [*verdict(scored.model)[:1]] if scored.model.why_not_for_staging else []
    if not scored.placed[row]:
        blocks.append(Notice(scored.subjects["note"].iloc[row], "warning"))
    else:
        if scored.rate_from_prior[row] and scored.model.capabilities.forecasts:
            text = "These visits say little about the rate: it comes mostly from the population."
            blocks.append(Notice(text))
        blocks.append(_score_chart(scored, table))
    blocks += [_markers_chart(scored, visits, table), _visits_table(scored, visits, table)]
    return labelled(blocks, scored.model)


def _time_title(scored: Scored) -> str:
    return "Age (years)" if scored.model.cohort.time_is_age else "Years since entry"


def _score_chart(scored: Scored, table: pd.DataFrame) -> Chart:
    summary, ages = scored.model.cohort, table["age"].to_numpy()
    bars = {
        "array": table["score_high"] - table["score"],
        "arrayminus": table["score"] - table["score_low"],
        "color": theme.MUTED,
        "thickness": 1.2,
    }
    line = {"color": theme.INK, "width": 2}
    traces = [go.Scatter(x=ages, y=table["score"], error_y=bars, line=line, name="Score")]
    for name, colour in theme.diagnosis_colours(summary.diagnoses).items():
        if len(own := table[table["diagnosis"] == name]):
            look = {"mode": "markers", "marker": {"color": colour, "size": 11}}
            traces.append(go.Scatter(x=own["age"], y=own["score"], name=plain(name), **look))
    low, high = summary.usual_scores
    figure = new_figure(
        traces,
        height=340,
        xaxis_title=_time_title(scored),
        yaxis={"title": SCORE_TITLE, "autorangeoptions": {"include": [low, high]}},
    )
    figure.update_traces(hovertemplate="At %{x:.1f}: %{y:.2f}<extra></extra>")
    for place, score in enumerate(summary.thresholds):
        if score is not None:
            text = plain(" | ".join(summary.diagnoses[place : place + 2]))
            dotted = {"color": theme.MUTED, "dash": "dot", "width": 1}
            figure.add_hline(score, line=dotted, annotation_text=text)
    caption = (
        "The score at each visit, given all of this subject's visits"
        + (", with its 90% interval" if table["score_low"].notna().any() else "")
        + ". The axis spans the cohort's scores."
    )
    return Chart("subject-score", "Score over time", figure, caption)


def _markers_chart(scored: Scored, visits: slice, table: pd.DataFrame) -> Chart:
    model, ages = scored.model, table["age"].to_numpy()
    figure, expected = marker_panels(model, _time_title(scored)), scored.expected(visits)
    for index, marker in enumerate(model.markers):
        curve = go.Scatter(
            x=ages,
            y=expected[:, index],
            mode="lines" if len(ages) > 1 else "markers",
            marker={"symbol": "line-ew-open", "size": 24},
            line={"color": theme.INK, "width": 2},
            name="Expected at this subject's score",
        )
        measured = go.Scatter(
            x=ages,
            y=scored.cohort.visits[marker.name].iloc[visits],
            mode="markers",
            marker={"color": theme.BLUE, "size": 8},
            name="Measured",
        )
        for trace in curve, measured:
            trace.update(legendgroup=trace.name, showlegend=index == 0, **in_panel(index))
            figure.add_trace(trace.update(hovertemplate="At %{x:.1f}: %{y:.4~g}<extra></extra>"))
        usual = list(model.cohort.usual_ranges.get(marker.name, ()))
        figure.update_layout({f"yaxis{index + 1}_autorangeoptions": {"include": usual}})
    caption = "A steady gap from the curve is this subject's own level of that marker."
    return Chart("subject-markers", "Markers over time", figure, caption)


def _visits_table(scored: Scored, visits: slice, table: pd.DataFrame) -> Table:
    columns = [(_time_title(scored), [number(age, 1) for age in table["age"]])]
    if "diagnosis" in table:
        columns.append(("Diagnosis", table["diagnosis"].astype(object).fillna(MISSING).tolist()))
    columns.append(("Score", [number(score, 2) for score in table["score"]]))
    signs = scored.cohort.censoring.iloc[visits]
    for marker in scored.model.markers:
        values = scored.cohort.visits[marker.name].iloc[visits]
        cells = [
            MISSING if np.isnan(value) else f"{['', '> ', '< '][int(sign)]}{value:g}"
            for value, sign in zip(values, signs.get(marker.name, [0] * len(values)), strict=True)
        ]
        columns.append((marker.title, cells))
    titles, cells_by_column = zip(*columns, strict=True)
    return Table("Visits", pd.DataFrame(zip(*cells_by_column, strict=True), columns=list(titles)))
