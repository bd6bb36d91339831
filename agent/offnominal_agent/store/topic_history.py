"""The topics that each monitor has had, so that messages that waited through an edit can still be read."""

import logging
from collections.abc import Mapping
from pathlib import Path

import msgspec

from offnominal_agent.config import Monitor
from offnominal_agent.store.files import write_atomically

_FILE = "topics.json"
_MOST_ERAS = 20
log = logging.getLogger(__name__)


class Addressing(msgspec.Struct, frozen=True):
    """The settings that go with a monitor's topic."""

    topic: tuple[str, ...]
    format: str
    asset_field: str | None


class Era(msgspec.Struct):
    """A time in which the monitors and their topics stayed the same."""

    monitors: dict[str, Addressing]
    last_batch: int = 0
    """Of the journal, once the era has ended."""


class _Stored(msgspec.Struct):
    format: int
    eras: list[Era]


def read(folder: Path) -> list[Era]:
    """Oldest first. The last is that of the config which the agent last ran with."""
    try:
        return msgspec.json.decode((folder / _FILE).read_bytes(), type=_Stored).eras
    except FileNotFoundError:
        return []
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        log.error("%s cannot be read, so earlier topics are forgotten: %s", folder / _FILE, error)
        return []


def begin(folder: Path, monitors: Mapping[str, Monitor], last_batch: int) -> list[Era]:
    """Notes the config that intake is about to run with. Returns the eras before it."""
    eras = read(folder)
    current = {
        name: Addressing(each.topics, each.format, each.asset_field) for name, each in monitors.items()
    }
    if not eras or eras[-1].monitors != current:
        for ended in eras[-1:]:
            ended.last_batch = max(last_batch, *(era.last_batch for era in eras))
        eras = [*eras[-_MOST_ERAS:], Era(current)]
        write_atomically(folder / _FILE, msgspec.json.encode(_Stored(1, eras)))
    return eras[:-1]
