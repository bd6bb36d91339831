"""A monitor for a history file or an image folder."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from offnominal_agent.config import Monitor
from offnominal_agent.core import channel_names
from offnominal_agent.core.readings import NORMAL_WORDS, marks_fault
from offnominal_agent.core.run_lengths import ffill_index
from offnominal_agent.core.samples import ABSENT, MISSING, Times
from offnominal_agent.errors import UserError
from offnominal_agent.files.image_folders import ImageFolder
from offnominal_agent.files.paths import find_files
from offnominal_agent.files.tables import Table
from offnominal_agent.kinds.frames import Frames
from offnominal_agent.kinds.series import Series
from offnominal_agent.kinds.waveform import Waveform
from offnominal_agent.onboarding import channel_roles, labelled, layout, stops
from offnominal_agent.onboarding.draft import (
    Draft,
    Setting,
    checked_monitor,
    kind_settings,
    monitor_name,
    relative,
)
from offnominal_agent.text import listed
from offnominal_detectors.contract import Floats

_SENTINELS = (-200, -999, -999.9, -999.25, -9999, -99999, -32768, -32767, 999.9, 9999, 99999, 32767, 65535)
_MOST_CELLS = 2**22
_MOST_MODES = 12


def draft_for(
    file: Path, name: str | None, topic: str | None, reading: dict[str, Any], config_path: Path
) -> Draft:
    name = name or _default_name(file)
    images = _normal_images(file)
    guess = f"plant/{monitor_name(name)}/{'frames' if images else 'telemetry'}"
    why = "Change this to where the machine publishes. To find out, run: offnominal sniff '#'"
    setting = Setting("topic", topic) if topic else Setting("topic", guess, why)
    if images:
        history = Setting("history", relative(images, config_path), "Every image here is taken to be normal.")
        return Draft(name, Frames.about, [setting, *kind_settings(Frames), history])
    try:
        return _sensors(name, setting, relative(file, config_path), file, reading)
    except UserError as error:
        if error.setting is None or error.setting not in (*layout.OPTIONS, "topic", "timezone"):
            raise
        raise UserError(f"{error} With init, use --{error.setting.replace('_', '-')}.") from None


def _default_name(path: Path) -> str:
    plain = next(
        (part for part in reversed(path.absolute().parts) if not re.search(r"[*?]|^\.\.$", part)), ""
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


def _sensors(name: str, topic: Setting, history: str, path: Path, reading: dict[str, Any]) -> Draft:
    """`reading` holds the settings that the user gave for reading the file."""
    monitor = checked_monitor(str(topic.value), reading)
    kind = Waveform if _holds_bursts(path) else Series
    table = kind(monitor).open(path)
    table.check_loss()
    if topic.why and "topic" in table.guessed:
        topic = Setting("topic", table.guessed["topic"])
    settings = [topic, *kind_settings(kind), Setting("history", history)]
    settings += [Setting(key, value) for key, value in reading.items()]
    settings += layout.settings(table, reading)
    if kind is Waveform:
        return Draft(name, f"{table.rows:,} vibration bursts.", settings)
    texts = [column for column in table.columns if column not in table.channels]
    labels = [column for column in (*table.channels, *texts) if channel_names.is_label(column)]
    channels = tuple(channel for channel in table.channels if channel not in labels)
    draft = Draft(name, f"{table.rows:,} rows. Channels: {listed(channels, 12)}.", settings)
    draft.shown = layout.first_rows(table)
    if labels:
        settings.append(ignoring(labels))
    marks = [_alone(path, monitor, label) for label in labels if channel_names.marks_faults(label)]
    times, values = _thinned(table, channels)
    # A machine that a fault brought to a halt has not stopped in the ordinary way.
    values[np.isin(times, _faulty_times(draft, marks))] = MISSING
    worded = [
        _alone(path, monitor, text)
        for text in texts
        if channel_names.is_state(text) or channel_names.is_mode(text)
    ]
    settings += _sentinels(channels, values)
    settings += _run_condition(channels, values, worded)
    settings += _mode(channels, values, worded)
    settings += channel_roles.conditions(channels)
    settings += channel_roles.angles(channels, values)
    settings += _timezone(table, reading)
    return draft


def _holds_bursts(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as lines:
        return Waveform.recognises(lines.readline(2**24))


class _Column:
    """One column in full, with its words."""

    def __init__(self, name: str, table: Table) -> None:
        self.name = name
        parts = [chunk.samples for chunk in table.chunks()]
        self.times: Times = np.concatenate([part.times for part in parts])
        self.values: Floats = np.concatenate([part.columns((name,))[:, 0] for part in parts])
        self.words = parts[-1].words


def _alone(path: Path, monitor: Monitor, name: str) -> _Column:
    return _Column(name, Table(path, replace(monitor, mode=name, channels=(name,))))


def _faulty_times(draft: Draft, labels: Sequence[_Column]) -> Times:
    """Also gives the draft its warning, and the options that keep these times out of a fit."""
    faults = {label.name: label.times[marks_fault(label.values)] for label in labels}
    faulty = np.concatenate([np.zeros(0, np.int64), *faults.values()])
    if len(faulty):
        times = np.unique(np.concatenate([label.times for label in labels]))
        marking = [name for name, marked in faults.items() if len(marked)]
        warning, draft.fit_options = labelled.advice(marking, times, np.isin(times, faulty))
        draft.warnings.append(warning)
    return faulty


def _thinned(table: Table, channels: tuple[str, ...]) -> tuple[Times, Floats]:
    """Evenly spaced rows that fit in memory, each with the last value of a channel that it leaves out."""
    stride = table.rows * len(channels) // _MOST_CELLS + 1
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


def _run_condition(channels: Sequence[str], values: Floats, worded: Sequence[_Column]) -> Iterator[Setting]:
    # A condition cannot name a channel that holds one of its operators.
    usable = [at for at, name in enumerate(channels) if not re.search("[<>=!'\"]", name)]
    states = (stops.from_words(column.name, column.values, column.words) for column in worded)
    found = next(filter(None, states), None) or stops.from_numbers(
        [channels[at] for at in usable], values[:, usable]
    )
    if found:
        yield Setting(
            "run_when", found.condition, f"{found} Nothing is learned or scored while this is false."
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
