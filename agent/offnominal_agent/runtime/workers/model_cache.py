"""Keeps a monitor on its current model, and on its last good one while the current cannot be loaded."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from offnominal_agent.config import Monitor, configured_name
from offnominal_agent.core.model import Model
from offnominal_agent.errors import UserError
from offnominal_agent.runtime.watchdog.guard import Guard
from offnominal_agent.store.bundles import Bundles

J = TypeVar("J")
_LOOK_SECONDS = 2
_RETRY_SECONDS = 60
log = logging.getLogger(__name__)


@dataclass
class _Loaded(Generic[J]):
    ready: J | None = None
    problem: str | None = None
    version: str | None = None
    files: object = None
    tried_at: float = 0.0
    looked_at: float = 0.0


class ModelCache(Generic[J]):
    """`J` is a model made ready to score. Assets that share a bundle share one."""

    def __init__(
        self, data_dir: Path, monitor: Monitor, prepare: Callable[[Monitor, Model], J], guard: Guard
    ) -> None:
        self._data_dir, self._monitor, self._prepare, self._guard = data_dir, monitor, prepare, guard
        self._loaded: dict[str, _Loaded[J]] = {}

    def current(self, name: str) -> tuple[J | None, str | None]:
        """What to score with, if anything, and why the current model is not that, if it is not."""
        try:
            bundles = Bundles.serving(self._data_dir, name)
            version = bundles.current()
        except OSError as error:
            known = self._loaded.get(name) or self._loaded.get(configured_name(name))
            return known.ready if known else None, f"{name}: its models cannot be read: {error}"
        loaded = self._loaded.setdefault(bundles.name, _Loaded())
        if version is not None and self._due(loaded, bundles, version):
            self._load(loaded, bundles, version)
        return loaded.ready, loaded.problem

    def _due(self, loaded: _Loaded[J], bundles: Bundles, version: str) -> bool:
        """A bundle's files change only if they are damaged or repaired, and either must be noticed."""
        now = time.monotonic()
        if version == loaded.version and now - loaded.looked_at < _LOOK_SECONDS:
            return False
        before = loaded.version, loaded.files
        loaded.version, loaded.files, loaded.looked_at = version, _files(bundles.folder / version), now
        retry = loaded.problem is not None and now - loaded.tried_at > _RETRY_SECONDS
        return retry or before != (loaded.version, loaded.files)

    def _load(self, loaded: _Loaded[J], bundles: Bundles, version: str) -> None:
        try:
            with self._guard.loading_model(configured_name(bundles.name)):
                loaded.ready = self._prepare(self._monitor, bundles.load_for(self._monitor, version))
            loaded.problem = None
            log.info("%s: scoring with model %s", bundles.name, version)
        except Exception as error:  # Loading runs a plug-in's code, which may raise anything.
            named = isinstance(error, UserError)
            problem = str(error) if named else f"{bundles.name}: model {version} does not load: {error}"
            if problem != loaded.problem:
                log.error("%s", problem)
            loaded.problem = problem
        loaded.tried_at = time.monotonic()


def _files(folder: Path) -> object:
    try:
        found = [(folder / name).stat() for name in ("model.json", "arrays.safetensors")]
    except (OSError, ValueError):
        return None
    return [(each.st_size, each.st_mtime_ns) for each in found]
