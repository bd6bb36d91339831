"""A run's episodes as the API would have given them."""

from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import structs

from offnominal_agent.core.episodes.episode import Episode
from offnominal_agent.core.timestamps import iso
from offnominal_agent.store import episodes
from offnominal_agent.store.database import Database
from offnominal_agent.store.episodes import Record
from offnominal_training.backtest.run import raised


def records(monitor: str, found: list[Episode]) -> list[Record]:
    """Numbered from 1. They pass through a database of their own, as only the store knows a record's form."""
    made = []
    with TemporaryDirectory() as folder, Database(Path(folder)) as database, database.writing():
        for episode in found:
            saved = structs.replace(episode, id=0, evidence=None, pictures={})
            episodes.save(database, monitor, saved)
            record = episodes.get(database, saved.id)
            made.append(record | {"recorded": iso(raised(episode)), "alarm_recorded": record["alarmed"]})
    return made
