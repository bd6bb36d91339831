import pytest

from offnominal_agent.config import Duration
from offnominal_agent.core.episodes.episode import Driver, Episode
from offnominal_agent.store import acknowledgements, checkpoints, labels, notifications, shelving
from tests.support.episodes import START, change, fixed_limit


def alarm(**fields):
    drivers = [
        Driver("amps", 0.6, 14.2, 9, "A"),
        Driver("flow", 0.38, 21, 30, "l/min"),
        Driver("oil", 0.02, 1, 1),
    ]
    usual = {
        "verdict": "anomaly",
        "summary": drivers[0].summary,
        "drivers": drivers,
        "peak": 9,
        "model": "v1",
    }
    return Episode(started=START, ended=START, **usual | fields)


def test_an_alarm_is_told_once_with_its_readings_advice_and_link_and_so_is_its_end(box):
    episode = box.save(alarm(verdict="review"))
    assert box.wait() == []
    box.save(episode, verdict="anomaly")
    assert box.wait() == ["Alarm: pump"]
    first, second, began, *rest = box.last.splitlines()
    assert (first, second) == ("amps read 14.2 A, expected 9 A.", "flow read 21 l/min, expected 30 l/min.")
    assert began.startswith("It began at 20")
    assert rest == ["Advice: Check the strainer first.", "https://edge.plant.example/episodes/1"]
    box.save(episode, steps=50)
    assert box.start().wait(7200, 600) == []
    box.save(episode, open=False)
    assert box.wait(60) == ["Alarm ended: pump"]
    assert "Advice" not in box.last


def test_an_event_is_undone_with_the_save_that_made_it(box):
    with pytest.raises(ZeroDivisionError), box.database.writing():
        box.save(alarm())
        assert notifications.count(box.database, "shift") == 1
        raise ZeroDivisionError
    assert box.wait() == []


def test_a_fixed_limit_is_not_called_an_expected_value(box):
    box.save(fixed_limit())
    box.wait()
    assert "91 °C, beyond its fixed limit" in box.last
    assert "expected" not in box.last


@pytest.mark.parametrize("saves", [1, 2])
def test_an_alarm_that_is_over_before_it_can_be_sent_is_one_message(box, saves):
    episode = box.save(alarm()) if saves == 2 else alarm()
    box.save(episode, open=False)
    assert box.wait(60) == ["Alarm, now over: pump"]


def test_a_change_is_told_as_it_opens_grows_and_stops_growing_but_not_when_it_resumes(box):
    episode = box.save(change())
    assert box.wait() == ["Lasting change: pump"]
    assert "oil_temp read 49.5 °C, expected 48 °C" in box.last
    for is_open in (False, True):
        box.save(episode, open=is_open)
        assert box.wait() == []
    box.save(episode, verdict="anomaly")
    assert box.wait() == ["Alarm: pump"]
    box.save(episode, verdict="review")
    assert box.wait(60) == ["Alarm ended: pump"]
    assert "is still there" in box.last


def test_a_late_episode_does_not_read_as_an_alarm_and_is_never_repeated(box):
    episode = box.start('repeat = "1m"').save(alarm(late=True))
    box.save(episode, open=False)
    assert box.wait(600, 60) == ["Found in late data: pump"]
    assert "alarm" not in box.last.lower()
    assert "says nothing of the machine as it is now" in box.last


def test_a_receiver_hears_only_of_its_monitors_and_events(box):
    box.start('monitors = ["fleet.T0*"]\nevents = ["sensor_fault", "review"]')
    fault = {"kind": "instrument", "verdict": "unknown", "summary": "amps is stuck"}
    for monitor in ("pump", "fleet.T11", "fleet.T07"):
        for fields in ({}, fault, {"verdict": "review"}):
            box.save(alarm(**fields), monitor)
    assert box.wait() == ["Sensor fault: fleet.T07", "For review: fleet.T07"]


def test_a_shelf_holds_everything_back_and_an_alarm_that_outlasts_it_is_then_sent(box):
    shelving.shelve(box.database, "fleet", Duration(600), "ann")
    box.save(alarm(), "fleet.a")
    box.save(box.save(alarm(), "fleet.b"), "fleet.b", open=False)
    assert box.wait(540, 60) == []
    assert box.start().wait(300, 60) == ["Alarm: fleet.a"]


def test_an_alarm_that_was_told_before_its_shelf_is_brought_up_again_after_it(box):
    ending = box.save(alarm(), "fleet.b")
    box.save(alarm(), "fleet.a")
    assert len(box.wait()) == 2
    shelving.shelve(box.database, "fleet", Duration(600), "ann")
    box.save(ending, "fleet.b", open=False)
    assert box.wait(540, 60) == []
    assert sorted(box.wait(300, 60)) == ["Alarm ended: fleet.b", "Alarm not acknowledged: fleet.a"]


def test_the_alarm_of_a_forgotten_asset_gets_no_all_clear(box):
    box.save(alarm(), "fleet.a")
    box.wait()
    with box.database.writing():
        checkpoints.drop(box.database, "fleet.a")
    assert box.wait(60) == ["Alarm no longer watched: fleet.a"]
    assert "the fault may remain" in box.last


def test_late_rows_within_a_live_alarm_are_no_news(box):
    box.save(alarm(), ended=START + 10)
    box.wait()
    box.save(alarm(late=True), started=START + 2, ended=START + 5)
    assert box.wait(60) == []
    box.save(alarm(late=True), started=START - 9, ended=START - 5)
    assert box.wait(60) == ["Found in late data: pump"]


@pytest.mark.parametrize(
    ("setting", "then", "expected"),
    [
        ("repeat", "ends", ["Alarm, now over: pump"]),
        ("escalate_after", "ends", ["Alarm, now over: pump"]),
        ("repeat", "is acknowledged", []),
        ("escalate_after", "is acknowledged", ["Alarm, now answered: pump"]),
    ],
)
def test_a_reminder_that_has_had_to_wait_says_how_things_stand(box, setting, then, expected):
    episode = box.start(f'{setting} = "5m"').save(alarm())
    box.wait()
    box.hook.status = 503
    box.wait(600, 60)
    if then == "ends":
        box.save(episode, open=False)
    else:
        acknowledgements.acknowledge(box.database, episode.id, "ann")
    box.hook.status = 200
    assert box.wait(1200, 60) == expected


@pytest.mark.parametrize("answer", ["acknowledge", "label"])
def test_an_alarm_is_repeated_until_somebody_answers(box, answer):
    episode = box.start('repeat = "10m"').save(alarm())
    assert box.wait(1500, 60) == ["Alarm: pump", *["Alarm not acknowledged: pump"] * 2]
    if answer == "label":
        labels.label_as_seen(box.database, episode.id, labels.Label("fault"), "ann", None)
    else:
        acknowledgements.acknowledge(box.database, episode.id, "ann", "WO-17")
    assert box.wait(3600, 300) == []
    box.save(episode, open=False)
    box.wait()
    assert ("fault by ann" if answer == "label" else "by ann, with work order WO-17") in box.last


def test_a_second_receiver_hears_only_of_an_alarm_that_nobody_has_answered(box):
    box.start('escalate_after = "30m"')
    ignored, seen, brief = (box.save(alarm(), f"fleet.{name}") for name in "abc")
    box.save(change())
    assert box.wait(1500, 300) == []
    acknowledgements.acknowledge(box.database, seen.id, "ann")
    box.save(brief, "fleet.c", open=False)
    assert box.wait(3600, 300) == ["Alarm not acknowledged: fleet.a"]
    box.save(ignored, "fleet.a", open=False)
    box.save(seen, "fleet.b", open=False)
    assert box.wait() == ["Alarm ended: fleet.a"]


def test_reminders_do_not_pile_up_for_a_receiver_that_is_down(box):
    box.start('repeat = "5m"').hook.status = 503
    box.save(alarm())
    box.wait(3600, 300)
    assert box.courier.problem == "it answered HTTP 503"
    box.hook.status = 200
    assert box.wait(240, 60) == ["Alarm: pump"]
    assert box.courier.problem is None


def test_a_flagged_part_each_second_makes_a_few_summaries_and_holds_up_no_other_alarm(box):
    box.start('events = ["alarm", "alarm_end"]')
    for number in range(330):
        part = box.save(alarm(part=f"P{number}", drivers=[], summary="Differs at the top"), "camera")
        box.save(part, "camera", open=False)
        box.time += number % 5 != 4
        box.wait(number % 5 == 4, 1)
    box.save(alarm())
    assert box.wait() == ["Alarm: pump"]
    box.wait(1800, 300)
    summaries = [title for title in box.hook.titles if "flagged parts: camera" in title]
    assert len(box.hook.titles) - 1 == len(summaries) <= 6
    assert sum(int(title.split()[0]) for title in summaries) == 330


def test_alarms_of_a_whole_fleet_are_one_summary(box):
    for number in range(40):
        box.save(alarm(), f"fleet.T{number}")
    assert box.wait(60) == ["40 alarms: fleet.T0, fleet.T1, fleet.T2 and 37 more"]
    assert (
        "Alarm: fleet.T9: amps read 14.2 A, expected 9 A.\nhttps://edge.plant.example/episodes/10" in box.last
    )
    assert "And 30 more." in box.last


def test_alarms_that_trickle_in_from_many_machines_are_paced_and_none_is_lost(box):
    for number in range(120):
        box.save(alarm(), f"fleet.T{number}")
        box.wait(5, 5)
    box.wait(600, 300)
    counts = [1 if title.startswith("Alarm") else int(title.split()[0]) for title in box.hook.titles]
    assert sum(counts) == 120
    assert len(counts) <= 31


def test_what_waits_is_bounded_at_the_cost_of_the_noisiest_machine(box, monkeypatch):
    monkeypatch.setattr(notifications, "MOST_WAITING", 20)
    box.save(alarm())
    for _ in range(30):
        box.save(alarm(open=False), "fleet.a")
    assert notifications.shed(box.database, "shift") == 13
    kept = [event.episode for event in notifications.waiting(box.database, "shift").values()]
    assert kept == [1, *range(15, 32)]


def test_a_renamed_receiver_keeps_its_events_and_a_removed_one_gives_them_up(box):
    episode = box.save(alarm())
    assert box.start(name="day").wait() == ["Alarm: pump"]
    box.save(episode, open=False)
    assert box.start(name="night", url=f"{box.hook.url}/other").lost == {"day": 1}
    assert box.wait() == []


def test_a_damaged_event_does_not_block_those_behind_it(box):
    for name in "abc":
        box.save(alarm(), f"fleet.{name}")
    with box.database.writing():
        box.database.execute("UPDATE outbox SET body = x'c1' WHERE id = 1")
        box.database.execute("DELETE FROM episodes WHERE id = 2")
    assert box.wait(30) == ["Alarm: fleet.c"]
    assert len(box.losses) == 2


def test_a_message_is_not_sent_again_while_the_database_cannot_note_it(box, monkeypatch):
    box.save(alarm())
    with monkeypatch.context() as full:
        full.setattr(notifications, "remove", lambda *_: box.database.execute("no room"))
        for _ in range(3):
            with pytest.raises(Exception, match="syntax"):
                box.wait()
    box.wait()
    assert box.hook.titles == ["Alarm: pump"]
