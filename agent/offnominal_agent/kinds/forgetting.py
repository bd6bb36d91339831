"""Ends what is live of an asset that has left. Its history, episodes, labels and models stay.

A person's request is a row in the database. The runner that has the asset finds it within seconds, and ends
the asset in the transaction that removes the row, so a crash leaves either all of it done or none.

With no agent running, all that is in the database is ended at once. The request then stands until the next
start, when the runner frees the asset's place.
"""

from collections.abc import Collection

from offnominal_agent.config import Config, configured_name
from offnominal_agent.core.message import Publication
from offnominal_agent.errors import UserError
from offnominal_agent.queries.monitors import require
from offnominal_agent.sinks.mqtt.outbox import cleared_state, publication
from offnominal_agent.store import checkpoints, episodes, forget_requests, outbox, shelving
from offnominal_agent.store.database import Database


def named_by(config: Config, database: Database, name: str, live: Collection[str]) -> list[str]:
    """What there is to forget. A monitor stands for its assets. `live` are the names that an agent shows."""
    monitor = configured_name(name)
    held = {*checkpoints.names(database, monitor), *live}
    found = sorted(each for each in held if name in (each, configured_name(each)))
    if monitor not in config.monitors and monitor in live:
        raise UserError(f"{monitor} has left the config, but the agent still runs it. Reload the agent.")
    if name in config.monitors:
        if not (found := [each for each in found if each != name]):
            raise UserError(
                f"{name} is in the config, and has no assets to forget. To stop watching it, take it out of"
                " the config and reload the agent. That ends its episodes and clears its retained state."
            )
    elif not found and not checkpoints.is_known(database, name):
        require(config, database, name)
    return found


def ask(config: Config, database: Database, names: Collection[str], who: str, *, is_running: bool) -> None:
    with database.writing():
        for name in names:
            forget_requests.add(database, name, who)
            if not is_running:
                outbox.add(database, forget(config, database, name))
            if configured_name(name) not in config.monitors:
                forget_requests.remove(database, name)


def forget(config: Config, database: Database, name: str) -> list[Publication]:
    """Call it inside a transaction, and publish what it returns."""
    ended = start_afresh(config, database, name)
    # A machine that later takes this name must not inherit a shelf.
    shelving.remove(database, name)
    return [*ended, cleared_state(config, name)]


def start_afresh(config: Config, database: Database, name: str) -> list[Publication]:
    """Drops its checkpoint and ends its episodes. It is called as `forget` is."""
    about = {"shelved": shelving.until(shelving.shelved(database), name) is not None}
    return [
        publication(config, name, "episode", episodes.get(database, episode) | about)
        for episode in checkpoints.drop(database, name)
    ]
