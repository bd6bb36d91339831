from concurrent.futures import ThreadPoolExecutor

from offnominal_agent.core.episodes.episode import Driver
from offnominal_agent.errors import Conflict
from offnominal_agent.store import episodes, labels, review_queue
from offnominal_agent.store.database import Database
from tests.agent.web.desk import episode
from tests.support import labelling


def label_group(client, shown, label="normal", place=0):
    body = {"group": shown["groups"][place]["key"], "seen": shown["revision"], "label": label}
    return client.post("/api/queue/label", json=body)


def test_alarms_come_first_and_look_alikes_are_one_group(desk, client):
    for verdict, channel in [
        ("anomaly", "amps"),
        ("review", "flow"),
        ("unknown", "flow"),
        ("review", "flow"),
    ]:
        desk.save(episode(verdict, channel))
    desk.save(episode(), "pump-2")
    found = client.get("/api/queue").json()["groups"]
    assert [(*group["key"].values(), group["episodes"]) for group in found] == [
        ("pump", "anomaly", "amps low", 1),
        ("pump-2", "review", "flow low", 1),
        ("pump", "review", "flow low", 2),
        ("pump", "unknown", "flow low", 1),
    ]


def test_every_waiting_episode_is_on_some_page_and_each_page_says_how_many_follow(desk, client):
    count = review_queue.PAGE + 3
    for number in range(count):
        desk.save(episode(channel=f"channel {number}"))
    first, second = (client.get("/api/queue", params={"page": page}).json() for page in (1, 2))
    assert (first["waiting"], first["more"], second["more"]) == (count, 3, 0)
    assert [group["newest"]["id"] for group in first["groups"] + second["groups"]] == [*range(count, 0, -1)]
    assert "3 more episodes" in client.get("/queue").text


def test_a_group_label_covers_only_the_episodes_that_were_shown_in_it(desk, client):
    _, worsens, taken, grows = (desk.save(episode(open=True)) for _ in range(4))
    joins = desk.save(episode(channel="amps", open=True))
    shown = client.get("/api/queue").json()

    worsens.verdict, joins.drivers, grows.steps = "anomaly", [Driver("flow", 1, 26, 30)], 99
    for changed in (worsens, joins, grows, episode()):
        desk.save(changed)
    client.post(f"/api/episodes/{taken.id}/label", json={"label": "fault"})

    assert label_group(client, shown, place=1).json()["episodes"] == 2
    assert desk.labels() == ["normal", None, "fault", "normal", None, None]


def test_the_second_person_to_label_a_group_is_told(desk, client):
    desk.save(episode())
    shown = client.get("/api/queue").json()
    assert label_group(client, shown, "fault").status_code == 200
    assert label_group(client, shown, "normal").status_code == 409
    assert desk.labels() == ["fault"]


def test_of_many_people_who_label_at_once_one_wins_and_the_rest_are_told(desk):
    number, seen = desk.save(episode()).id, desk.database.revision()

    def attempt(who):
        with Database(desk.config.data_dir) as database:
            try:
                labels.label_as_seen(database, number, labels.Label("fault"), who, seen)
            except Conflict:
                return None
        return who

    with ThreadPoolExecutor(6) as pool:
        winners = list(filter(None, pool.map(attempt, "abcdef")))
    assert winners == [episodes.get(desk.database, number)["labelled_by"]]


def test_a_label_is_replaced_only_by_someone_who_has_seen_it(desk, client):
    path = f"/api/episodes/{desk.save(episode()).id}"
    client.post(f"{path}/label", json={"label": "fault"})
    refused = client.post(f"{path}/label", json={"label": "normal"})
    assert (refused.status_code, desk.labels()) == (409, ["fault"])
    assert "local has labelled episode 1 fault" in refused.json()["error"]
    client.post(f"{path}/label", json={"label": "normal", "seen": client.get(path).json()["revision"]})
    assert desk.labels() == ["normal"]


def test_an_episode_seen_as_a_review_is_not_labelled_once_it_is_an_alarm(desk, client):
    growing = desk.save(episode(open=True))
    seen = client.get("/api/episodes/1").json()["revision"]
    growing.verdict = "anomaly"
    desk.save(growing)
    assert client.post("/api/episodes/1/label", json={"label": "normal", "seen": seen}).status_code == 409


def test_an_episode_passed_as_normal_returns_when_it_becomes_an_alarm(desk, client):
    growing = desk.save(episode(open=True))
    client.post("/api/episodes/1/label", json={"label": "normal"})
    growing.verdict = "anomaly"
    desk.save(growing)
    assert client.get("/api/queue").json()["waiting"] == 1
    assert [entry["action"] for entry in client.get("/api/audit").json()] == ["reopen", "label"]


def test_undoing_a_group_spares_what_someone_has_relabelled_since(desk, client):
    for _ in range(3):
        desk.save(episode())
    decision = label_group(client, client.get("/api/queue").json()).json()
    labelling.label(desk.database, [2], labels.Label("fault"), "night shift")
    undo = {"revision": decision["revision"]}
    assert client.post("/api/undo", json=undo).json()["episodes"] == 2
    assert desk.labels() == [None, "fault", None]
    assert client.post("/api/undo", json=undo).status_code == 409


def test_undo_restores_the_earlier_label_with_its_note_and_its_author(desk, client):
    desk.save(episode())
    labelling.label(desk.database, [1], labels.Label("fault", "valve", "half shut"), "night shift")
    before = episodes.get(desk.database, 1)
    decision = client.post("/api/episodes/1/label", json={"label": "normal", "seen": before["revision"]})
    client.post("/api/undo", json={"revision": decision.json()["revision"]})
    assert episodes.get(desk.database, 1) | {"revision": 0} == before | {"revision": 0}


def test_an_episode_shows_how_its_look_alikes_were_labelled(desk, client):
    for channel in ("flow", "flow", "flow", "amps", "flow"):
        desk.save(episode(channel=channel))
    labelling.label(desk.database, [1, 2, 4], labels.Label("fault", "valve"), "night shift")
    labelling.label(desk.database, [3], labels.Label("normal"), "night shift")
    similar = client.get("/api/episodes/5").json()["similar"]
    assert [(each["latest"]["label"], each["episodes"]) for each in similar] == [("fault", 2), ("normal", 1)]
    assert "2 times" in client.get("/episodes/5").text


def test_next_walks_through_all_that_wait_and_ends_at_the_queue(desk, client):
    for verdict in ("review", "anomaly", "review", "anomaly"):
        desk.save(episode(verdict))
    walked = ["/episodes/4"]
    while walked[-1] != "/queue":
        walked.append(client.get(f"{walked[-1]}/next", follow_redirects=False).headers["location"])
    assert walked == ["/episodes/4", "/episodes/2", "/episodes/3", "/episodes/1", "/queue"]
