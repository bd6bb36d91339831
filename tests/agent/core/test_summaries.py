import numpy as np
import pytest

from offnominal_agent.core.limits import Reason
from offnominal_agent.core.samples import DAY, HOUR, SECOND
from offnominal_agent.core.summaries import Coverage
from offnominal_agent.store import summaries
from tests.support.live import FAULTY, NORMAL, LiveMonitor, stream
from tests.support.plant import START


def test_hourly_means_survive_a_crash_and_show_a_fault_against_what_is_expected(tmp_path, pump_model):
    with LiveMonitor(tmp_path, pump_model) as live:
        live.time = 3600 - START % 3600 - 1501
        stream(live, NORMAL[:1500])
        for part in (FAULTY[:1000], FAULTY[1000:2101]):
            live.turn()
            live.crash()
            stream(live, part)
        live.turn()
        _, actual, expected = summaries.hourly(live.database, ["pump"], ["amps"], live.now, 2)
        [[watched, faulty]] = (actual - expected)[np.isfinite(actual)].reshape(1, 2)
        assert (watched, faulty) == (pytest.approx(0, abs=0.05), pytest.approx(5, abs=0.1))
        assert actual[np.isfinite(actual)][1] == pytest.approx(FAULTY[:2101, 2].mean(), abs=0.03)
        assert summaries.covers(live.database, 0, live.now // DAY)["pump"].watched == pytest.approx(
            3570, abs=5
        )

        list(summaries.trim(live.database, live.now + 399 * DAY))
        assert "amps" in summaries.channels(live.database, "pump")
        list(summaries.trim(live.database, live.now + 401 * DAY))
        assert summaries.channels(live.database, "pump") == []


@pytest.mark.parametrize("pieces", [1, 7, 100])
def test_time_watched_leaves_out_outages_however_the_steps_are_batched(pieces):
    times = DAY + np.r_[-20:20, 60:120] * HOUR // 60
    reasons = np.array([Reason.MACHINE_OFF] * 11 + [0] * 79 + [Reason.BAD_INPUT] * 10, np.uint8)
    coverage = Coverage()
    for rows in np.array_split(np.arange(100), pieces):
        coverage.add(times[rows], reasons[rows], 300 * SECOND)
    minutes = {day: (each.watched / 60, each.resting / 60) for day, each in coverage.days.items()}
    assert minutes == {0: (9, 10), 1: (69, 0)}
