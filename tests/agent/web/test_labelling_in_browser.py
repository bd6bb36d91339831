"""A key acts on the episode that was chosen, typed text is never lost, and a refusal stays in view."""

import pytest
from playwright.sync_api import expect

from offnominal_agent.core.episodes.episode import Driver
from offnominal_agent.store import episodes, labels, users
from tests.agent.web.desk import episode
from tests.agent.web.hands import cut, poll, press, says, settled, slow
from tests.support import labelling

LABEL = "**/label"


@pytest.fixture
def three(desk):
    """They look different, so each has a row. The queue shows episode 3 first."""
    return [desk.save(episode(channel=channel, open=True)) for channel in ("flow", "amps", "rpm")]


def night_shift_labels(desk, *numbers):
    labelling.label(desk.database, numbers, labels.Label("fault", "valve"), "night shift")


def saved(desk, number):
    record = episodes.get(desk.database, number)
    return record["label"], record["fault_kind"], record["note"]


def test_undo_reaches_back_past_the_next_episode_and_past_a_saved_kind(desk, page, three):
    page.goto("/episodes/3")
    press(page, "n", "j", "f")
    page.get_by_label("Kind of fault").fill("valve")
    press(page, "Enter", "u")
    assert saved(desk, 2) == ("fault", None, None)
    press(page, "u")
    assert desk.labels() == [None, None, "normal"]
    page.goto("/episodes/1")
    press(page, "u")
    says(page, "Undone for 1 episode: episode 3 of pump")
    assert desk.labels() == [None, None, None]


@pytest.mark.parametrize("after_saving", [False, True])
def test_an_undo_that_got_no_answer_is_tried_again_and_spares_the_label_before(
    desk, page, three, after_saving
):
    page.goto("/episodes/3")
    press(page, "n", "j", "f")
    cut(page, "**/api/undo", after_saving=after_saving)
    press(page, "u")
    says(page, "did not answer")
    press(page, "u")
    assert desk.labels() == [None, None, "normal"]


@pytest.mark.parametrize("after_saving", [False, True])
def test_undo_after_a_label_that_got_no_answer_spares_the_label_before(desk, page, three, after_saving):
    page.goto("/episodes/3")
    press(page, "n", "j")
    cut(page, LABEL, after_saving=after_saving)
    press(page, "f", "u")
    assert desk.labels() == [None, None, "normal"]


def test_quick_keys_wait_their_turn_and_none_labels_an_episode_that_is_not_yet_shown(desk, page, three):
    page.goto("/episodes/3")
    with slow(page, LABEL):
        for key in "fnfjs":
            page.keyboard.press(key)
    says(page, "A key did nothing")
    assert desk.labels() == [None, None, "fault"]
    assert page.url.endswith("/episodes/2")
    page.go_back()
    expect(page.locator("#label")).to_contain_text("Fault")


def test_a_note_outlasts_a_lost_race_an_alarm_the_next_episode_a_reload_and_an_undo(desk, page, three):
    page.goto("/episodes/3")
    note = page.get_by_label("Note")
    note.fill("seal leaks")
    three[2].verdict = "anomaly"
    desk.save(three[2])
    press(page, "Escape", "n")
    says(page, "is an alarm now")
    night_shift_labels(desk, 3)
    press(page, "r", "j")
    says(page, "What you typed on episode 3 is not saved")
    expect(note).to_have_value("")
    page.goto("/episodes/3")
    press(page, "s")
    assert saved(desk, 3) == ("sensor", "valve", "seal leaks")
    expect(page.locator("#toast")).not_to_have_class("failed")
    press(page, "u")
    expect(note).to_have_value("seal leaks")


def test_a_note_outlasts_the_end_of_a_session_and_is_not_left_to_the_next_user(desk, page, three):
    def log_in(name):
        page.get_by_label("Name").fill(name)
        page.get_by_label("Password").fill("a long test phrase")
        with page.expect_navigation():
            page.keyboard.press("Enter")

    for name in ("day", "night"):
        users.add(desk.config.data_dir, name, "a long test phrase")
    page.goto("/episodes/3")
    log_in("day")
    page.get_by_label("Note").press_sequentially("seal")
    page.context.clear_cookies()
    poll(page)
    expect(page.locator("#silent")).to_contain_text("logged out")
    page.keyboard.type(" leaks")
    log_in("day")
    expect(page.get_by_label("Note")).to_have_value("seal leaks")
    assert "phrase" not in page.evaluate("JSON.stringify(sessionStorage)")
    page.context.clear_cookies()
    page.reload()
    log_in("night")
    expect(page.get_by_label("Note")).to_have_value("")


def test_letters_typed_while_a_label_is_saving_stay_text(desk, page, three):
    page.goto("/episodes/3")
    with slow(page, LABEL):
        page.keyboard.press("f")
        page.get_by_label("Note").press_sequentially("fan ")
    page.keyboard.type("noise")
    expect(page.get_by_label("Note")).to_have_value("fan noise")
    page.get_by_role("button", name="Save kind and note").click()
    settled(page)
    assert saved(desk, 3) == ("fault", None, "fan noise")


def test_a_kind_entered_while_sensor_problem_is_saving_does_not_make_it_a_fault(desk, page, three):
    page.goto("/episodes/3")
    with slow(page, LABEL):
        page.keyboard.press("s")
        page.get_by_label("Kind of fault").fill("probe")
        page.keyboard.press("Enter")
    assert saved(desk, 3) == ("sensor", "probe", None)


def test_a_refusal_stops_a_quick_j_and_stays_until_it_is_closed(desk, page, three):
    page.goto("/episodes/3")
    night_shift_labels(desk, 3)
    with slow(page, LABEL):
        page.keyboard.press("n")
        page.keyboard.press("j")
    assert page.url.endswith("/episodes/3")
    press(page, "j", "n")
    page.reload()
    says(page, "night shift has labelled episode 3 fault (valve)")
    assert "revision" not in page.locator("#toast").inner_text()
    press(page, "x")
    expect(page.locator("#toast")).to_be_hidden()


def test_a_reload_while_a_label_is_saving_leaves_word_of_it(desk, page, three):
    page.goto("/episodes/3")
    page.route(LABEL, lambda route: None)
    page.keyboard.press("f")
    page.reload()
    says(page, "may not have been saved")


def test_a_group_label_covers_the_shown_episode_though_its_leading_channel_has_changed(desk, page):
    *_, shown = (desk.save(episode(open=True)) for _ in range(3))
    page.goto("/episodes/3")
    press(page, "g")
    shown.drivers = [Driver("amps", 1, 26, 30)]
    desk.save(shown)
    press(page, "f")
    assert desk.labels() == ["fault"] * 3


def test_a_group_label_is_refused_whole_if_the_shown_episode_cannot_take_it(desk, page):
    for _ in range(3):
        desk.save(episode())
    page.goto("/episodes/3")
    night_shift_labels(desk, 3)
    press(page, "g", "n")
    says(page, "night shift")
    assert desk.labels() == [None, None, "fault"]


def test_a_kind_on_a_normal_episode_is_refused_and_kept(desk, page, three):
    page.goto("/episodes/3")
    press(page, "n")
    page.get_by_label("Kind of fault").fill("warm day")
    press(page, "Enter")
    says(page, "The kind was not saved")
    page.get_by_label("Note").fill("hall at 35 °C")
    page.get_by_role("button", name="Save kind and note").click()
    settled(page)
    says(page, "The kind was not saved")
    expect(page.get_by_label("Kind of fault")).to_have_value("warm day")
    assert saved(desk, 3) == ("normal", None, "hall at 35 °C")


def test_the_queues_cursor_keeps_to_its_row_when_an_alarm_arrives_above_it(desk, page, three):
    page.goto("/queue")
    desk.save(episode("anomaly"))
    press(page, "n", "n")
    says(page, "1 episode labelled normal: episode 2 of pump (amps read 26")
    assert desk.labels() == [None, "normal", "normal", None]
    desk.save(episode("anomaly", "oil"))
    page.reload()
    press(page, "s")
    with slow(page, "**/api/undo"):
        page.keyboard.press("u")
        page.keyboard.press("n")
    press(page, "f")
    assert desk.labels() == ["fault", "normal", "normal", None, None]


@pytest.mark.parametrize("joins_next_row", [False, True])
def test_an_episode_that_comes_under_the_cursor_by_itself_needs_a_second_look(desk, page, joins_next_row):
    if joins_next_row:
        desk.save(episode(channel="amps"))
    desk.save(episode())
    page.goto("/queue")
    with slow(page, LABEL):
        page.keyboard.press("n")
        new = desk.save(episode(channel="amps"))
    press(page, "n")
    says(page, f"episode {new.id} of pump (amps read 26, expected 30) is new in the queue")
    assert desk.labels()[-1] is None
    page.wait_for_timeout(750)
    press(page, "f")
    assert desk.labels()[-1] == "fault"


def test_a_key_does_not_label_a_row_that_is_scrolled_out_of_view(desk, page):
    for number in range(20):
        desk.save(episode(channel=f"channel {number}"))
    page.goto("/queue")
    page.locator(".row").last.scroll_into_view_if_needed()
    press(page, "n")
    says(page, "was out of view")
    expect(page.locator(".row.chosen")).to_be_in_viewport()
    assert not any(desk.labels())
    press(page, *"j" * 15, "n", "n")
    assert desk.labels().count("normal") == 2


def test_a_conflict_in_the_queue_says_whose_label_and_which(desk, page):
    for channel in ("amps", "amps", "flow"):
        desk.save(episode(channel=channel))
    page.goto("/queue")
    night_shift_labels(desk, 3, 1)
    press(page, "n")
    says(page, "night shift has labelled episode 3 fault (valve)")
    press(page, "j", "n")
    says(page, "got no label from you. Meanwhile night shift has labelled episode 1 fault")
    assert desk.labels() == ["fault", "normal", "fault"]


def test_an_episodes_page_shows_another_persons_label_while_a_note_is_being_typed(desk, page, three):
    page.goto("/episodes/3")
    page.get_by_label("Note").press_sequentially("fan ")
    night_shift_labels(desk, 3)
    poll(page)
    expect(page.locator("#label")).to_contain_text("by night shift")
    page.keyboard.type("noise")
    expect(page.get_by_label("Note")).to_have_value("fan noise")
