"""A real pump's history to a model, and its run through a real broker to an episode."""

import json

from tests.support.services import eventually

PUMP = """
[monitors.pump]
topic = "plant/pump/telemetry"
detector = "rapp"
history = "normal.csv"
ignore = ["anomaly", "changepoint"]
publish_verdicts = true
"""


def test_a_replayed_valve_fault_becomes_an_episode_with_the_scores_of_the_file(site, broker, data):
    run = data / "skab/valve1/3.csv"
    lines = run.read_text().splitlines(keepends=True)
    (site.folder / "normal.csv").write_text("".join(lines[:401]))
    site.configure(PUMP)
    assert "Volume Flow RateRMS" in site.run("offnominal-train", "fit").stdout
    scored = site.table("offnominal-train", "score", "pump", run)
    assert len(scored) == len(lines) - 1
    assert scored[0] == {
        "time": "2020-03-09T11:14:34Z",
        "score": "",
        "verdict": "unknown",
        "reason": "warming_up",
    }

    site.start()
    live = []
    with broker.client() as listener:
        listener.on_message = lambda client, userdata, message: live.append(json.loads(message.payload))
        listener.subscribe("offnominal/pump/verdict")
        site.run("offnominal", "replay", "pump", run, "--speed", "1000")
        eventually(lambda: len(live) == len(scored) == site.metric("samples_total", monitor="pump"))
    assert [(step["time"], step["score"], step["verdict"]) for step in live] == [
        (row["time"], float(row["score"]) if row["score"] else None, row["verdict"]) for row in scored
    ]
    for verdict in ("normal", "review", "anomaly", "unknown"):
        assert site.metric("samples_total", verdict=verdict) == sum(
            row["verdict"] == verdict for row in scored
        )

    faulty = [
        row["time"] for row, line in zip(scored, lines[1:], strict=True) if line.split(";")[-2] == "1.0"
    ]
    [alarm] = [episode for episode in site.episodes() if episode["verdict"] == "anomaly"]
    assert faulty[0] <= alarm["started"] <= faulty[-1]
    assert (alarm["monitor"], alarm["label"]) == ("pump", None)
    leading = alarm["drivers"][0]
    assert leading["channel"] == "Volume Flow RateRMS"
    assert leading["actual"] < leading["expected"]

    site.run("offnominal", "review", "label", alarm["id"], "fault")
    listed = json.loads(site.run("offnominal", "review", "list", "--json").stdout)
    assert [episode["label"] for episode in listed if episode["id"] == alarm["id"]] == ["fault"]
    assert len(site.table("offnominal", "export", "pump")) == len(scored)
    assert site.stop() == 0
