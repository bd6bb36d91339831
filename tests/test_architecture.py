"""What docs/architecture.md promises to someone who extends the product."""

import ast
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from offnominal_agent import kinds
from tests.support import plant
from tests.support.services import eventually

ROOT = Path(__file__).parents[1]
PACKAGES = ("agent/offnominal_agent", "training/offnominal_training")
SOURCES = {path: ast.parse(path.read_text()) for each in PACKAGES for path in (ROOT / each).rglob("*.py")}

PAIRS = """
from offnominal_agent.formats.common.errors import Refusal
from offnominal_agent.formats.format import Format


class Pairs(Format):
    reasons = ("bad_pairs",)

    def recognises(self, message, payload):
        return payload.startswith(b"@")

    def read(self, message, payload, batch):
        time, *pairs = payload[1:].decode().split(";")
        if not pairs:
            raise Refusal("bad_pairs", "it has no pairs")
        names, values = zip(*(pair.split(":") for pair in pairs))
        reader = self.decoding.reader(message)
        reader.add_rows(reader.asset(None), names, [time], values)
        self.decoding.accept(reader, message, batch)
"""
CYCLES = """
from offnominal_agent.core.episodes.tracker import EpisodeRule
from offnominal_agent.kinds.sensors import Sensors


class Cycles(Sensors):
    name = "cycles"
    worker = "cycles"

    def episode_rule(self, period):
        return EpisodeRule(delay=2, clear_after=1)


KIND = Cycles
"""


def places(is_wanted, outside):
    return [
        f"{path.relative_to(ROOT)}:{node.lineno}"
        for path, tree in SOURCES.items()
        for node in ast.walk(tree)
        if outside not in path.parts and is_wanted(node)
    ]


def test_all_sql_is_in_the_store():
    def is_sql(node):
        is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
        is_call = isinstance(node, ast.Attribute) and node.attr in ("execute", "executescript")
        return is_call or (is_text and re.search(r"\b(SELECT|INSERT INTO|DELETE FROM|PRAGMA)\b", node.value))

    assert places(is_sql, outside="store") == []
    assert len(places(is_sql, outside="web")) > 50


def test_nothing_asks_for_a_kind_by_its_name():
    def compares_kind(node):
        sides = [node.left, *node.comparators] if isinstance(node, ast.Compare) else []
        names = {each.value for side in sides for each in ast.walk(side) if isinstance(each, ast.Constant)}
        return names & kinds.table().keys() and any(getattr(side, "attr", "") == "kind" for side in sides)

    assert compares_kind(ast.parse('monitor.kind in ("frames", "waveform")', mode="eval").body)
    assert places(compares_kind, outside="") == []


def test_no_two_public_classes_share_a_name():
    classes = (node.name for tree in SOURCES.values() for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in Counter(classes).items() if count > 1 and name[0] != "_"] == []


@pytest.fixture
def extended(tmp_path, site):
    """A copy of the source with one more format and one more kind, which the site's commands then run."""
    agent, training = (
        shutil.copytree(ROOT / each, tmp_path / "source" / Path(each).name) for each in PACKAGES
    )
    added = {
        agent / "formats/pairs": PAIRS,
        agent / "kinds/cycles": CYCLES,
        training / "kinds/cycles": "from offnominal_training.kinds.sensors import SensorTrainer as TRAINER",
    }
    for folder, source in added.items():
        folder.mkdir()
        (folder / "__init__.py").write_text(source)
    table = agent / "formats/registry.py"
    text = table.read_text().replace("import influx,", "import pairs, influx,")
    table.write_text(text.replace("influx.Influx,\n", 'influx.Influx,\n    "pairs": pairs.Pairs,\n'))
    site.env["PYTHONPATH"] = str(tmp_path / "source")
    return site


def test_a_format_is_a_folder_and_a_line_and_a_kind_is_a_folder_in_each_package(extended, broker):
    site, later = extended, plant.readings(60, seed=1)
    later[[10, 30, 31], 0] += 20
    plant.write_csv(site.folder / "normal.csv", plant.readings(400), -400)
    plant.write_csv(site.folder / "later.csv", later)
    settings = (
        'detector = "svdd"\nkind = "cycles"\nformat = "pairs"\nhistory = "normal.csv"\nreject = "normal"'
    )
    site.configure(f'[monitors.press]\ntopic = "press"\n{settings}').run("offnominal-train", "fit")
    assert "Alarms: 1 " in site.run("offnominal-train", "backtest", "press", "later.csv").stdout

    lines = [
        ";".join(
            [f"@{second}", *(f"{name}:{value}" for name, value in zip(plant.CHANNELS, row, strict=True))]
        )
        for second, row in enumerate(later.tolist(), plant.START)
    ]
    site.start()
    broker.publish("press", [b"@1", *(line.encode() for line in lines)])
    eventually(lambda: site.metric("samples_total") == 60)
    assert site.metric("messages_refused_total", reason="bad_pairs") == 1
    assert site.metric("part_up", part="cycles") == 1
    assert [(each["verdict"], each["steps"]) for each in site.episodes()] == [("anomaly", 2)]
    assert "press: kept" in site.run("offnominal-train", "retrain").stdout
