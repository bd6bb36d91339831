"""Which monitors and assets a training command works on."""

from offnominal_agent.config import Config, configured_name
from offnominal_agent.core.topics import Topics
from offnominal_agent.errors import UserError
from offnominal_agent.store import history
from offnominal_agent.store.database import Database


def targets(
    config: Config, database: Database, names: tuple[str, ...], *, every_asset: bool = False
) -> list[str]:
    """The monitors named, or all. A wildcard monitor stands for each asset that was recorded.

    One with a history file stands for itself, unless `every_asset` is asked for.
    """
    chosen = {name: config.monitor(name) for name in names or config.monitors}
    if not chosen:
        raise UserError("the config has no monitors. Add one under [monitors.NAME].")
    for name, monitor in chosen.items():
        if name not in config.monitors and not Topics(monitor).per_asset:
            raise UserError(
                f'there is no monitor "{name}". Did you mean "{configured_name(name)}"? '
                "A monitor's file is named in the config, under `history`."
            )
    assets: dict[str, list[str]] = {}
    for name in history.monitors(database):
        assets.setdefault(configured_name(name), []).append(name)
    found = (
        [name] if monitor.history and not every_asset else assets.get(name, [name])
        for name, monitor in chosen.items()
    )
    return list(dict.fromkeys(target for group in found for target in group))
