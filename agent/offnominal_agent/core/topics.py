"""What a monitor's `topic` setting means: what to subscribe to, and which asset and tag a topic names."""

import re
from collections.abc import Sequence

from offnominal_agent.config.schema import Monitor
from offnominal_agent.errors import UserError

SPARKPLUG = "spBv1.0"
ASSET = "{asset}"
MAX_TOPIC_BYTES = 65_535
_WILDCARDS = ("+", "#", ASSET)
_KIND_LEVEL = 2
_NODE_LEVELS = 4
"""A Sparkplug topic is spBv1.0/GROUP/TYPE/NODE, and then the device if there is one."""


class _Filter:
    """One topic filter, with the meaning of each level."""

    def __init__(self, text: str) -> None:
        levels = text.split("/")
        _check(text, levels)
        self.sparkplug = levels[0] == SPARKPLUG
        named_inner = [at for at, level in enumerate(levels[:-1]) if level == "+"]
        if self.sparkplug:
            levels = _any_message_type(text, levels)
        self.levels = levels
        self.kind_level = _KIND_LEVEL if self.sparkplug else None
        inner = [at for at in named_inner if at != self.kind_level]
        # Once the user has said which level is the asset, any other wildcard tells tags apart.
        self.asset_levels = [at for at, level in enumerate(levels) if level == ASSET] or inner
        self.tag_levels = [
            at
            for at, level in enumerate(levels)
            if level in ("+", "#") and at != self.kind_level and at not in self.asset_levels
        ]
        self.subscription = "/".join("+" if level == ASSET else level for level in levels)
        self.pattern = _pattern(self.subscription)

    def node_subscription(self) -> str | None:
        """Where the births and deaths of a Sparkplug device's node are, if the filter leaves them out."""
        if not self.sparkplug or len(self.levels) <= _NODE_LEVELS or self.levels[-1] == "#":
            return None
        return "/".join(self.subscription.split("/")[:_NODE_LEVELS])

    def asset(self, levels: list[str]) -> str:
        return "/".join(levels[at] for at in self.asset_levels if at < len(levels))

    def tag(self, levels: list[str]) -> str:
        named = [levels[at] for at in self.tag_levels if at < len(levels)]
        if self.levels[-1] == "#":
            named += levels[len(self.levels) :]
        return "/".join(named)

    def fill(self, tag: str, asset: str) -> str:
        """The topic that has this tag and asset, if the filter allows one."""
        levels = list(self.levels)
        for positions, text in ((self.asset_levels, asset), (self.tag_levels, tag)):
            for at, part in zip(positions, text.split("/", len(positions) - 1), strict=False):
                levels[at] = part
        if self.sparkplug:
            levels[_KIND_LEVEL] = "DDATA" if len(levels) > _NODE_LEVELS else "NDATA"
        return "/".join(levels)


class Topics:
    """A trailing wildcard or a list of topics means a topic per tag; an inner one, a monitor per asset."""

    def __init__(self, monitor: Monitor) -> None:
        self._filters = [_Filter(text) for text in dict.fromkeys(monitor.topics)]
        _mark_differing_levels(self._filters)
        self._source_names = {channel: name for name, channel in monitor.rename.items()}
        fanned_out = [bool(each.asset_levels) for each in self._filters]
        if any(fanned_out) and not all(fanned_out):
            raise UserError(
                f"Only some of the topics {', '.join(monitor.topics)} have a level for the asset. "
                f"Put {ASSET} in each of them, or make separate monitors."
            )
        if monitor.format == "sparkplug" and not all(each.sparkplug for each in self._filters):
            raise UserError(
                f'format is "sparkplug", but the topic is {", ".join(monitor.topics)}. '
                f"Write it as {SPARKPLUG}/GROUP/+/NODE/DEVICE."
            )
        nodes = [node for each in self._filters if (node := each.node_subscription())]
        self.subscriptions = tuple(dict.fromkeys([each.subscription for each in self._filters] + nodes))
        self._patterns = [_pattern(subscription) for subscription in self.subscriptions]
        self.per_asset = any(fanned_out) or monitor.asset_field is not None
        self.asset_levels = min(len(each.asset_levels) for each in self._filters)
        """How many levels of a topic make an asset's name."""
        self._asset_field = monitor.asset_field
        self.topic_per_tag = any(each.tag_levels for each in self._filters)

    def matches(self, topic: str) -> bool:
        return any(pattern.fullmatch(topic) for pattern in self._patterns)

    def carries_readings(self, topic: str) -> bool:
        """False for a Sparkplug node that is followed only for the sake of its devices."""
        return self._filter_of(topic) is not None

    def asset(self, topic: str) -> str:
        found = self._filter_of(topic)
        return found.asset(topic.split("/")) if found else ""

    def check_asset(self, asset: str) -> None:
        """Raises UserError for a name that no message could give."""
        parts, levels, field = asset.split("/"), self.asset_levels, self._asset_field
        if field and len(parts) <= levels:
            raise UserError(
                f'live, an asset is named by its topic and then by its field "{field}", as in line1/pump3, '
                f'so none is called "{asset}". If the topic alone tells them apart, remove `asset_field`.'
            )
        if (not field and len(parts) != levels) or re.search("[+#]", "".join(parts[:levels])):
            raise UserError(
                f"live, an asset is named by {levels} level{'s' * (levels != 1)} of a topic, with no + or #,"
                f' so none is called "{asset}". Name it in the history as its topic does.'
            )

    def tag(self, topic: str) -> str:
        """The name of a bare value: the part of the topic that differs, or else its last level."""
        levels = topic.split("/")
        found = self._filter_of(topic)
        if found and (tag := found.tag(levels)):
            return tag
        is_asset = found is not None and len(levels) - 1 in found.asset_levels
        return "value" if is_asset else levels[-1] or "value"

    def publish_topic(self, channel: str | None, asset: str = "") -> str:
        """A topic on which this monitor would hear of the channel, or of a whole row if that is None."""
        name = self._source_names.get(channel, channel) if channel and self.topic_per_tag else None
        in_topic = "/".join(asset.split("/")[: self.asset_levels]) if self._asset_field else asset
        # A field of a JSON object on a tag's topic is named TAG.FIELD.
        for tag in (name, name.partition(".")[0]) if name else ("replay",):
            for each in self._filters:
                own_tag = tag if name else "/".join(each.levels[at] for at in each.tag_levels)
                own_asset = in_topic or "/".join("replay" for _ in each.asset_levels)
                topic = each.fill(own_tag if name else re.sub("[+#]", tag, own_tag), own_asset)
                fits = self.matches(topic) and not re.search("[+#\0]", topic)
                if fits and (name is None or self.tag(topic) == tag):
                    return topic
        wanted = f'channel "{channel}"' if name else f'asset "{asset}"'
        raise UserError(
            f"No topic under {', '.join(self.subscriptions)} can carry {wanted}. "
            "Add its topic to the monitor, or map a tag to it with `rename`."
        )

    def asset_fields(self, asset: str) -> dict[str, str]:
        """What a payload on `publish_topic` must say of its asset."""
        in_field = "/".join(asset.split("/")[self.asset_levels :])
        return {self._asset_field: in_field or asset or "replay"} if self._asset_field else {}

    def _filter_of(self, topic: str) -> _Filter | None:
        return next((each for each in self._filters if each.pattern.fullmatch(topic)), None)


def _check(text: str, levels: list[str]) -> None:
    if "\0" in text or len(text.encode(errors="replace")) > MAX_TOPIC_BYTES:
        fault = f"holds a null character or is longer than {MAX_TOPIC_BYTES:,} bytes"
    elif "#" in levels[:-1]:
        fault = "has levels after #, which must come last"
    elif any(mark in level and level != mark for level in levels for mark in _WILDCARDS):
        fault = f"has +, # or {ASSET} inside a level, and each must be a whole level"
    elif levels[0] == "$share":
        fault = "is a shared subscription, which would deliver only some of the samples"
    else:
        return
    raise UserError(f"The topic {text[:200]!r} {fault}. Write it like plant/+/telemetry or plant/pump/#.")


def _any_message_type(text: str, levels: list[str]) -> list[str]:
    """Births, data and deaths are all needed, whichever of them the user named."""
    if levels[-1] == "#" and len(levels) < _NODE_LEVELS:
        group = "+" if levels[1] == "#" else levels[1]
        return [SPARKPLUG, group, "+", "#"]
    if len(levels) not in (_NODE_LEVELS, _NODE_LEVELS + 1):
        raise UserError(
            f"The topic {text!r} names no Sparkplug node. Write it as {SPARKPLUG}/GROUP/+/NODE/DEVICE."
        )
    return [*levels[:_KIND_LEVEL], "+", *levels[_KIND_LEVEL + 1 :]]


def _mark_differing_levels(filters: Sequence[_Filter]) -> None:
    """In a list of topics, the tag is what is left without the beginning and the end that all share."""
    if len(filters) == 1:
        return
    shortest = min(len(each.levels) for each in filters)

    def shared(at: int) -> bool:
        return len({each.levels[at] for each in filters}) == 1

    head = next((at for at in range(shortest) if not shared(at)), shortest - 1)
    tail = next(
        (count for count in range(shortest - head - 1) if not shared(-1 - count)), shortest - head - 1
    )
    for each in filters:
        differing = set(range(head, len(each.levels) - tail)) - {*each.asset_levels, each.kind_level}
        each.tag_levels = sorted({*each.tag_levels, *differing})


def _pattern(subscription: str) -> re.Pattern[str]:
    levels = subscription.split("/")
    named = "/".join("[^/]*" if level == "+" else re.escape(level) for level in levels if level != "#")
    rest = "" if levels[-1] != "#" else "(?:/.*)?" if len(levels) > 1 else ".*"
    # A leading wildcard does not match the broker's own topics, such as $SYS.
    guard = r"(?!\$)" if levels[0] in ("+", "#") else ""
    return re.compile(guard + named + rest, re.DOTALL)
