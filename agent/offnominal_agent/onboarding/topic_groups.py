"""Groups the streams that were heard into what one monitor would watch."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from offnominal_agent.core.topics import ASSET, SPARKPLUG
from offnominal_agent.onboarding.listening import Capture
from offnominal_agent.onboarding.stream import Stream, find_asset_field

Levels = tuple[str, ...]
_VALUE_LEVELS = ("value", "state", "val")
"""A last level that names no tag, as in pump/amps/value."""
_MOST_LEVELS = 16
"""Deeper topics are not compared, because that costs their depth squared."""


@dataclass(frozen=True, slots=True)
class TopicGroup:
    place: Levels
    """Its topic, or the part that its tags' topics share."""
    streams: list[Stream]
    channels: tuple[str, ...]
    tails: tuple[str, ...] = ()
    """With a topic per tag, what follows the place: "+", or each tag's own levels."""
    asset_field: str | None = None
    assets: list[str] = field(default_factory=list)

    @property
    def topics(self) -> list[str]:
        return ["/".join((*self.place, tail)) for tail in self.tails] or ["/".join(self.place)]

    @property
    def is_sparkplug(self) -> bool:
        return self.place[0] == SPARKPLUG


def find_groups(capture: Capture) -> list[TopicGroup]:
    below = _counts_below(capture.streams)
    groups: list[TopicGroup] = []
    tags: dict[Levels, list[Stream]] = defaultdict(list)
    for topic, stream in sorted(capture.streams.items()):
        levels = tuple(topic.split("/"))
        if place := _place_of_tag(stream, levels):
            tags[place].append(stream)
        elif _is_watchable(stream):
            asset_field, assets = find_asset_field(stream, capture.kept[topic]) or (None, [])
            groups.append(TopicGroup(levels, [stream], tuple(stream.channels), (), asset_field, assets))
    groups += [_tag_group(place, streams, below) for place, streams in tags.items()]
    return sorted(_with_siblings_joined(groups, capture.streams), key=lambda group: group.place)


def _is_watchable(stream: Stream) -> bool:
    if stream.retained == stream.messages:
        # Settings and discovery records are kept on the broker too, and never come again.
        return False
    return bool(not stream.has_readings or stream.channels or stream.refused["waiting_for_birth"])


def _place_of_tag(stream: Stream, levels: Levels) -> Levels | None:
    if levels[0] == SPARKPLUG or list(stream.fields) not in (["value"], [levels[-1]]) or not stream.channels:
        return None
    return levels[:-2] if levels[-1] in _VALUE_LEVELS and len(levels) > 2 else levels[:-1]


def _counts_below(topics: Iterable[str]) -> Counter[Levels]:
    return Counter(tuple(topic.split("/")[:-1]) for topic in topics)


def _tag_group(place: Levels, streams: list[Stream], below: Counter[Levels]) -> TopicGroup:
    tails = tuple("/".join(stream.topic.split("/")[len(place) :]) for stream in streams)
    channels = tuple(tail.partition("/")[0] for tail in tails)
    # A wildcard also takes the tags that did not change while we listened, but must take nothing else.
    only_tags = below[place] == len(streams) and tails == channels
    return TopicGroup(place, streams, channels, ("+",) if only_tags else tails)


def _with_siblings_joined(groups: Sequence[TopicGroup], topics: Iterable[str]) -> Iterator[TopicGroup]:
    """Groups with the same channels whose topics differ in one level become one, with a wildcard there."""
    families: dict[tuple[Levels, object], list[int]] = defaultdict(list)
    for index, group in enumerate(groups):
        likeness = group.tails, frozenset(group.channels), group.streams[0].kind
        for place in _wildcards(group):
            families[place, likeness].append(index)
    caught = Counter(pattern for topic in topics for pattern in _patterns(tuple(topic.split("/"))))
    joined: set[int] = set()
    for (place, _), members in sorted(families.items(), key=lambda family: -len(family[1])):
        if len(members) == 1 or not joined.isdisjoint(members):
            continue
        streams = [stream for index in members for stream in groups[index].streams]
        assets = [groups[index].place[place.index(ASSET)] for index in members]
        family = replace(groups[members[0]], place=place, streams=streams, assets=assets)
        takes_no_stranger = sum(caught[topic] for topic in family.topics) == len(streams)
        if takes_no_stranger:
            joined.update(members)
            yield family
    yield from (group for index, group in enumerate(groups) if index not in joined)


def _wildcards(group: TopicGroup) -> Iterator[Levels]:
    """The first level stays, so that a wildcard never spans the whole broker."""
    if group.channels and not group.asset_field:
        yield from _masked(group.place, 3 if group.is_sparkplug else 1)


def _patterns(levels: Levels) -> Iterator[str]:
    """Each topic that a joined group could have, and that would catch these levels."""
    for masked in _masked(levels, 1):
        yield "/".join(masked)
        yield "/".join((*masked[:-1], "+"))


def _masked(levels: Levels, first: int) -> Iterator[Levels]:
    if len(levels) <= _MOST_LEVELS:
        yield from ((*levels[:at], ASSET, *levels[at + 1 :]) for at in range(first, len(levels)))
