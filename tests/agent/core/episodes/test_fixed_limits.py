"""`alarm_when`, on simulated readings."""

import numpy as np
import pytest

from offnominal_agent import kinds
from offnominal_agent.config import Condition
from offnominal_agent.core.limits import Verdict
from offnominal_agent.core.samples import ABSENT, SECOND, Samples, word_code
from offnominal_training import offline
from tests.support import plant
from tests.support.recording import running
from tests.support.seasons import DAY, Machine, Watch, row_of


def limits(*written):
    return tuple(map(Condition.parse, written))


def with_no_model(samples, *written, size=10**6, **settings):
    pipeline = kinds.of(plant.monitor(alarm_when=limits(*written), **settings)).pipeline()
    return offline.run(
        pipeline, [samples.take(slice(at, at + size)) for at in range(0, len(samples), size)]
    ).episodes


def times(episode):
    return [each // SECOND - plant.START for each in (episode.started, episode.alarmed, episode.ended)]


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_limit_alarms_with_no_model_and_one_that_hovers_is_one_episode(size):
    samples = running(600)
    samples.values[100:200:5, 3], samples.values[150, 3], samples.values[400, 3] = 86, 91, 85.5
    first, second = with_no_model(samples, "Temperature > 85", size=size, units={"temp*": "°C"})
    assert first.summary == "Temperature read 91 °C, beyond its fixed limit (> 85)"
    assert (times(first), first.verdict, first.open) == ([100, 100, 195], "anomaly", False)
    assert times(second) == [400, 400, 400]
    assert first.evidence.actual.max() == 91


def test_limit_never_adapts_and_no_answer_moves_it():
    machine = Machine(6).add("vibration", 1, DAY)
    watch = Watch(alarm_when=limits("vibration > 1.5")).feed(machine.samples(0, 3 * DAY))
    for episode in list(watch.found.values()):
        watch.label(episode, "normal")
    watch.restart().feed(machine.samples(3 * DAY))
    [alarm] = [each for each in watch.found.values() if each.open]
    assert ("fixed limit" in alarm.summary, row_of(alarm.alarmed)) == (True, DAY)
    assert set(watch.verdicts[DAY:]) == {Verdict.ANOMALY}


def test_low_limit_waits_for_the_machine_to_run_and_a_high_one_does_not():
    samples = running(900)
    samples.values[100:300, :3], samples.values[300:320, 1], samples.values[200, 3] = 0, 0, 99
    samples.values[700:710, 1] = 0.5
    found = with_no_model(samples, "pressure < 1", "temperature > 85", run_when=Condition.parse("amps > 2"))
    assert [times(each)[0] for each in found] == [200, 700]


def test_word_that_is_sent_on_change_stands_until_the_next():
    values = np.column_stack([np.ones(400), np.full(400, ABSENT)])
    values[[0, 100, 200], 1] = [word_code(word) for word in ("OK", "TRIP", "OK")]
    samples = plant.samples(values, 0, ("flow", "state"))
    samples.words[word_code("TRIP")] = "TRIP"
    [episode] = with_no_model(samples, "state == TRIP")
    assert (episode.summary, times(episode)) == (
        "state read TRIP, which is an alarm (state == TRIP)",
        [100, 100, 199],
    )


def test_limit_on_a_channel_that_never_comes_is_shown_as_unchecked():
    [episode] = with_no_model(running(700), "temprature > 85")
    assert (episode.kind, episode.open) == ("instrument", True)
    assert (
        episode.summary == 'temprature has no value, so the fixed limit "temprature > 85" cannot be checked'
    )


def test_limit_that_is_taken_out_of_the_config_ends_its_alarm():
    pipeline = kinds.of(plant.monitor(alarm_when=limits("flow > 1"))).pipeline()
    [episode] = pipeline.feed(Samples.of(["flow"], np.array([SECOND]), np.array([2.0]))).episodes
    assert kinds.of(plant.monitor()).pipeline(pipeline.state).use(None) == [episode]
    assert not episode.open
