"""Keeps a monitor on its current model, and on its last good one while the current cannot be loaded."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from offnominal_agent.config import Monitor
from offnominal_agent.core.model import Model
from offnominal_agent.errors import UserError
from offnominal_agent.store.bundles import Bundles

J = TypeVar("J")
log = logging.getLogger(__name__)


class Serving(Generic[J]):
    """`J` is a model made ready to score. Assets that share a bundle share one."""

    def __init__(self, data_dir: Path, monitor: Monitor, prepare: Callable[[Monitor, Model], J]) -> None:
        self._data_dir, self._monitor, self._prepare = data_dir, monitor, prepare
        self._loaded: dict[str, tuple[str, J | None, str | None]] = {}

    def current(self, name: str) -> tuple[J | None, str | None]:
        """What to score with, if anything, and why the current model is not that, if it is not."""
        bundles = Bundles.serving(self._data_dir, name)
        version = bundles.current()
        tried, ready, problem = self._loaded.get(bundles.name, (None, None, None))
        if version is None or version == tried:
            return ready, problem
        try:
            ready, problem = self._prepare(self._monitor, bundles.load_for(self._monitor, version)), None
            log.info("%s: scoring with model %s", bundles.name, version)
        except Exception as error:  # Loading runs a plug-in's code, which may raise anything.
            problem = (
                str(error)
                if isinstance(error, UserError)
                else f"{name}: model {version} does not load: {error}"
            )
            log.error("%s", problem)
        self._loaded[bundles.name] = version, ready, problem
        return ready, problem
