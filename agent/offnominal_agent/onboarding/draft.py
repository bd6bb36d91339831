"""A config in the making, and its text."""

import os
import re
import textwrap
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from offnominal_agent.config import Config
from offnominal_agent.config.load import parse_config
from offnominal_agent.errors import UserError
from offnominal_agent.runtime.checks import check_settings
from offnominal_agent.store.files import write_atomically

Value = str | int | Sequence[str] | Sequence[float]
SENSOR_DETECTOR = "rapp"
CAMERA_DETECTOR = "patches"
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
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
    lines += [line for setting in broker for line in _lines(setting)]
    for draft in drafts:
        key = draft.name if re.fullmatch(r"[\w-]+", draft.name, re.ASCII) else _toml(draft.name)
        lines += ["", *_comment(draft.about), f"[monitors.{key}]"]
        lines += [line for warning in draft.warnings for line in _comment(f"Warning: {warning}")]
        lines += [line for setting in draft.settings for line in _lines(setting)]
    return "\n".join(lines) + "\n"


def _lines(setting: Setting) -> list[str]:
    return [*_comment(setting.why), f"{'' if setting.active else '# '}{setting.key} = {_toml(setting.value)}"]


def _comment(text: str) -> list[str]:
    # A command in a comment stays whole where it can, so that it can be copied.
    wrapped = textwrap.wrap(_escaped(text), _WIDTH, break_long_words=False, break_on_hyphens=False)
    return [f"# {line}" for line in wrapped]


def _toml(value: Value | float) -> str:
    if isinstance(value, str):
        return '"' + _escaped(value.replace("\\", "\\\\").replace('"', '\\"')) + '"'
    if isinstance(value, bool | int | float):
        return str(value).lower()
    return f"[{', '.join(map(_toml, value))}]"


def _escaped(text: str) -> str:
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
