"""Which monitors and assets a training command works on."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache

from offnominal_agent import kinds
from offnominal_agent.config import Config, asset_name, configured_name
from offnominal_agent.core.topics import Topics
from offnominal_agent.errors import UserError
from offnominal_agent.kinds.histories import Histories
from offnominal_agent.store import history
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.database import Database


class ConfiguredHistories:
    """Each monitor's `history`. The latest stays open, since a monitor's assets come one after another."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._opened = lru_cache(maxsize=1)(self._open)

    def of(self, name: str) -> Histories | None:
        return self._opened(configured_name(name))

    def fleet(self, name: str) -> list[str]:
        """The assets that each have a history. What is wrong with the files is left for the fit to say."""
        with suppress(UserError, OSError):
            if (histories := self.of(name)) and histories.is_fleet:
                return [f"{name}.{asset}" for asset in histories.assets]
        return []

    def _open(self, name: str) -> Histories | None:
        monitor = self._config.monitor(name)
        return Histories(kinds.of(monitor), monitor.history) if monitor.history else None


def to_fit(
    config: Config, database: Database, names: tuple[str, ...], histories: ConfiguredHistories
) -> list[str]:
    """The monitors named, or all. One stands for the assets of its history, or else for those recorded."""
    seen = history.monitors(database)

    def assets(name: str) -> list[str]:
        return histories.fleet(name) if config.monitor(name).history else _assets_among(seen, name)

    return _expanded(config, names, assets)


def in_use(
    config: Config, database: Database, names: tuple[str, ...], histories: ConfiguredHistories | None = None
) -> list[str]:
    """The monitors named, or all. One stands for each of its assets that was recorded or has a model.

    Where none has a model, it stands for those of `histories` too.
    """
    seen, fitted = history.monitors(database), Bundles.names(config.data_dir)

    def assets(name: str) -> list[str]:
        with_models = _assets_among(fitted, name)
        unfitted = histories.fleet(name) if histories and not with_models else []
        return _assets_among(seen, name) + [each for each in with_models if each != name] + unfitted

    return _expanded(config, names, assets)


def in_file(config: Config, name: str, histories: Histories) -> list[str]:
    """Those whose models `score` or `backtest` runs a file through."""
    names = [f"{name}.{asset}" for asset in histories.assets]
    if asset_name(name) or not names:
        return [name]
    return names if histories.is_fleet else [Bundles.serving(config.data_dir, names[0]).name]


def known_assets(config: Config, names: Sequence[str], histories: Histories | None) -> set[str]:
    """Of one monitor: those of `names`, those with a model, and those of the history."""
    if not any(map(asset_name, names)):
        return set()
    fitted = _assets_among(Bundles.names(config.data_dir), configured_name(names[0]))
    return {*map(asset_name, [*names, *fitted]), *(histories.assets if histories else ())} - {""}


def _assets_among(names: Sequence[str], monitor: str) -> list[str]:
    return [name for name in names if configured_name(name) == monitor]


def _expanded(config: Config, names: tuple[str, ...], assets: Callable[[str], list[str]]) -> list[str]:
    chosen = {name: config.monitor(name) for name in names or config.monitors}
    if not chosen:
        raise UserError("the config has no monitors. Add one under [monitors.NAME].")
    for name, monitor in chosen.items():
        if name not in config.monitors and not Topics(monitor).per_asset:
            raise UserError(
                f'there is no monitor "{name}". Did you mean "{configured_name(name)}"? '
                "A monitor's file is named in the config, under `history`."
            )
    found = ((name in config.monitors and assets(name)) or [name] for name in chosen)
    return list(dict.fromkeys(target for group in found for target in group))
