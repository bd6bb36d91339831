"""The manual's examples are run, so that they stay true."""

import re
import shlex
from pathlib import Path

import pytest

from offnominal_agent.config import schema
from offnominal_agent.config.load import parse_config
from tests.support.services import eventually

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def test_config_examples_load():
    examples = [text for page in PAGES for text in blocks(page, "toml") if "[project" not in text]
    assert len(examples) > 5
    for text in examples:
        # The plug-in page names a detector that is installed only by its own test.
        parse_config(
            re.sub(
                r'detector = "(?!rapp|dshdd|svdd|ocsvm|geotrans|patches|river|estimator)\w+"',
                'detector = "svdd"',
                text,
            ),
            ROOT,
        )


def test_the_python_example_runs():
    [example] = blocks(ROOT / "docs/detectors.md", "python")
    names = {}
    exec(example, names)
    assert names["model"].inner_radius_ < names["model"].outer_radius_


def test_every_setting_is_documented():
    page = (ROOT / "docs/configuration.md").read_text()
    tables = (schema.Broker, schema.Web, schema.Metrics, schema.Retention, schema.Monitor, schema.Receiver)
    assert [key for table in tables for key in table.__struct_fields__ if f"`{key}`" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


@pytest.mark.parametrize("page", ["README.md", "docs/getting-started.md"])
def test_the_quick_start_goes_from_a_real_file_to_an_alarm(page, site, data):
    lines = (data / "skab/valve1/3.csv").read_text().splitlines(keepends=True)
    (site.folder / "pump.csv").write_text("".join(lines[:401]))
    (site.folder / "later.csv").write_text("".join(lines))
    commands = next(text for text in blocks(ROOT / page, "sh") if "offnominal replay" in text)
    for line in commands.splitlines():
        words = shlex.split(line, comments=True)
        if words[:2] == ["offnominal", "run"]:
            site.start()
        elif words[0].startswith("offnominal"):
            site.run(*words)
        if words[:2] == ["offnominal", "init"]:
            # Only the ports differ from a user's.
            site.configure("[monitors." + site.config.read_text().partition("[monitors.")[2])
        if words[:2] == ["offnominal", "replay"]:
            eventually(lambda: site.metric("samples_total") == len(lines) - 1)
    assert "anomaly" in [episode["verdict"] for episode in site.episodes()]


def test_the_architecture_page_names_files_that_exist():
    roots = (ROOT, ROOT / "agent/offnominal_agent", ROOT / "training/offnominal_training")
    named = re.findall(r"`([a-z_/]+(?:\.py|/))`", (ROOT / "docs/architecture.md").read_text())
    assert len(named) > 30
    assert [name for name in named if not any((root / name).exists() for root in roots)] == []
