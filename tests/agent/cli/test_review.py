import pytest

from offnominal_agent.cli import main as agent
from offnominal_agent.core.episodes.episode import Episode
from offnominal_agent.store import episodes, history, shelving
from offnominal_agent.store.audit import trail
from offnominal_agent.store.database import Database
from offnominal_training.cli import main as train
from tests.support import plant
from tests.support.commands import output, refusal


@pytest.fixture
def database(workdir):
    (workdir / "offnominal.toml").write_text('[monitors.pump]\ntopic = "plant/{asset}"\ndetector = "rapp"')
    with Database(workdir / "data") as database:
        with database.writing():
            episodes.save(database, "pump.a", Episode(verdict="review", started=1, ended=2))
            history.append(database, "pump.a", plant.samples(plant.readings(5)))
        yield database


@pytest.mark.parametrize(
    "command",
    [
        ("review", "shelve", "pump.typo", "8h"),
        ("review", "list", "--monitor", "pump.typo"),
        ("export", "pump.typo"),
    ],
)
def test_an_asset_that_was_never_seen_is_refused(database, command):
    assert 'no monitor "pump.typo"' in refusal(agent, *command)
    assert shelving.shelved(database) == {}


def test_an_asset_that_was_seen_can_be_shelved_while_the_agent_is_stopped(database):
    output(agent, "review", "shelve", "pump.a", "8h", "--note", "x" * 10_000)
    assert list(shelving.shelved(database)) == ["pump.a"]


@pytest.mark.parametrize(
    ("program", "command", "most"),
    [
        (agent, ("review", "shelve", "pump", "8h", "--note"), 10_000),
        (agent, ("review", "label", 1, "fault", "--note"), 10_000),
        (agent, ("review", "label", 1, "fault", "--kind"), 200),
        (train, ("baseline", "pump", "--note"), 10_000),
    ],
)
def test_text_that_the_api_would_refuse_is_refused(database, program, command, most):
    assert f"up to {most:,} characters" in refusal(program, *command, "x" * (most + 1))
    assert trail(database, 10) == []


def test_the_list_shows_each_episodes_kind_and_when_it_was_raised(database):
    header, row = (line.split() for line in output(agent, "review", "list").splitlines())
    assert header[2:7] == ["kind", "verdict", "started", "raised", "alarmed"]
    assert row[2:6] == ["machine", "review", row[4], row[4]]


def test_the_list_says_which_episodes_came_late(database):
    with database.writing():
        episodes.save(
            database, "pump.a", Episode(verdict="review", started=1, ended=2, open=False, late=True)
        )
    header, *rows = output(agent, "review", "list").splitlines()
    assert [row[header.index("late") :].split() for row in rows] == [["yes"], ["no"]]
