"""A config in the making, and its text."""

import os
import re
import textwrap
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import tomlkit

from offnominal_agent import kinds
from offnominal_agent.config import Config, Monitor
from offnominal_agent.config.load import parse_config
from offnominal_agent.errors import UserError
from offnominal_agent.kinds.kind import Kind
from offnominal_agent.runtime.checks import check_settings
from offnominal_agent.store.files import write_atomically
from offnominal_agent.text import printable

Value = str | int | Sequence[str | float] | Mapping[str, str | int]
SENSOR_DETECTOR = Kind.detector
_WIDTH = 100


@dataclass(frozen=True, slots=True)
class Setting:
    key: str
    value: Value
    why: str = ""
    active: bool = True
    """False for a suggestion, which is written as a comment."""


@dataclass(slots=True)
class Draft:
    """One monitor."""

    name: str
    about: str
    settings: list[Setting]
    warnings: list[str] = field(default_factory=list)
    fit_options: list[str] = field(default_factory=list)
    shown: list[str] = field(default_factory=list)
    """Lines that show how its history was read."""


def kind_settings(kind: type[Kind]) -> list[Setting]:
    named = [] if kind.name == kinds.default_for(kind.detector) else [Setting("kind", kind.name)]
    return [
        Setting("detector", kind.detector),
        *named,
        *(Setting(*each, active=False) for each in kind.suggestions),
    ]


def monitor_name(text: str, taken: Collection[str] = ()) -> str:
    """A name that the config takes, and that needs no quotes in a shell."""
    stem = re.sub(r"[^\w-]+", "-", text).strip("-")[:56] or "machine"
    name, number = stem, 1
    while name in taken:
        number += 1
        name = f"{stem}-{number}"
    return name


def relative(path: Path, config_path: Path) -> str:
    """A path of the command line, as the config must spell it."""
    written = os.path.relpath(path.parent.resolve() / path.name, config_path.resolve().parent)
    return f"./{written}" if written.startswith("~") else written


def refuse_overwriting(config_path: Path) -> None:
    if config_path.exists():
        raise UserError(f"{config_path} exists. Name another file with -c, or replace it with --force.")


def checked(broker: Sequence[Setting], drafts: Sequence[Draft], config_path: Path) -> Config:
    return parse_config(_text(broker, drafts), config_path.resolve().parent)


def checked_monitor(topic: str, given: Mapping[str, Value]) -> Monitor:
    """A monitor of sensors with the settings that a user gave."""
    settings = {"topic": topic, "detector": SENSOR_DETECTOR, **given}
    draft = Draft("options", "", [Setting(*each) for each in settings.items()])
    return checked([], [draft], Path()).monitors[draft.name]


def write(broker: Sequence[Setting], drafts: Sequence[Draft], config_path: Path, *, force: bool) -> None:
    """Writes nothing unless `offnominal run` would take the result."""
    check_settings(checked(broker, drafts, config_path))
    if not force:
        refuse_overwriting(config_path)
    try:
        body = _text(broker, drafts).encode()
    except UnicodeEncodeError:
        raise UserError("a name or a path is not UTF-8, so the config cannot hold it. Rename it.") from None
    config_path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(config_path.resolve(), body)


def _text(broker: Sequence[Setting], drafts: Sequence[Draft]) -> str:
    lines = [
        "# Paths are relative to this file. docs/configuration.md explains every setting.",
        "",
        "[broker]",
    ]
    lines += _lines(broker)
    for draft in drafts:
        lines += ["", *_comment(draft.about), f"[{tomlkit.key(['monitors', draft.name]).as_string()}]"]
        lines += [line for warning in draft.warnings for line in _comment(f"Warning: {warning}")]
        lines += _lines(draft.settings)
    return "\n".join(lines) + "\n"


def _lines(settings: Sequence[Setting]) -> Iterator[str]:
    for setting in settings:
        yield from _comment(setting.why)
        yield ("" if setting.active else "# ") + tomlkit.dumps({setting.key: _inline(setting.value)}).rstrip(
            "\n"
        )


def _inline(value: Value) -> object:
    """A table with a heading of its own would take in the settings that follow it."""
    if not isinstance(value, Mapping):
        return value
    table = tomlkit.inline_table()
    table.update(value)
    return table


def _comment(text: str) -> list[str]:
    # A command in a comment stays whole where it can, so that it can be copied.
    wrapped = textwrap.wrap(printable(text), _WIDTH, break_long_words=False, break_on_hyphens=False)
    return [f"# {line}" for line in wrapped]
