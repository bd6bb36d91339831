import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from offnominal_agent.core.align import Aligner
from offnominal_agent.core.model import Layout
from offnominal_agent.core.samples import ABSENT as A
from offnominal_agent.core.samples import MISSING as M
from offnominal_agent.core.samples import Flag


def layout(rule="series", hold=50, silence=100):
    two = np.ones(2, int)
    return Layout(
        channels=("a", "b"),
        rule=rule,
        period=10,
        silence=silence,
        hold=hold * two,
        stuck_after=two,
        usual=two,
    )


def align(rows, cuts=(), **settings):
    """Rows are (time, a, b) or (time, a, b, flag). Gives [time, a, b, restart] steps."""
    table = np.array([(*row, 0)[:4] for row in rows], float)
    aligner, steps = Aligner.start(2), []
    for part in np.split(table, sorted(cuts)):
        got = aligner.feed(
            layout(**settings), part[:, 0].astype(int), part[:, 1:3], part[:, 3].astype(np.uint8)
        )
        steps += np.column_stack([got.times, got.values, got.restarts]).tolist()
    return steps


def test_each_complete_row_is_a_step_even_where_times_tie():
    assert align([(3, 1, 2), (3, 3, 4), (14, 5, 6)]) == [[3, 1, 2, 1], [3, 3, 4, 0], [14, 5, 6, 0]]


def test_channels_sent_apart_meet_on_the_grid_with_their_latest_values():
    steps = align([(1, 1, A), (2, A, 7), (9, 2, A), (10, A, 8), (31, 3, A)])
    assert steps == [[10, 2, 8, 1], [20, 2, 8, 0], [30, 2, 8, 0]]


def test_a_tick_closes_the_step_of_a_change_that_nothing_follows():
    assert align([(1, 1, A), (2, A, 7), (11, A, A, Flag.TICK)]) == [[10, 1, 7, 1]]


def test_a_value_held_too_long_is_missing():
    steps = align([(10, 1, A), (10, A, 7), (30, 2, A), (41, 3, A)], hold=15)
    assert_array_equal(steps, [[10, 1, 7, 1], [20, 1, 7, 0], [30, 2, M, 0], [40, 2, M, 0]])


def test_a_living_source_holds_its_values_through_any_silence():
    steps = align(
        [
            (10, 1, A, Flag.REPORT_BY_EXCEPTION),
            (10, A, 7, Flag.REPORT_BY_EXCEPTION),
            (1001, 2, A, Flag.REPORT_BY_EXCEPTION),
        ]
    )
    assert steps[-1] == [1000, 1, 7, 0]


def test_no_step_is_invented_in_an_outage_and_the_next_is_a_restart():
    steps = align([(10, 1, A), (10, A, 7), (500, 2, 8), (510, A, A, Flag.BREAK), (511, 3, 9)])
    assert steps == [[10, 1, 7, 1], [500, 2, 8, 1], [511, 3, 9, 1]]


def test_one_channel_may_trail_another():
    assert align([(10, 1, 2), (20, 3, 4), (28, 5, A), (27, A, 6), (31, 7, A)])[2:] == [[30, 5, 6, 0]]


def test_a_clock_that_is_set_back_is_followed_and_loses_no_step():
    rows = [(4991, 1, A), (4992, A, 2), (10, 3, 3, Flag.SET_BACK), (20, 4, 4)]
    assert align(rows) == [[5000, 1, 2, 1], [10, 3, 3, 0], [20, 4, 4, 0]]
    assert align([(10**9, 1, 1), (10, 3, 3)]) == [[10**9, 1, 1, 1], [10, 3, 3, 1]]


def test_retained_and_historical_rows_make_no_step():
    assert (
        align(
            [
                (1, 1, A, Flag.RETAINED),
                (2, A, 2, Flag.RETAINED),
                (30, 5, 5, Flag.HISTORICAL),
                (45, A, A, Flag.TICK),
            ]
        )
        == []
    )


values = st.sampled_from([1.0, 2.0, 3.0, A, M])
flags = st.sampled_from(
    [0] * 6
    + [
        Flag.SET_BACK,
        Flag.DOUBTED,
        Flag.BREAK,
        Flag.TICK,
        Flag.RETAINED,
        Flag.HISTORICAL,
        Flag.REPORT_BY_EXCEPTION,
    ]
)
gaps = st.sampled_from([0, 3, 10, 10, 10, 25, -4, 150, -900, -(10**8)])


@given(
    st.lists(st.tuples(gaps, values, values, flags), min_size=20, max_size=80),
    st.lists(st.integers(0, 80), max_size=30),
    st.sampled_from(["rows", "series", "grid"]),
)
def test_steps_do_not_depend_on_how_rows_are_batched(rows, cuts, rule):
    times = np.cumsum([row[0] for row in rows])
    rows = [(time, *row[1:]) for time, row in zip(times, rows, strict=True)]
    whole = align(rows, rule=rule)
    for at in (cuts, range(len(rows))):
        assert_array_equal(align(rows, at, rule=rule), whole)
