"""Opens a frozen site, and reads all of it back by the commands and the API alone."""

import hashlib
import json
import re
import shutil

from tests.support.services import Site, eventually

PASSWORD = "a simulated password"
PLUG_IN = "plug-in"
TEST_FILES = {
    "pump": "tests/pump.csv",
    "fleet.a": "tests/pump.csv",
    "press": "tests/press.csv",
    "motor": "tests/motor.jsonl",
    "line": "tests/frames",
    "yard": "tests/frames",
}
TABLES = ("pump", "fleet.a", "fleet.b", "press", "motor")


def reopened(archive, folder, broker):
    """Only the ports of its config change."""
    shutil.unpack_archive(archive, folder)
    site = Site(folder, broker.url)
    site.env["PYTHONPATH"] = str(folder / PLUG_IN)
    ports = iter((broker.port, site.web_port, site.metrics_port))
    site.config.write_text(
        re.sub(r"(?<=127\.0\.0\.1:)\d+", lambda _: str(next(ports)), site.config.read_text())
    )
    site.given = json.loads((folder / "given.json").read_text())
    site.http.headers["Authorization"] = f"Bearer {site.given['token']}"
    return site


def printed(site, *command):
    return json.loads(site.run(*command, "--json").stdout)


def observe(site):
    """Scores the journal's backlog, and then restores the backup."""
    seen = {
        "stored episodes": printed(site, "offnominal", "review", "list"),
        "models": printed(site, "offnominal-train", "models"),
        "users": printed(site, "offnominal", "users", "list"),
        "scores": {
            name: site.table("offnominal-train", "score", name, path) for name, path in TEST_FILES.items()
        },
    }
    site.start()
    eventually(lambda: site.metric("messages_received_total") == site.given["messages"])
    seen |= _running(site, {episode["id"] for episode in seen["stored episodes"]})
    site.stop()
    seen["history"] = {name: site.table("offnominal", "export", name) for name in TABLES}
    site.run("offnominal", "restore", "backup.zip")
    seen["restored episodes"] = printed(site, "offnominal", "review", "list")
    seen["restored models"] = printed(site, "offnominal-train", "models")
    seen["restored history"] = site.table("offnominal", "export", "pump")
    return seen


def _running(site, stored):
    def get(path):
        return site.http.get(f"{site.web}/api/{path}").raise_for_status()

    episodes = []
    for listed in sorted(site.episodes(), key=lambda each: (each["monitor"], each["started"], each["kind"])):
        episode = get(f"episodes/{listed['id']}").json()
        if episode["id"] in stored:
            pictures = (get(f"episodes/{episode['id']}/pictures/{name}") for name in episode["pictures"])
            episode["original"] = [
                hashlib.sha256(each.content).hexdigest()
                for each in pictures
                if each.url.path.endswith("original")
            ]
        # The two workers save in either order, and a new episode is dated by the box's clock.
        passing = ("revision",) if episode["id"] in stored else ("revision", "id", "recorded")
        episodes.append({key: value for key, value in episode.items() if key not in passing})
    monitors = printed(site, "offnominal", "status")["monitors"]
    return {
        "episodes": episodes,
        "counts": {monitor["name"]: monitor["tally"] for monitor in monitors},
        "audit": get("audit").json(),
        "training": {name: get(f"models/{name}").json() for name in ("pump", "line", "motor")},
        "log-in": site.http.post(
            f"{site.web}/api/login", json={"name": "shift", "password": PASSWORD}
        ).status_code,
    }
