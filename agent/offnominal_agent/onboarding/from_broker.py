"""A monitor for each group of topics that was heard on the broker."""

from collections.abc import Iterator, Sequence

from offnominal_agent.config import Duration
from offnominal_agent.core import channel_names
from offnominal_agent.core.topics import ASSET
from offnominal_agent.kinds.series import Series
from offnominal_agent.onboarding import channel_roles, layout
from offnominal_agent.onboarding.draft import Draft, Setting, kind_settings, monitor_name
from offnominal_agent.onboarding.from_history import ignoring
from offnominal_agent.onboarding.listening import Capture
from offnominal_agent.onboarding.topic_groups import TopicGroup, find_groups
from offnominal_agent.sources.mqtt.routing import sparkplug_misdelivery
from offnominal_agent.text import listed

_PLAIN_LEVELS = {"", "+", ASSET, "telemetry", "data", "sensor", "sensors", "state", "json", "frame", "frames"}
_DEFAULT_MAX_ASSETS = 1000


def monitors(capture: Capture) -> tuple[list[Draft], list[str]]:
    """The monitors, and a line for each topic that none of them takes."""
    groups = find_groups(capture)
    drafts: dict[str, Draft] = {}
    for group in groups:
        name = _name(group, drafts)
        drafts[name] = Draft(name, _about(group), list(_settings(group)))
        notes = {field: note for stream in group.streams for field, note in stream.notes.items()}
        drafts[name].warnings += [note for field, note in notes.items() if field != group.asset_field]
    taken = {stream.topic for group in groups for stream in group.streams}
    left_out = []
    for topic, stream in sorted(capture.streams.items()):
        if topic not in taken:
            stored = stream.retained == stream.messages
            cause = "only the broker's stored copy came" if stored else "no readings"
            cause = next(iter(stream.notes.values()), cause)
            left_out.append(f"{topic}: {sparkplug_misdelivery(topic) or cause}")
    return list(drafts.values()), left_out


def _name(group: TopicGroup, taken: dict[str, Draft]) -> str:
    """The last level that says something, or the last two where that is taken."""
    levels = [level for level in group.place if level.lower() not in _PLAIN_LEVELS]
    if group.assets and (kind := _shared_stem(group.assets)):
        levels.append(kind)
    name = monitor_name("-".join(levels[-1:]))
    return monitor_name("-".join(levels[-2:]), taken) if name in taken else name


def _shared_stem(assets: Sequence[str]) -> str | None:
    """As "pump" is to pump1 and pump2."""
    stems = {asset.rstrip("0123456789-_ ") for asset in assets}
    return stems.pop() if len(stems) == 1 else None


def _about(group: TopicGroup) -> str:
    kind = group.streams[0].kind
    if kind is not Series or group.asset_field or not group.channels:
        what = kind.about
    else:
        what = f"Channels: {listed(group.channels, 12)}."
    return f"{what} A monitor for each asset: {listed(group.assets, 12)}." if group.assets else what


def _settings(group: TopicGroup) -> Iterator[Setting]:
    first, topics = group.streams[0], group.topics
    yield Setting("topic", topics if len(topics) > 1 else topics[0])
    yield from kind_settings(first.kind)
    if first.is_switch and len(topics) == 1 and group.tails != ("+",):
        yield Setting("format", "value")
    if group.asset_field:
        yield Setting("asset_field", group.asset_field)
    if len(group.assets) > _DEFAULT_MAX_ASSETS // 2:
        yield Setting("max_assets", 2 * len(group.assets))
    labels = [name for name in group.channels if channel_names.is_label(name)]
    if 0 < len(labels) < len(group.channels):
        yield ignoring(labels)
    if not (group.tails or group.asset_field):
        yield from layout.units_setting(first.units, group.channels)
    if group.is_sparkplug:
        why = "Nothing is read until the node's next birth. This asks for one, so it writes to the equipment:"
        yield Setting("request_rebirth", True, why, active=False)
    yield from _suggestions(group)


def _suggestions(group: TopicGroup) -> Iterator[Setting]:
    skew = group.streams[0].skew or 0
    if 1500 < abs(skew) < 15 * 3600:
        why = f"Its times are {Duration(abs(skew))} {'ahead' if skew > 0 else 'behind'}. If they are local:"
        yield Setting("timezone", "Europe/Berlin", why, active=False)
    if drive := next(filter(channel_names.is_drive, group.channels), None):
        why = "If the machine stops at times, say how to tell that it runs. For example:"
        yield Setting("run_when", f"{drive} > 1", why, active=False)
    if group.streams[0].kind is Series:
        channels = [name for name in group.channels if not channel_names.is_label(name)]
        yield from channel_roles.conditions(channels)
        yield from channel_roles.angles_by_name(channels)
