"""Keeps a monitor on its current model, and on its last good one while the current cannot be loaded."""

import logging
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from offnominal_agent.config import Config, configured_name
from offnominal_agent.core.scoring import LoadedModel
from offnominal_agent.errors import UserError
from offnominal_agent.runtime.watchdog import Guard
from offnominal_agent.store.bundles import Bundles

_LOOK_SECONDS = 2
_RETRY_SECONDS = 60
log = logging.getLogger(__name__)


@dataclass
class _Entry:
    loaded: LoadedModel | None = None
    problem: str | None = None
    version: str | None = None
    files: object = None
    tried_at: float = 0.0
    looked_at: float = 0.0
    is_used: bool = True


class ModelCache:
    """Assets that share a bundle share one."""

    def __init__(self, config: Config, guard: Guard) -> None:
        self._config, self._guard = config, guard
        self._monitors: defaultdict[str, dict[str, _Entry]] = defaultdict(dict)

    def current(self, name: str) -> tuple[LoadedModel | None, str | None]:
        """What to score with, if anything, and why the current model is not that, if it is not."""
        entries = self._monitors[configured_name(name)]
        if name == configured_name(name):
            _drop_unused(entries)
        try:
            bundles = Bundles.serving(self._config.data_dir, name)
            version = bundles.current()
        except OSError as error:
            known = entries.get(name) or entries.get(configured_name(name)) or _Entry()
            known.is_used = True
            return known.loaded, f"{name}: its models cannot be read: {error}"
        entry = entries.setdefault(bundles.name, _Entry())
        entry.is_used = True
        if version is not None and self._due(entry, bundles, version):
            self._load(entry, bundles, version)
        return entry.loaded, entry.problem

    def _due(self, entry: _Entry, bundles: Bundles, version: str) -> bool:
        """A bundle's files change only if they are damaged or repaired, and either must be noticed."""
        now = time.monotonic()
        if version == entry.version and now - entry.looked_at < _LOOK_SECONDS:
            return False
        before = entry.version, entry.files
        entry.version, entry.files, entry.looked_at = version, _files(bundles.folder / version), now
        retry = entry.problem is not None and now - entry.tried_at > _RETRY_SECONDS
        return retry or before != (entry.version, entry.files)

    def _load(self, entry: _Entry, bundles: Bundles, version: str) -> None:
        try:
            with self._guard.loading_model(configured_name(bundles.name)):
                monitor = self._config.monitor(bundles.name)
                entry.loaded = LoadedModel(monitor, bundles.load_for(monitor, version))
            entry.problem = None
            log.info("%s: scoring with model %s", bundles.name, version)
        except Exception as error:  # Loading runs a plug-in's code, which may raise anything.
            named = isinstance(error, UserError)
            problem = str(error) if named else f"{bundles.name}: model {version} does not load: {error}"
            if problem != entry.problem:
                log.error("%s", problem)
            entry.problem = problem
        entry.tried_at = time.monotonic()


def _drop_unused(entries: dict[str, _Entry]) -> None:
    """A runner asks for its monitor and then for each asset. One that a whole round has missed has left."""
    for name, entry in list(entries.items()):
        if not entry.is_used:
            del entries[name]
        entry.is_used = False


def _files(folder: Path) -> object:
    try:
        found = [(folder / name).stat() for name in ("model.json", "arrays.safetensors")]
    except (OSError, ValueError):
        return None
    return [(each.st_size, each.st_mtime_ns) for each in found]
