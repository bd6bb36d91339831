"""What the database says of the monitors, for the time before their worker has reported."""

from offnominal_agent.store.database import Database


def open_episodes(database: Database) -> dict[str, dict[str, int]]:
    """For each monitor or asset that has a checkpoint, how many are open, by verdict."""
    found: dict[str, dict[str, int]] = {
        name: {} for (name,) in database.execute("SELECT name FROM checkpoints")
    }
    counts = "SELECT monitor, verdict, count(*) FROM episodes WHERE open AND late IS NOT TRUE GROUP BY 1, 2"
    for name, verdict, count in database.execute(counts):
        found.setdefault(name, {})[verdict] = count
    return found
