"""What the metrics take from the data folder: the review queue, training's findings, and disk use."""

import contextlib
import logging
import os
import shutil
import sqlite3
import time
from pathlib import Path
from typing import NamedTuple

import msgspec

from offnominal_agent.store import episodes, training_records
from offnominal_agent.store.database import ReadOnlyDatabase

_WALK_SECONDS = 60
log = logging.getLogger(__name__)


class Records(NamedTuple):
    """Each by monitor."""

    queue: dict[str, dict[str, episodes.Waiting]]
    drift: dict[str, training_records.Drift]
    retrain: dict[str, training_records.Retrain]


def read_records(data_dir: Path) -> Records | None:
    """Three queries, however many monitors there are. None where the database cannot be read."""
    try:
        with ReadOnlyDatabase(data_dir) as database:
            queue = episodes.waiting(database)
            return Records(
                queue,
                training_records.read_all(database, training_records.Drift),
                training_records.read_all(database, training_records.Retrain),
            )
    except (sqlite3.Error, OSError, msgspec.DecodeError, ValueError, TypeError) as error:
        # Damage can also show as a value of the wrong type.
        log.warning("the metrics cannot read the database: %s", error)
        return None


class Disk:
    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir
        self._used = 0
        self._walk_at = float("-inf")

    def used(self) -> int:
        """Up to a minute old, because a large fleet's models are many files."""
        if time.monotonic() >= self._walk_at:
            self._walk_at = time.monotonic() + _WALK_SECONDS
            self._used = 0
            for folder, _, names in os.walk(self._data_dir):
                # Files come and go while they are counted.
                for name in names:
                    with contextlib.suppress(OSError):
                        self._used += Path(folder, name).stat().st_size
        return self._used

    def free_and_total(self) -> tuple[int, int] | tuple[None, None]:
        try:
            usage = shutil.disk_usage(self._data_dir)
        except OSError:
            return None, None
        return usage.free, usage.total
