import html

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dps_core.figures import theme


@given(st.text(alphabet="<>&%{}ab/;# "))
def test_users_text_has_no_markup_and_reads_the_same(text):
    label = theme.plain(text)
    assert not any(markup in label for markup in ("<", ">", "%{"))
    assert html.unescape(label) == text


@pytest.mark.parametrize("count", range(6))
def test_diagnoses_and_progressions_have_colours_of_their_own(count):
    colours = theme.transition_colours("ABCDE"[:count])
    assert len(colours) == count**2
    forward = [colour for label, colour in colours.items() if label[0] <= label[-1]]
    assert len(set(forward)) == len(forward)


def test_forty_series_can_be_told_apart():
    assert len({tuple(theme.series_style(index).values()) for index in range(40)}) == 40
