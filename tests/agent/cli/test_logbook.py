import json

from offnominal_agent.cli import main as agent
from offnominal_agent.store import history
from offnominal_agent.store.database import Database
from offnominal_training.cli import main as train
from tests.support import plant
from tests.support.commands import output, refusal


def listed():
    entries = json.loads(output(agent, "logbook", "list", "pump", "--json"))
    return [(each["kind"], each["note"]) for each in entries]


def test_entries_and_baselines_are_recorded_listed_and_taken_back(workdir):
    with Database(workdir / "data") as database, database.writing():
        history.append(database, "pump", plant.samples(plant.readings(5)))
    said = output(agent, "logbook", "missed", "pump", "--at", "2026-03-01 15:00+01:00", "--note", "seal")
    assert "Entry 1: a missed failure of pump at 2026-03-01T14:00:00Z" in said
    output(train, "baseline", "pump", "--note", "new seal")
    output(agent, "logbook", "repair", "pump")
    assert "already has a repair" in refusal(agent, "logbook", "repair", "pump")
    assert listed() == [("missed", "seal"), ("repair", "new seal"), ("repair", "")]
    assert "new seal" in output(agent, "logbook", "list")

    assert "in the future" in refusal(agent, "logbook", "repair", "pump", "--at", "2072-03-01")
    assert "in the future" in refusal(train, "baseline", "pump", "--since", "2072-03-01")
    output(agent, "logbook", "retract", 3)
    output(train, "baseline", "pump", "--withdraw")
    assert listed() == [("missed", "seal")]


def test_a_retrain_that_fails_names_the_command_to_run_next(workdir):
    assert "Next: Put the cause right, and then run `offnominal-train retrain pump`" in refusal(
        train, "retrain"
    )
