"""Spots a history of several machines, and gives their monitor a way to tell them apart."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import combinations, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from offnominal_agent.config import Monitor
from offnominal_agent.core.samples import Samples
from offnominal_agent.core.topics import ASSET, Topics
from offnominal_agent.errors import UserError
from offnominal_agent.files.fleet_paths import DATE, asset_paths, has_asset_mark
from offnominal_agent.files.paths import find_files
from offnominal_agent.files.tables import Table
from offnominal_agent.files.tables.source_watch import SeveralSources
from offnominal_agent.kinds.sensors import Sensors
from offnominal_agent.onboarding.draft import Draft, Setting, Value, checked_monitor
from offnominal_agent.text import listed

_COMPARED = 4
"""Of a folder's assets, since each is read in full."""
_PERIOD = rf"(?:{DATE.pattern}|(?:19|20)\d\d)"
_DATED_NAME = re.compile(rf"{_PERIOD}(?P<before>[-_ .]).+|.+?(?P<after>[-_ .]){_PERIOD}")


class _Extent(NamedTuple):
    channels: frozenset[str]
    start: Samples
    last: int


class Machine(NamedTuple):
    """The history that the settings are worked out from."""

    path: Path
    monitor: Monitor
    table: Table
    assets: list[str]
    """Where the file holds several. `table` is of the first."""
    settings: list[Setting]
    """What tells those apart."""


def marked_paths(path: Path, topic: str | None, reading: Mapping[str, Value]) -> dict[str, Path]:
    """Each asset's, where the path has {asset} in it."""
    if not has_asset_mark(path):
        return {}
    monitor = checked_monitor(topic or "any", reading)
    return asset_paths(path, monitor if Topics(monitor).per_asset else replace(monitor, topic=ASSET))


def first_machine(kind: Sensors, path: Path) -> Machine:
    monitor, settings = kind.monitor, []
    try:
        table = kind.open(path)
    except SeveralSources as found:
        if monitor.asset_field:
            raise
        if not Topics(monitor).per_asset:
            why = (
                f"Each message must have this field. If its topic names the asset, put {ASSET} there instead."
            )
            settings.append(Setting("asset_field", found.suggestion, why))
        monitor = replace(monitor, asset_field=found.suggestion)
        table = type(kind)(monitor).open(path)
    assets = list(table.assets) if len(table.assets) > 1 else []
    return Machine(path, monitor, table.of(assets[0]) if assets else table, assets, settings)


def pattern_for(kind: Sensors, table: Table) -> Path | None:
    """The path with {asset} that parts a table's files, if they are of machines that ran side by side."""
    monitor = kind.monitor
    if not table.overlap or not table.timed:
        return None
    for pattern in _patterns(table.files):
        with suppress(UserError):
            paths = asset_paths(pattern, replace(monitor, topic=ASSET, asset_field=None)).values()
            if {file for path in paths for file in find_files(path, [])} == set(table.files):
                tables = (kind.open(path) for path in islice(paths, _COMPARED))
                extents = [None if each.overlap else _extent(each) for each in tables]
                pairs = combinations(filter(None, extents), 2)
                if all(extents) and any(_are_two_machines(*pair) for pair in pairs):
                    return pattern
    return None


def topic_setting(topic: str, assets: Sequence[str], reading: Mapping[str, Value]) -> Setting:
    """With {asset} in place of a level that names one of them or of a last +, or else at the end."""
    if not assets or Topics(checked_monitor(topic, reading)).per_asset:
        return Setting("topic", topic)
    levels = topic.split("/")
    if named := [at for at, level in enumerate(levels) if level in (*assets, "+")]:
        levels[named[0]] = ASSET
    else:
        levels.insert(len(levels) - (levels[-1] == "#"), ASSET)
    return Setting("topic", "/".join(levels))


def with_assets(draft: Draft, assets: Sequence[str], given_topic: str | None) -> Draft:
    """Says which were found, and warns where the topic was changed or cannot give their names."""
    if not assets:
        return draft
    count = f"{len(assets):,} asset{'s' * (len(assets) != 1)}"
    draft.about = f'{count}, with a model for each: {listed(assets, 20)}. Of "{assets[0]}": {draft.about}'
    naming = {each.key: each.value for each in draft.settings if each.key in ("topic", "asset_field")}
    topic = str(naming.pop("topic"))
    if given_topic not in (None, topic):
        draft.warnings.append(f"{given_topic} does not tell assets apart, so the topic is {topic}. Check it.")
    topics = Topics(checked_monitor(topic, naming))
    try:
        for asset in assets:
            topics.check_asset(asset)
    except UserError as error:
        draft.warnings.append(str(error))
    return draft


def _patterns(files: Sequence[Path]) -> Iterator[Path]:
    folder = Path(os.path.commonpath([file.parent for file in files]))
    stem = re.sub(r"(?i)\.\w+(\.gz)?$", "", files[0].name)
    names = [ASSET]
    if dated := _DATED_NAME.fullmatch(stem):
        names.insert(0, f"*{dated['before']}{ASSET}" if dated["before"] else f"{ASSET}{dated['after']}*")
    between = ["*"] * (len(files[0].relative_to(folder).parts) - 1)
    if between:
        yield folder / ASSET
        yield folder.joinpath(ASSET, *between[1:], f"*{files[0].name.removeprefix(stem)}")
    for name in names:
        yield folder.joinpath(*between, name + files[0].name.removeprefix(stem))


def _extent(table: Table) -> _Extent:
    chunks = (chunk.samples for chunk in table.chunks())
    start = next(chunks)
    last = max((int(each.times[-1]) for each in chunks), default=int(start.times[-1]))
    return _Extent(frozenset(map(str.casefold, table.channels)), start, last)


def _are_two_machines(one: _Extent, other: _Extent) -> bool:
    """Successive exports of one machine overlap too, but by little or with the same readings."""
    starts, ends = (one.start.times[0], other.start.times[0]), (one.last, other.last)
    shorter = min(np.subtract(ends, starts))
    if one.channels != other.channels or 2 * (min(ends) - max(starts)) < shorter:
        return False
    _, rows, other_rows = np.intersect1d(one.start.times, other.start.times, return_indices=True)
    readings = other.start.columns(one.start.channels)[other_rows]
    return not (len(rows) and np.array_equal(one.start.values[rows], readings, equal_nan=True))
