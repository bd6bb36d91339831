"""Where a monitor's history comes from: the files that its config names, or what the agent recorded."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from offnominal_agent.config import Config, Monitor, configured_name
from offnominal_agent.core.samples import SECOND, Flag, Samples
from offnominal_agent.core.topics import Topics
from offnominal_agent.errors import UserError
from offnominal_agent.files.sample_files import open_samples
from offnominal_agent.store import history
from offnominal_agent.store.database import Database
from offnominal_detectors.contract import Progress, silent
from offnominal_training.data.time_ranges import Selection

MARGIN_STEPS = 60


@dataclass(frozen=True, slots=True)
class History:
    rows: int
    chunks: Iterator[Samples]
    notes: list[str] = field(default_factory=list)

    def read(self, selection: Selection, progress: Progress = silent) -> Iterator[Samples]:
        """The selected rows. Where others were left out, the next is marked as a break."""
        done, broken = 0, False
        for chunk in self.chunks:
            done += len(chunk)
            progress(min(done / max(self.rows, 1), 1))
            if selection.use or selection.skip:
                allowed = selection.allows(chunk.times)
                after_gap = np.concatenate([[broken], ~allowed[:-1]])
                broken = not allowed[-1]
                chunk = replace(chunk, flags=chunk.flags | after_gap * np.uint8(Flag.BREAK)).take(allowed)
            if len(chunk):
                yield chunk


def from_files(path: Path, monitor: Monitor) -> History:
    table = open_samples(path, monitor)
    return History(table.rows, (chunk.samples for chunk in table.chunks()), table.notes)


def recorded(database: Database, name: str) -> History:
    rows = history.rows(database, name)
    if not rows:
        raise UserError(
            "it has no history. Name a file with `history`, or let `offnominal run` record first."
        )
    return History(rows, history.read(database, name))


def last_recorded(database: Database, name: str) -> int | None:
    """The time, by the source's clock, of the last sample or frame to arrive."""
    samples = "SELECT last FROM history WHERE id = (SELECT max(id) FROM history WHERE monitor = ?1)"
    frames = "SELECT max(time) FROM frames WHERE monitor = ?1"
    time: int | None = database.execute(f"SELECT coalesce(({samples}), ({frames}))", name).fetchone()[0]
    return time


def doubtful_spans(database: Database, name: str, *, labelled: bool = False) -> list[tuple[int, int]]:
    """The times, with a margin, of episodes that nobody has called normal. Or only of the `labelled` ones."""
    doubted = "label != 'normal'" if labelled else "coalesce(label != 'normal', kind != 'mode')"
    query = f"SELECT started, ended, steps FROM episodes WHERE monitor = ? AND {doubted}"
    spans = []
    for started, ended, steps in database.execute(query, name):
        margin = max(MARGIN_STEPS * (ended - started) // max(steps - 1, 1), SECOND)
        spans.append((started - margin, ended + margin))
    return spans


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
