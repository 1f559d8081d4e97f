from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from dps_core import fit_dps, simulate_subtype_cohort
from dps_core.dps.scored import Scored
from dps_core.evaluation.patient.outlook import Outlook
from dps_core.figures.card.contents import card_sections
from dps_core.figures.comparison import compare
from dps_core.figures.dps.subtypes import subtype_blocks
from dps_core.figures.dps.text import methods_paragraph
from dps_core.figures.patient import words
from dps_core.figures.sections import Notice, Table

HEALTHY = {"cingulate": 2.5, "entorhinal": 3.4, "temporal": 2.8, "parietal": 2.3}
HEALTHY |= {"frontal": 2.6, "occipital": 2.0}


@pytest.fixture(scope="module")
def fitted():
    """From a cohort with gaps, and with its markers out of alphabetical order."""
    cohort = simulate_subtype_cohort(150)
    values = cohort.visits[cohort.marker_names]
    gaps = values.mask(np.random.default_rng(0).random(values.shape) < 0.2)
    cohort = replace(cohort, visits=cohort.visits.assign(**gaps))
    return fit_dps(cohort, subtypes=3), cohort


@pytest.fixture(scope="module")
def shown(fitted):
    model, cohort = fitted
    return {block.title: block for block in subtype_blocks(model, Scored.of(model, cohort))}


def test_the_positional_variance_diagram_puts_each_subtypes_own_region_early(shown):
    figure = shown["The order of the markers in each subtype"].figure
    labels, firsts = figure.layout.yaxis.ticktext, set()
    for panel in figure.data:
        shares = np.array(panel.z)
        assert panel.showscale is not False
        assert np.allclose([shares.sum(axis=0), shares.sum(axis=1)], 1)
        firsts.add(labels[shares[:, 0].argmax()].split()[0].replace("Occipital", "Parietal"))
    assert firsts == {"Entorhinal", "Parietal", "Frontal"}


def test_everyone_is_counted_once_and_the_healthy_are_too_early_to_tell(shown):
    table = shown["Who is in each"].rows.set_index("")
    assert table.loc["Subjects"].astype(int).sum() == 150
    assert int(table.loc["First diagnosis: N", "Too early to tell"].rstrip("%")) > 80


def test_clear_visits_agree_more_often_than_all(shown):
    table = shown["How often a subject's visits agree"].rows
    everyone, clear = table["Same likeliest subtype"].str.rstrip("%").astype(int)
    assert table["Number"][0] == "450"
    assert 60 < everyone < clear


def test_the_curves_are_drawn_over_every_subtypes_visits(shown):
    dots = [each for each in shown["Each subtype's curves"].figure.data if each.mode == "markers"]
    assert {each.name for each in dots if len(each.x)} >= {"Subtype 1", "Subtype 2", "Subtype 3"}


@pytest.mark.parametrize(
    ("lost", "tests", "headline"),
    [(0, 6, "Too early to tell"), (0.25, 6, "Too late to tell"), (0.1, 1, "Too few tests to tell")],
)
def test_a_patient_is_told_why_their_subtype_is_unclear(fitted, lost, tests, headline):
    results = (1 - lost) * pd.DataFrame([HEALTHY]).iloc[:, :tests]
    outlook = Outlook.of(fitted[0], results.assign(subject="a", age=72))
    assert words.subtype(outlook).headline == headline


def test_a_patient_whose_results_fit_no_order_is_not_called_early(fitted):
    results = pd.DataFrame([HEALTHY | {"temporal": 1.9}]).assign(subject="a", age=72)
    assert "early" not in words.subtype(Outlook.of(fitted[0], results)).headline


def test_the_card_and_the_methods_name_the_subtypes_and_how_their_number_was_chosen(fitted):
    model = fitted[0]
    (table,) = (each for each in card_sections(model)[0].blocks() if isinstance(each, Table))
    assert tuple(table.rows["Order of the markers"]) == model.subtype_descriptions
    assert "number of subtypes was set beforehand" in methods_paragraph(model)


def test_compare_crosses_subtypes_and_asks_no_forecasts_of_one_visit(fitted):
    model, cohort = fitted
    firsts = cohort.where(~cohort.visits["subject"].duplicated())
    other = fit_dps(firsts, subtypes="auto")
    assert "by the lowest BIC" in methods_paragraph(other)
    blocks = compare(model, other, firsts)
    assert not any("cross-validate" in each.text for each in blocks if isinstance(each, Notice))
    (table,) = (b for b in blocks if getattr(b, "title", "") == "The same subjects' subtypes")
    counts = table.rows.set_index("Subjects").astype(int)
    assert counts.to_numpy().sum() == 150
    assert counts.iloc[0].idxmax() == "B: Subtype 1"
