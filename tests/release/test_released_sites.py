"""What a release stored opens whole, and its configs and plug-ins still work. Never edit the ZIP files."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.release.reopening import PLUG_IN, observe, printed, reopened
from tests.support.services import Mosquitto

RELEASES = sorted(Path(__file__).parent.glob("*.zip"))
PARTS = (
    *("stored episodes", "models", "users", "scores", "episodes", "counts", "audit", "training", "log-in"),
    *("history", "restored episodes", "restored models", "restored history"),
)


def assert_holds(seen, expected, place):
    """A later release may add fields. Scores and features differ in their last digits between processors."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in seen, f"{place} lacks {key}"
            assert_holds(seen[key], value, f"{place}.{key}")
    elif isinstance(expected, list):
        assert len(seen) == len(expected), place
        for index, pair in enumerate(zip(seen, expected, strict=True)):
            assert_holds(*pair, f"{place}[{index}]")
    elif isinstance(expected, float) or (place.endswith(".score") and expected):
        assert float(seen) == pytest.approx(float(expected), rel=1e-3, abs=1e-6), place
    elif place.startswith("history.motor") and not place.endswith(".time") and expected:
        assert float(seen) == pytest.approx(float(expected), rel=1e-9), place
    else:
        assert seen == expected, place


@pytest.fixture(scope="module", params=RELEASES, ids=lambda path: path.stem)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def opened(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    with Mosquitto(folder / "broker") as broker, reopened(release, folder / "site", broker) as site:
        return observe(site), json.loads((site.folder / "expected.json").read_text()), site.log


@pytest.mark.parametrize("part", PARTS)
def test_the_site_reads_as_it_did_in_its_release(opened, part):
    seen, expected, _ = opened
    assert expected[part]
    assert_holds(seen[part], as_still_told(expected[part]) if part == "episodes" else expected[part], part)


def as_still_told(episodes):
    """A series' backlog gives the same episodes, now with their largest departure and own end."""
    retold = ("ended", "summary", "look", "drivers", "evidence", "similar")
    return [
        {key: value for key, value in each.items() if not (is_of_backlog(each) and key in retold)}
        for each in episodes
    ]


def is_of_backlog(episode):
    is_series = episode["monitor"].partition(".")[0] in ("pump", "fleet")
    return is_series and episode["kind"] == "machine" and not episode["label"]


def test_episodes_that_were_open_go_on_with_the_same_channels_and_the_right_direction(opened):
    seen, expected, _ = opened
    pairs = [
        pair for pair in zip(seen["episodes"], expected["episodes"], strict=True) if is_of_backlog(pair[1])
    ]
    assert sorted(now["look"] for now, _ in pairs) == ["amps high", "amps high", "flow low"]
    for now, then in pairs:
        assert now["drivers"][0]["channel"] == then["drivers"][0]["channel"]
        assert then["started"] < now["ended"] <= then["ended"]


def test_no_checkpoint_or_model_is_given_up(opened):
    assert "level=error" not in opened[2]


def test_retraining_still_has_its_reference_periods_and_labelled_episodes(release, tmp_path, broker):
    with reopened(release, tmp_path / "site", broker) as site:
        (site.folder / "history").rename(site.folder / "gone")
        [normal] = [
            each for each in printed(site, "offnominal", "review", "list") if each["label"] == "normal"
        ]
        site.run("offnominal", "review", "label", normal["id"], "none")
        pump, *others = printed(site, "offnominal-train", "retrain", "pump", "line")
    assert {pump["monitor"], others[0]["monitor"]} == {"pump", "line"}
    assert pump["version"] and pump["normal"] == [] and len(pump["faults"]) == 1


def test_a_plug_in_written_from_the_releases_manual_conforms(release, tmp_path, broker):
    with reopened(release, tmp_path / "site", broker) as site:
        check = "from offnominal_detectors import conformance; conformance.check('zscore', {'steps': 8})"
        environment = os.environ | {"PYTHONPATH": str(site.folder / PLUG_IN)}
        subprocess.run([sys.executable, "-c", check], env=environment, check=True)
        [model] = printed(site, "offnominal-train", "fit", "fleet")
    assert model["detector"] == ["zscore"]
