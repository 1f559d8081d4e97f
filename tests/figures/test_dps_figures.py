"""Each figure and table against the numbers that it claims to show."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.dps_years import on_a_timeline
from dps_core import Ordering, fit_dps
from dps_core.dps.demo import simulate_with_truth
from dps_core.dps.scored import FILTERED, Scored
from dps_core.figures.comparison import compare
from dps_core.figures.dps import subjects
from dps_core.figures.dps.curves import dynamics_chart, plain_curves_chart
from dps_core.figures.dps.events import event_blocks
from dps_core.figures.dps.one_subject import describe_subject, subject_blocks, subject_facts
from dps_core.figures.dps.order import order_blocks
from dps_core.figures.dps.rates import rates_chart, table_one
from dps_core.figures.dps.subjects import (
    HIGHLIGHTED,
    highlight_points,
    residuals_chart,
    trajectories_chart,
)
from dps_core.figures.dps.tables import parameter_blocks
from dps_core.figures.dps.text import headline
from dps_core.figures.dps.years import years_in_words
from dps_core.figures.dps_report import sections
from dps_core.figures.fit_blocks import verdict
from dps_core.figures.sections import Chart, Notice, Table


def charts(blocks):
    return {block.name: block for block in blocks if isinstance(block, Chart)}


def subject_points(chart, axis="y"):
    """The distinct (row, x, y) of the subjects in one panel."""
    traces = [t for t in chart.figure.data if t.customdata is not None and (t.yaxis or "y") == axis]
    points = np.concatenate([np.column_stack([t.customdata, t.x, t.y]) for t in traces])
    return np.unique(points[np.isfinite(points).all(axis=1)], axis=0)


@pytest.mark.parametrize("method", ["marginal", "paper"])
def test_fig_2_has_every_value_once_at_its_subjects_score(method, request):
    scored = request.getfixturevalue(method)
    expected = np.column_stack([scored.rows, scored.scores, scored.cohort.visits["ABETA"]])
    expected = np.unique(expected[np.isfinite(expected).all(axis=1)], axis=0)
    assert subject_points(trajectories_chart(scored), "y3") == pytest.approx(expected, abs=1e-4)


def test_fig_2_joins_only_one_subjects_visits_in_their_diagnoses_colour(marginal):
    visits = marginal.cohort.visits.dropna(subset="RAVLT30")
    before = visits.groupby("subject")["diagnosis"].shift()
    converting = visits[(before == "MCI") & (visits["diagnosis"] == "AD")]
    shapes = trajectories_chart(marginal).figure.layout.shapes
    paths = {s.legendgroup: s.path for s in shapes if s.yref == "y" and s.line.width < 1}
    assert sum(path.count("L") for path in paths.values()) == before.notna().sum()
    ends = np.array(re.findall(r"L([^,]+),([^ML]+)", paths["MCI → AD"]), float)
    expected = [marginal.scores[converting.index], converting["RAVLT30"]]
    assert pytest.approx(np.array(expected), abs=0.01) == ends.T


def test_residuals_are_about_each_subjects_adjusted_curve(cohort):
    visits = cohort.visits
    first = ~visits["subject"].duplicated()
    older = visits.groupby("subject")["age"].transform("first") - 75
    changed = replace(
        cohort, visits=visits.assign(HIPPO=visits["HIPPO"] - 0.3 * first - older / 10)
    )
    scored = Scored.of(fit_dps(changed), changed)
    residuals = pd.Series(scored.residuals(slice(None))[:, 1])
    assert abs(residuals.corr(older)) < 0.2
    assert abs(residuals[first].mean() - residuals[~first].mean()) < 0.1
    drawn = subject_points(residuals_chart(scored), "y2")[:, 2]
    assert np.sort(drawn) == pytest.approx(np.sort(residuals.dropna()), abs=1e-5)
    assert scored.residuals(scored.visits_of(7))[:, 1] == pytest.approx(
        residuals[scored.visits_of(7)].to_numpy(), nan_ok=True
    )
    table = next(b for b in parameter_blocks(scored.model) if b.title.startswith("Adjustments"))
    cells = table.rows.iloc[1][["At the first test", "Age at entry, for each year"]]
    assert [float(cell.split()[0].replace("−", "-")) for cell in cells] == pytest.approx(
        [-0.3, -0.1], rel=0.25
    )


def test_a_large_cohort_is_drawn_as_a_labelled_sample(marginal, monkeypatch):
    monkeypatch.setattr(subjects, "MAX_SUBJECTS", 40)
    chart = rates_chart(marginal.model, marginal)
    assert len(subject_points(chart)) == 40
    assert "40 of 150" in chart.caption
    assert "40 of 150" in chart.figure.layout.title.text


@given(st.floats(1e2, 1e12), st.sampled_from([-1, 1]))
def test_a_straggler_does_not_stretch_an_axis(distance, side):
    values = np.linspace(-3, 9, 100)
    assert subjects.reach(np.append(values, side * distance)).tolist() == [-3, 9]


def test_fig_4_marks_the_rates_of_subjects_seen_once(cohort):
    visits = cohort.visits
    once = visits["subject"] <= "SIM-0020"
    short = cohort.where(~(once & visits["subject"].duplicated()))
    scored = Scored.of(fit_dps(short), short)
    chart = rates_chart(scored.model, scored)
    dots = [trace for trace in chart.figure.data if trace.customdata is not None]
    hollow = {row for t in dots for row in t.customdata[t.marker.symbol == "circle-open"]}
    assert set(range(20)) <= hollow
    assert len(hollow) < 75
    assert "progress faster" in chart.caption


@pytest.mark.parametrize("seed", range(5))
def test_fig_4_finds_no_trend_in_equal_rates(seed):
    cohort, _ = simulate_with_truth(300, seed, equal_rates=True)
    assert "no clear trend" in rates_chart(fit_dps(cohort), None).caption


def test_table_1_agrees_with_the_exported_scores(marginal, paper):
    for scored in marginal, paper:
        firsts = scored.visit_table().drop_duplicates("subject").dropna(subset="score")
        own = firsts[firsts["diagnosis"] == "MCI"]
        row = table_one(scored).rows.set_index("First diagnosis").loc["MCI"]
        assert row.iloc[:3].tolist() == [
            str(len(own)),
            *(f"{own[name].mean():.2f} ({own[name].std():.2f})" for name in ("score", "rate")),
        ]
        assert ("shrunken" in row.index[1]) == (scored is marginal)


def test_exported_scores_and_intervals_agree_with_staging(marginal):
    ours, staged = marginal.visit_table(), marginal.model.stage(marginal.cohort)
    for name in "score", "rate", "disease_years":
        assert ours[name].to_numpy() == pytest.approx(staged[name].to_numpy(), nan_ok=True)
        for end in f"{name}_low", f"{name}_high":
            assert ours[end].to_numpy() == pytest.approx(staged[end].to_numpy(), nan_ok=True)


def test_a_filtered_subject_has_a_reason_and_no_score(paper):
    counts = paper.cohort.visits.groupby("subject")["HIPPO"].transform("count")
    table = paper.visit_table()
    assert ((table["note"] == FILTERED) == (counts < 4)).all()
    assert (table["score"].isna() == (table["note"] != "")).all()
    row = paper.rows[counts.argmin()]
    assert subject_blocks(paper, row)[0].text == FILTERED
    assert "First score" not in subject_facts(paper, row)


def test_every_chart_that_shows_subjects_can_highlight_one(marginal):
    shown = charts(
        b for section in sections(marginal.model, marginal, axis="both") for b in section.blocks()
    )
    for name in HIGHLIGHTED:
        waiting = [trace.name == "Chosen subject" for trace in shown[name].figure.data]
        points = highlight_points(marginal, name, 5)
        assert sum(waiting) == sum(waiting[-len(points) :]) == len(points)
        start = marginal.subjects["start"][5]
        expected = marginal.model.timeline.years(start) if "years" in name else start
        assert points[0][0][0] == pytest.approx(expected, nan_ok=True)
    assert all("not for patients" in chart.figure.layout.title.text for chart in shown.values())


@pytest.mark.parametrize(("kept", "words"), [(4, "2 of 6"), (0, "All 6")])
def test_failed_replicates_are_counted(marginal, kept, words):
    whole = marginal.model.bootstrap
    part = whole.model_copy(update={"replicates": whole.replicates[:kept], "failed": 6 - kept})
    blocks = order_blocks(marginal.model.model_copy(update={"bootstrap": part}))
    assert f"{words} bootstrap replicates failed" in blocks[0].text
    assert "ordering" not in charts(blocks)
    assert "interval" not in charts(blocks)["inflections"].caption


def test_a_curve_that_ran_off_wrecks_no_figure(paper):
    curves = list(paper.model.curves)
    curves[1] = curves[1].model_copy(update={"a": -3e3, "b": 0.1, "c": -70.0, "d": 3004.0})
    model = paper.model.model_copy(update={"curves": tuple(curves)})
    (line,) = (t for t in dynamics_chart(model).figure.data if "Hippocampus" in t.name)
    assert 0 == line.y[0] < line.y[-1] <= 1
    forest = charts(order_blocks(model))["inflections"]
    assert np.ptp(forest.figure.layout.xaxis.range) < 3 * np.ptp(model.cohort.usual_scores)
    assert "triangle" in forest.caption


def draws_trend(scored):
    return any(
        trace.legendgroup == "trend" for trace in rates_chart(scored.model, scored).figure.data
    )


def test_the_papers_method_claims_no_trend(marginal, paper):
    assert [draws_trend(marginal), draws_trend(paper)] == [True, False]


def test_a_fit_that_cannot_be_trusted_says_so_and_shows_no_trend(marginal):
    stopped = marginal.model.convergence.model_copy(update={"converged": False})
    model = marginal.model.model_copy(update={"convergence": stopped, "refusal": "Too few."})
    assert re.match(r"This model cannot stage.*Too few.*did not converge", verdict(model)[0].text)
    assert not draws_trend(replace(marginal, model=model))
    assert "cannot stage" in subject_blocks(replace(marginal, model=model), 0)[0].text
    compared = compare(model, marginal.model, marginal.cohort)
    assert any("cannot be compared" in each.text for each in compared if isinstance(each, Notice))


def test_a_comparison_removes_a_mere_difference_of_scale(marginal):
    model = marginal.model
    visits = marginal.cohort.visits.drop(columns="diagnosis")
    other = fit_dps(replace(marginal.cohort, diagnoses=(), visits=visits))
    assert abs(other.curves[0].c - model.curves[0].c) > 1
    first, second = (
        trace
        for trace in charts(compare(model, other, marginal.cohort))["compared-curves"].figure.data
        if trace.yaxis == "y"
    )
    assert second.y == pytest.approx(model.curves[0].values(second.x).clip(0), abs=0.1)
    assert first.y == pytest.approx(model.curves[0].values(first.x).clip(0))


def test_paquids_figures_hold_only_values_that_its_tests_can_take(shared_data):
    model = fit_dps(shared_data / "cohorts" / "paquid.csv")
    lines = [t for t in dynamics_chart(model).figure.data if t.legendgroup == "markers"]
    assert lines[-1].name == "CES-D (weak)"
    assert max(lines[-1].y) < 0.5 < min(max(line.y) for line in lines[:-1])
    (mmse,) = (line for line in lines if line.name == "MMSE")
    assert 0 <= min(map(float, mmse.text)) < max(map(float, mmse.text)) <= 30
    fastest = Ordering.by_inflection(model).scores["HIER"]
    assert 1 < model.typical_values("HIER", np.array([fastest]))[0] < 2.5
    panel = f"y{model.marker_names.index('HIER') + 1}"
    traces = plain_curves_chart(model).figure.data
    chances = [t.y for t in traces if t.yaxis == panel and t.mode == "lines"]
    assert len(chances) == 4
    assert np.sum(chances, axis=0) == pytest.approx(1)
    assert "CES-D is small against the noise" in headline(model)


def test_one_visit_each_with_subtypes_and_no_direction_gets_a_whole_report(cohort):
    firsts = cohort.visits.drop_duplicates("subject")
    table = firsts[["subject", "age"]].assign(
        **{f"x{k}": firsts[name] for k, name in enumerate(cohort.marker_names[:5])}
    )
    model = fit_dps(table, subtypes=2)
    assert not model.capabilities.oriented
    scored = Scored.of(model, table)
    blocks = [b for section in sections(model, scored, axis="both") for b in section.blocks()]
    assert {"dynamics", "trajectories", "inflections", "residuals"} <= charts(blocks).keys()
    assert "rates" not in charts(blocks)
    said = [headline(model), describe_subject(scored, 0), *blocks, *subject_blocks(scored, 0)]
    text = " ".join(
        each.rows.to_csv() + each.caption if isinstance(each, Table) else str(each) for each in said
    )
    assert "seen once" in headline(model)
    assert not re.search(r"\b(ab)?normal\b|a year\b", text, re.IGNORECASE)


def test_incidence_by_stage_is_the_share_who_died_and_is_predicted():
    cohort, years = on_a_timeline(240, seed=0, growth=0, pace_sd=0)
    visits, random = cohort.visits, np.random.default_rng(0)
    entry = visits.groupby("subject")["age"].transform("first")
    # A hazard of 0.15 exp(0.15 · years from diagnosis), with nobody censored before 6 years.
    at_entry = 0.15 * np.exp(0.15 * years.to_numpy()[::5])
    lived = (np.log1p(0.15 * random.exponential(size=240) / at_entry) / 0.15).repeat(5)
    visits = visits.assign(
        exit_age=entry + lived.clip(max=6), exit=np.where(lived < 6, "death", None)
    )
    cohort = replace(cohort, visits=visits, events=("death",))
    alive = cohort.where(visits["age"] <= visits["exit_age"])
    scored = Scored.of(fit_dps(alive), alive)
    counts, _, table, ratios = event_blocks(scored.model, scored)
    assert counts.startswith(f"Death: {(lived[::5] < 6).sum()} of 240 subjects")
    observed, predicted = (
        table.rows[c].str.strip("%").astype(float) for c in table.rows.iloc[:, 2:]
    )
    assert observed.mean() == pytest.approx(100 * (lived < 6).mean(), abs=1)
    assert observed.is_monotonic_increasing
    assert predicted.to_numpy() == pytest.approx(observed.to_numpy(), abs=12)
    true = np.exp(0.15 / scored.model.timeline.rates(0.0))
    assert float(ratios.rows["Hazard ratio"][0]) == pytest.approx(true, rel=0.3)


@pytest.mark.parametrize(
    ("numbers", "words"),
    [
        ((-7.2, -9.1, -5.3), "7 years (5 to 9) before it"),
        ((3.24, 2.9, 3.6), "3.2 years (2.9 to 3.6) after it"),
        ((-1.2, -4.0, 1.6), "1.2 years before it (from 4.0 before to 1.6 after)"),
        ((0.02, 0.01, 0.03), "7 days (4 to 11) after it"),
        ((2.0, np.nan, np.nan), "2.0 years after it"),
        ((-12.0, np.nan, -8.0), "12 years (at least 8) before it"),
    ],
)
def test_years_in_words(numbers, words):
    assert years_in_words(*numbers, "it") == words
