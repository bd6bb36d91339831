"""Ways in which a config or a source no longer suits its model, in words for the user."""

from collections.abc import Iterable
from typing import Any

from offnominal_agent.config import Duration, Monitor
from offnominal_agent.core.model import Model, shaping_settings
from offnominal_agent.core.samples import SECOND


def differences(model: Model, monitor: Monitor) -> list[str]:
    """Each way in which the config has moved away from the model."""
    now = shaping_settings(monitor)
    found = [
        f"{key} was {_shown(model.settings.get(key))} and is now {_shown(now.get(key))}"
        for key in now | model.settings
        if model.settings.get(key) != now.get(key)
    ]
    channels = model.layout.channels
    found += [
        f'it needs channel "{name}", which is now left out' for name in channels if not monitor.watches(name)
    ]
    return found


def missing_channels(name: str, model: Model, found: Iterable[str], source: object) -> str | None:
    """What to tell a user whose source lacks some of the model's channels."""
    held = {channel.casefold(): channel for channel in found}
    lacking = [f'"{channel}"' for channel in model.layout.channels if channel.casefold() not in held]
    if not lacking:
        return None
    return (
        f"the model expects channel {', '.join(lacking[:20])}, but {source} has only"
        f" {', '.join(list(held.values())[:40])}. Map it with `rename`,"
        f" or fit again: offnominal-train fit {name}"
    )


def too_slow(name: str, model: Model, gap: int) -> str | None:
    """What to tell a user whose samples are so far apart that each looks like the first after an outage."""
    if model.window == 1 or gap <= model.layout.silence:
        return None
    return (
        f"samples are {Duration(gap / SECOND)} apart, but the model was fitted on one every"
        f" {Duration(model.layout.period / SECOND)}. If this pace is usual, fit on it:"
        f" offnominal-train fit {name}"
    )


def _shown(setting: Any) -> str:
    if isinstance(setting, list):
        setting = ", ".join(map(str, setting))
    return f'"{setting}"' if setting else "not set"
