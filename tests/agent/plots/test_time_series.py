import re
from xml.etree import ElementTree

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from offnominal_agent.core.samples import SECOND
from offnominal_agent.plots.time_series import BLUE, Level, Line, Span, time_plot
from tests.support.plant import START


def plotted(values, step=SECOND, **options):
    line = Line("a < b", START * SECOND + np.arange(len(values)) * step, np.array(values, float))
    return ElementTree.fromstring(time_plot('"flow" & <more>', [line], **options))


def trace(svg):
    return svg.find(f".//*[@d][@stroke='{BLUE}']").get("d")


def heights(svg):
    return [float(y) for y in re.findall(r" ([\d.]+)", trace(svg))]


def test_titles_stay_text():
    svg = plotted([1, 2], spans=[Span(0, 2**62, label="<span>")])
    assert {'"flow" & <more>', "━ a < b", "<span>"} <= set(svg.itertext())


def test_unknown_values_leave_a_gap():
    assert re.findall("[ML]", trace(plotted([1, 2, np.nan, 3, 4]))) == list("MLML")


def test_a_long_series_is_thinned_without_losing_a_spike_or_a_gap():
    values = np.zeros(200_000)
    values[123_457], values[5000:9000] = 1, np.nan
    svg = plotted(values)
    assert len(heights(svg)) < 2000
    assert set(heights(svg)) == set(heights(plotted([0, 1])))
    assert trace(svg).count("M") == 2


def test_both_limits_stay_apart_under_a_huge_score():
    svg = plotted([1, 1e5], levels=[Level("review", 3, "orange"), Level("alarm", 6, "red")])
    review, alarm = (svg.find(f".//*[@stroke='{colour}']").get("d") for colour in ("orange", "red"))
    assert float(re.search(r" ([\d.]+)", review)[1]) - float(re.search(r" ([\d.]+)", alarm)[1]) > 5


@given(st.lists(st.floats(), max_size=8), st.lists(st.floats(), max_size=2), st.integers(0, 10**14))
def test_any_values_stay_inside_the_plot(values, limits, step):
    svg = plotted(values, step, levels=[Level("", limit) for limit in limits])
    assert len(heights(svg)) == np.count_nonzero(~np.isnan(values))
    assert all(0 < height < 180 for height in heights(svg))
