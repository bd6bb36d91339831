"""A monitor for a history file or an image folder."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from offnominal_agent.core import channel_names
from offnominal_agent.core.run_lengths import ffill_index
from offnominal_agent.core.samples import ABSENT, MISSING, Times
from offnominal_agent.core.topics import ASSET
from offnominal_agent.core.words import NORMAL_WORDS, WithLabelColumn, marks_fault
from offnominal_agent.errors import UserError
from offnominal_agent.files.image_folders import ImageFolder
from offnominal_agent.files.paths import find_files
from offnominal_agent.files.tables import Table
from offnominal_agent.kinds.frames import Frames
from offnominal_agent.kinds.series import Series
from offnominal_agent.kinds.waveform import Waveform
from offnominal_agent.onboarding import channel_roles, fleets, labelled, layout, short_runs, stops
from offnominal_agent.onboarding.draft import (
    Draft,
    Setting,
    checked_monitor,
    kind_settings,
    monitor_name,
    relative,
)
from offnominal_agent.onboarding.fleets import Machine
from offnominal_agent.text import listed
from offnominal_detectors.contract import Floats

_SENTINELS = (-200, -999, -999.9, -999.25, -9999, -99999, -32768, -32767, 999.9, 9999, 99999, 32767, 65535)
_MOST_CELLS = 2**22
_MOST_MODES = 12


def draft_for(
    file: Path, name: str | None, topic: str | None, reading: dict[str, Any], config_path: Path
) -> Draft:
    try:
        return _draft(file, name or _default_name(file), topic, reading, config_path)
    except UserError as error:
        if error.setting is None or error.setting not in (*layout.OPTIONS, "topic", "timezone"):
            raise
        raise UserError(f"{error} With init, use --{error.setting.replace('_', '-')}.") from None


def _draft(file: Path, name: str, topic: str | None, reading: dict[str, Any], config_path: Path) -> Draft:
    """`reading` holds the settings that the user gave for reading the file."""
    paths = fleets.marked_paths(file, topic, reading)
    first = next(iter(paths.values()), file)
    images = _normal_images(first)
    guess = f"plant/{ASSET if paths and 'asset_field' not in reading else monitor_name(name)}"
    why = "Change this to where the machine publishes. To find out, run: offnominal sniff '#'"
    setting = Setting("topic", f"{guess}/{'frames' if images else 'telemetry'}", why)
    if topic:
        setting = fleets.topic_setting(topic, list(paths), reading)
    if images:
        folder = file if images == first else file / images.relative_to(first)
        history = Setting("history", relative(folder, config_path), "Every image here is taken to be normal.")
        named = [Setting(key, reading[key]) for key in ("asset_field",) if key in reading]
        draft = Draft(name, Frames.about, [setting, *kind_settings(Frames), history, *named])
        return fleets.with_assets(draft, list(paths), topic)
    kind = Waveform if _holds_bursts(first) else Series
    source = fleets.first_machine(kind(checked_monitor(str(setting.value), reading)), first)
    if (
        not paths
        and not source.assets
        and (pattern := fleets.pattern_for(kind(source.monitor), source.table))
    ):
        return _draft(pattern, name, topic, reading, config_path)
    if not topic and not paths and "topic" in source.table.guessed:
        setting = Setting("topic", source.table.guessed["topic"])
    settings = [setting, *kind_settings(kind), Setting("history", relative(file, config_path))]
    settings += [Setting(key, value) for key, value in reading.items()]
    settings += source.settings
    settings += layout.settings(source.table, reading)
    assets = list(paths) or source.assets
    source.table.check_loss()
    if kind is Waveform:
        draft = Draft(name, f"{source.table.rows:,} vibration bursts.", settings)
    else:
        draft = _sensors(name, settings, source, in_fleet=bool(assets))
        settings += _timezone(source.table, reading)
    return fleets.with_assets(draft, assets, topic)


def _default_name(path: Path) -> str:
    plain = next(
        (part for part in reversed(path.absolute().parts) if not re.search(r"[*?{]|^\.\.$", part)), ""
    )
    return monitor_name(re.sub(r"(?i)\.\w+(\.gz)?$", "", plain))


def _normal_images(path: Path) -> Path | None:
    """Where the normal frames are, if the path holds images and no table of readings."""
    try:
        images = ImageFolder(path).paths
    except UserError:
        return None
    with suppress(UserError):
        # A plot beside some exports makes no camera, and a list of labels beside the frames no sensor.
        if len(set(find_files(path, [])) - set(images)) >= len(images):
            return None
    folders = {
        str(each.relative_to(path)).casefold(): each for each in (*path.glob("*/"), *path.glob("train/*/"))
    }
    named = (f"{parent}{word}" for parent in ("train/", "") for word in NORMAL_WORDS)
    return next((folders[name] for name in named if name in folders), path)


def ignoring(labels: Sequence[str]) -> Setting:
    return Setting("ignore", labels, "Labels, which a detector must not see.")


def _sensors(name: str, settings: list[Setting], source: Machine, *, in_fleet: bool) -> Draft:
    table = source.table
    texts = [column for column in table.columns if column not in table.channels]
    labels = [column for column in (*table.channels, *texts) if channel_names.is_label(column)]
    channels = tuple(channel for channel in table.channels if channel not in labels)
    draft = Draft(name, f"{table.rows:,} rows. Channels: {listed(channels, 12)}.", settings)
    draft.shown = layout.first_rows(table)
    if labels:
        settings[:] = [each for each in settings if each.key != "ignore"]
        settings.append(ignoring([*source.monitor.ignore, *labels]))
    marks = [_alone(source, label, is_label=True) for label in labels if channel_names.marks_faults(label)]
    stride = table.rows * len(channels) // _MOST_CELLS + 1
    times, values = _thinned(table, channels, stride)
    # A machine that a fault brought to a halt has not stopped in the ordinary way.
    values[np.isin(times, _faulty_times(draft, marks))] = MISSING
    if marks and in_fleet:
        draft.warnings, draft.fit_options = [labelled.fleet_advice([mark.name for mark in marks])], []
    worded = [
        _alone(source, text) for text in texts if channel_names.is_state(text) or channel_names.is_mode(text)
    ]
    settings += _sentinels(channels, values)
    if found := _stops(channels, values, worded, times):
        settings += short_runs.run_settings(found, times, stride)
    settings += _mode(channels, values, worded)
    settings += channel_roles.conditions(channels)
    settings += channel_roles.angles(channels, values)
    return draft


def _holds_bursts(path: Path) -> bool:
    with find_files(path, [])[0].open("rb") as lines:
        return Waveform.recognises(lines.readline(2**24))


class _Column:
    """One column in full, with its words."""

    def __init__(self, name: str, table: Table) -> None:
        self.name = name
        parts = [chunk.samples for chunk in table.chunks()]
        self.times: Times = np.concatenate([part.times for part in parts])
        self.values: Floats = np.concatenate([part.columns((name,))[:, 0] for part in parts])
        self.words = parts[-1].words

    def at(self, times: Times) -> Floats:
        """The latest value at each."""
        held = self.values[ffill_index(self.values != ABSENT)]
        latest = held[(self.times.searchsorted(times, "right") - 1).clip(0)]
        return np.where(latest == ABSENT, MISSING, latest)


def _alone(source: Machine, name: str, *, is_label: bool = False) -> _Column:
    monitor = replace(source.monitor, channels=(name,))
    table = Table(source.path, WithLabelColumn.of(monitor, name) if is_label else replace(monitor, mode=name))
    return _Column(name, table.of(source.assets[0]) if source.assets else table)


def _faulty_times(draft: Draft, labels: Sequence[_Column]) -> Times:
    """Also gives the draft its warning, and the options that keep these times out of a fit."""
    faults = {label.name: label.times[marks_fault(label.values, label.name)] for label in labels}
    faulty = np.concatenate([np.zeros(0, np.int64), *faults.values()])
    if len(faulty):
        times = np.unique(np.concatenate([label.times for label in labels]))
        marking = [name for name, marked in faults.items() if len(marked)]
        warning, draft.fit_options = labelled.advice(marking, times, np.isin(times, faulty))
        draft.warnings.append(warning)
    return faulty


def _thinned(table: Table, channels: tuple[str, ...], stride: int) -> tuple[Times, Floats]:
    """Every `stride`th row, each with the last value of a channel that it leaves out."""
    seen, times, kept = 0, [], []
    last = np.full((1, len(channels)), MISSING)
    for chunk in table.chunks():
        values = np.concatenate([last, chunk.samples.columns(channels)])
        values = np.take_along_axis(values, ffill_index(values != ABSENT), axis=0)
        rows = np.arange(-seen % stride, len(chunk.samples), stride)
        times.append(chunk.samples.times[rows])
        kept.append(values[1 + rows])
        last, seen = values[-1:], seen + len(chunk.samples)
    return np.concatenate(times), np.concatenate(kept)


def _sentinels(channels: Sequence[str], values: Floats) -> Iterator[Setting]:
    """Blanks them in `values`, so that a dead sensor is not then taken for a stop."""
    found: dict[float, list[str]] = {}
    for name, column in zip(channels, values.T, strict=True):
        suspect = np.isin(column, _SENTINELS)
        rest = column[~suspect & ~np.isnan(column)]
        for number in np.unique(column[suspect]).tolist():
            if len(rest) and not rest.min() - 2 * rest.std() <= number <= rest.max() + 2 * rest.std():
                found.setdefault(number, []).append(name)
    if found:
        values[np.isin(values, list(found))] = MISSING
        where = "; ".join(f"{number:g} in {', '.join(held[:3])}" for number, held in found.items())
        numbers = [int(number) if number.is_integer() else number for number in found]
        yield Setting("missing", numbers, f'These look like a logger\'s code for "no value": {where}.', False)


def _stops(
    channels: Sequence[str], values: Floats, worded: Sequence[_Column], times: Times
) -> stops.Stops | None:
    """At each of `times`, which are those of `values`."""
    # A condition cannot name a channel that holds one of its operators.
    usable = [at for at, name in enumerate(channels) if not re.search("[<>=!'\"]", name)]
    states = (stops.from_words(column.name, column.at(times), column.words) for column in worded)
    return next(filter(None, states), None) or stops.from_numbers(
        [channels[at] for at in usable], values[:, usable]
    )


def _mode(channels: Sequence[str], values: Floats, worded: Sequence[_Column]) -> Iterator[Setting]:
    columns = {column.name: column.values for column in worded} | dict(zip(channels, values.T, strict=True))
    for name in filter(channel_names.is_mode, columns):
        count = len(np.unique(columns[name][np.isfinite(columns[name])]))
        if 1 < count <= _MOST_MODES:
            yield Setting("mode", name, f"This column takes {count} values. For a baseline for each:", False)
            return


def _timezone(table: Table, reading: dict[str, Any]) -> Iterator[Setting]:
    if "timezone" not in reading and table.has_local_times:
        yield Setting(
            "timezone", "Europe/Berlin", "Times with no offset are read as UTC. If they are local:", False
        )
