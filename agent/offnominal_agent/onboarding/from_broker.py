"""A monitor for each thing that was heard on the broker."""

from collections.abc import Iterator, Sequence

from offnominal_agent.config import Duration
from offnominal_agent.core.topics import ASSET
from offnominal_agent.onboarding import names
from offnominal_agent.onboarding.draft import (
    CAMERA_DETECTOR,
    SENSOR_DETECTOR,
    Draft,
    Setting,
    monitor_name,
)
from offnominal_agent.onboarding.from_history import feed_suggestion, ignoring
from offnominal_agent.onboarding.listening import Hearing
from offnominal_agent.onboarding.things import Thing, find_things
from offnominal_agent.text import listed

_PLAIN_LEVELS = {"", "+", ASSET, "telemetry", "data", "sensor", "sensors", "state", "json", "frame", "frames"}
_DEFAULT_MAX_ASSETS = 1000


def monitors(hearing: Hearing) -> tuple[list[Draft], list[str]]:
    """The monitors, and a line for each topic that none of them takes."""
    things = find_things(hearing)
    drafts: dict[str, Draft] = {}
    for thing in things:
        name = _name(thing, drafts)
        drafts[name] = Draft(name, _about(thing), list(_settings(thing)))
    taken = {stream.topic for thing in things for stream in thing.streams}
    left_out = []
    for topic, stream in sorted(hearing.streams.items()):
        if topic not in taken:
            stored = stream.retained == stream.messages
            cause = "only the broker's stored copy came" if stored else "no readings"
            left_out.append(f"{topic}: {cause}")
    return list(drafts.values()), left_out


def _name(thing: Thing, taken: dict[str, Draft]) -> str:
    """The last level that says something, or the last two where that is taken."""
    levels = [level for level in thing.place if level.lower() not in _PLAIN_LEVELS]
    if thing.assets and (kind := _shared_stem(thing.assets)):
        levels.append(kind)
    name = monitor_name("-".join(levels[-1:]))
    return monitor_name("-".join(levels[-2:]), taken) if name in taken else name


def _shared_stem(assets: Sequence[str]) -> str | None:
    """As "pump" is to pump1 and pump2."""
    stems = {asset.rstrip("0123456789-_ ") for asset in assets}
    return stems.pop() if len(stems) == 1 else None


def _about(thing: Thing) -> str:
    kind = thing.streams[0].kind
    if kind != "series":
        what = "A camera." if kind == "frames" else "Vibration bursts."
    elif thing.asset_field or not thing.channels:
        what = "Readings."
    else:
        what = f"Channels: {listed(thing.channels, 12)}."
    return f"{what} A monitor for each asset: {listed(thing.assets, 12)}." if thing.assets else what


def _settings(thing: Thing) -> Iterator[Setting]:
    first, topics = thing.streams[0], thing.topics
    yield Setting("topic", topics if len(topics) > 1 else topics[0])
    yield Setting("detector", CAMERA_DETECTOR if first.kind == "frames" else SENSOR_DETECTOR)
    if first.kind == "frames":
        yield feed_suggestion()
    if first.kind == "waveform":
        yield Setting("kind", "waveform")
    if first.is_switch and len(topics) == 1 and thing.tails != ("+",):
        yield Setting("format", "value")
    if thing.asset_field:
        yield Setting("asset_field", thing.asset_field)
    if len(thing.assets) > _DEFAULT_MAX_ASSETS // 2:
        yield Setting("max_assets", 2 * len(thing.assets))
    labels = [name for name in thing.channels if names.is_label(name)]
    if 0 < len(labels) < len(thing.channels):
        yield ignoring(labels)
    if thing.is_sparkplug:
        why = "Nothing is read until the node's next birth. This asks for one, so it writes to the equipment:"
        yield Setting("request_rebirth", True, why, active=False)
    yield from _suggestions(thing)


def _suggestions(thing: Thing) -> Iterator[Setting]:
    skew = thing.streams[0].skew or 0
    if 1500 < abs(skew) < 15 * 3600:
        why = f"Its times are {Duration(abs(skew))} {'ahead' if skew > 0 else 'behind'}. If they are local:"
        yield Setting("timezone", "Europe/Berlin", why, active=False)
    if drive := next(filter(names.is_drive, thing.channels), None):
        why = "If the machine stops at times, say how to tell that it runs. For example:"
        yield Setting("run_when", f"{drive} > 1", why, active=False)
