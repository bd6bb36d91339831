import numpy as np

from offnominal_agent.config import Monitor
from offnominal_agent.core.samples import ABSENT, Flag, Samples
from offnominal_training.data import subsample
from tests.support.recording import Recording, running


def test_a_long_history_is_thinned_evenly_and_keeps_a_rarely_sent_value(monkeypatch):
    monkeypatch.setattr(subsample, "MOST_ROWS", 25_600)
    values = np.column_stack([np.arange(500_000), np.full(500_000, ABSENT)])
    values[150, 1] = 7
    history = Samples.of(["often", "rare"], np.arange(500_000), values)
    notes = []
    kept = subsample.thinned(history.batches(), notes)
    assert "of 500,000 rows" in notes[0]
    assert 12_000 < len(kept) <= 26_000
    counts = np.histogram(kept.times, 10)[0]
    assert counts.max() < 1.3 * counts.min()
    jumps = np.flatnonzero(np.diff(kept.times) > 1) + 1
    assert (kept.flags[jumps] & Flag.BREAK).all()
    assert set(kept.columns(("rare",))[jumps, 0]) == {7}


def test_a_history_that_is_thinned_to_the_limit_is_not_thinned_again(tmp_path, monkeypatch):
    monkeypatch.setattr(subsample, "MOST_ROWS", 2560)
    with Recording(tmp_path, Monitor(topic="a", detector="svdd")) as pump:
        pump.record(running(5100), scored=False)
        report = pump.fit().report
    assert sum("in blocks" in line for line in report.lines) == 1
    assert report.steps > 2400
