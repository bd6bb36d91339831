import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from offnominal_training.data.oversample import TURNS, interleave
from offnominal_training.data.segments import BlockSampler, Segment


def stream(count, first=0):
    numbers = first + np.arange(count)
    return Segment(numbers, numbers[:, None] * 1.0, np.zeros(count), np.zeros(count, np.uint8), numbers + 1)


def whole_windows(segment, window):
    """Where each ends. None of them reaches across a cut."""
    ends = np.flatnonzero(segment.ages >= window)
    assert all((np.diff(segment.times[end - window + 1 : end + 1]) == 1).all() for end in ends)
    return segment.times[ends].tolist()


@given(st.lists(st.integers(4, 30), min_size=1), st.integers(1, 5))
def test_windows_come_whole_and_in_the_order_asked_for(ends, window):
    assert whole_windows(stream(31).windows_ending(np.array(ends), window), window) == ends


@given(st.integers(1, 3000), st.integers(1, 4))
def test_a_long_stream_is_thinned_evenly_into_whole_windows(batch, window):
    collector = BlockSampler(1, 640, window)
    for first in range(0, 6000, batch := max(batch, 50)):
        steps = stream(min(batch, 6000 - first), first)
        collector.add(steps, first, steps.times % 1000 >= 10)
    segment = collector.segment()
    assert 300 <= len(segment) <= 640
    assert set(np.array(whole_windows(segment, window)) // 1000) == set(range(6))


@given(st.integers(0, 5000), st.integers(1, 500))
def test_a_lesson_is_in_every_part_of_the_training_set(history, length):
    labelled_episode = 10_000 + np.arange(length)
    order = interleave(np.arange(history), [labelled_episode], 32)
    assert order[order < 10_000].tolist() == list(range(history))
    assert set(order[order >= 10_000]) == set(labelled_episode)
    assert (order == labelled_episode[0]).sum() >= TURNS
    assert (order >= 10_000).sum() >= 0.04 * history
