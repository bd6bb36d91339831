"""How topic filters overlap, and which of a message's copies is the one to keep.

A broker may send a message once for each filter that it matches. A filter that another covers is left out.
Two that only cross, as +/pump/amps and line1/# do, are both subscribed to, each with an MQTT 5 subscription
identifier, and the copy that came by the first of them is kept.
"""

import zlib
from collections.abc import Iterable, Sequence
from functools import lru_cache

_IDENTIFIERS = 2**28 - 1


def is_wild(topic_filter: str) -> bool:
    return "+" in topic_filter or "#" in topic_filter


def without_covered(filters: Iterable[str]) -> list[str]:
    distinct = list(dict.fromkeys(filters))
    wild = list(filter(is_wild, distinct))
    return [each for each in distinct if not any(other != each and covers(other, each) for other in wild)]


def covers(wide: str, narrow: str) -> bool:
    """Whether the first matches every topic that the second does. The second may be a topic."""
    if wide.startswith("$") != narrow.startswith("$"):
        return False
    # Every topic has a first level.
    for a, b in zip(_levels(wide), _levels("+/#" if narrow == "#" else narrow), strict=False):
        if a == "#":
            return True
        if a != b and (a != "+" or b in ("#", None)):
            return False
    return True


def overlap(one: str, other: str) -> bool:
    if one.startswith("$") != other.startswith("$"):
        return False
    for a, b in zip(_levels(one), _levels(other), strict=False):
        if "#" in (a, b):
            return True
        if a != b and (None in (a, b) or "+" not in (a, b)):
            return False
    return True


@lru_cache(maxsize=10_000)
def _levels(text: str) -> tuple[str | None, ...]:
    """With None for the end. Each filter is compared with every other."""
    return (*text.split("/"), None)


class Crossings:
    def __init__(self, filters: Sequence[str]) -> None:
        """None of the filters covers another."""
        wild = sorted(filter(is_wild, filters))
        self.identifiers: dict[str, int] = {}
        """Of the filters that cross another."""
        self._ahead: dict[int | bytes, list[str]] = {}
        for each in wild:
            if crossed := [other for other in wild if other != each and overlap(each, other)]:
                ahead = [other for other in crossed if other < each]
                # What the broker queued under other filters then has identifiers that mean nothing now.
                identifier = zlib.crc32("\0".join([each, *ahead]).encode()) % _IDENTIFIERS + 1
                self.identifiers[each], self._ahead[identifier] = identifier, ahead
        self._comes_sooner = lru_cache(maxsize=100_000)(self._matches_one_ahead)
        self.all_granted = True
        """If the broker refuses one of them, the copy by another may be the only one."""

    def is_copy(self, topic: bytes, identifiers: set[int | bytes]) -> bool:
        return (
            self.all_granted
            and bool(identifiers)
            and all(self._comes_sooner(topic, each) for each in identifiers)
        )

    def _matches_one_ahead(self, topic: bytes, identifier: int | bytes) -> bool:
        return any(covers(each, topic.decode(errors="replace")) for each in self._ahead.get(identifier, ()))
