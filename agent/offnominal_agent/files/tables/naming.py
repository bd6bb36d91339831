"""Which channel a column or tag feeds, kept alike across the files of a table."""

import re
import unicodedata

import polars as pl

from offnominal_agent.config.schema import Monitor
from offnominal_agent.core.samples import MAX_CHANNELS
from offnominal_agent.core.topics import Topics
from offnominal_agent.errors import UserError
from offnominal_agent.files.tables.header import tidy


class Naming:
    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self._topics = Topics(monitor)
        self.channels: dict[str, None] = {}
        """Every channel met so far, in order."""
        self.names: dict[str, None] = {}
        """Every column or tag met so far, to list in a message."""
        self._told_apart: set[str] = set()
        self._spelling = {folded(name): name for name in (*monitor.rename, *monitor.context)}

    def channel(self, file: str, name: str, *, exact: bool = False) -> str | None:
        """Unless `exact`, a name takes the letter case that it had in the settings or when first met."""
        self.names[name] = None
        first = self._spelling.setdefault(folded(name), name)
        channel = self.monitor.channel_for(name if exact else first)
        if channel is not None:
            self.meet(file, channel)
        return channel

    def meet(self, file: str, channel: str) -> None:
        self.channels[channel] = None
        if len(self.channels) > MAX_CHANNELS:
            raise UserError(
                f"{file} has more than {MAX_CHANNELS} channels. Choose some with the channels setting."
            )

    def columns(self, file: str, names: list[str], columns: list[int]) -> dict[int, str]:
        """The channel of each column that is read. "T" and "t" side by side are two channels."""
        cases: dict[str, list[int]] = {}
        for at in columns:
            cases.setdefault(folded(names[at]), []).append(at)
        found: dict[str, int] = {}
        for at in columns:
            channel = self.channel(file, names[at], exact=len(cases[folded(names[at])]) > 1)
            if channel is not None and found.setdefault(channel, at) != at:
                raise UserError(
                    f'{file}: columns "{names[found[channel]]}" and "{names[at]}" both become channel '
                    f'"{channel}". Change rename so that they differ.'
                )
        return {at: channel for channel, at in found.items()}

    def tags(self, file: str, tags: pl.Series, times: pl.Series) -> pl.Series:
        """The channel of each row of a long table. "T" and "t" are two channels if they share a time."""
        names = tags.unique(maintain_order=True).to_list()
        folds = {name: folded(name) for name in names}
        if len(set(folds.values())) < len(names):
            pairs = pl.DataFrame({"time": times, "tag": tags, "fold": tags.replace_strict(folds)}).unique()
            self._told_apart.update(pairs["fold"].filter(pairs.select("time", "fold").is_duplicated()))
        # A name such as $RT_OFF$ marks an event of the logger itself.
        known = {
            name: self.channel(file, self._as_live(tidy(name)), exact=folds[name] in self._told_apart)
            for name in names
            if not re.fullmatch(r"\$\w+\$", name)
        }
        if list(known.values()) == names:
            return tags
        return tags.replace_strict(known, default=None, return_dtype=pl.String)

    def _as_live(self, tag: str) -> str:
        """A tag that is one of the monitor's own topics has the name that it has there."""
        topics = self._topics
        is_own = topics.topic_per_tag and not topics.per_asset and "/" in tag and topics.matches(tag)
        return topics.tag(tag) if is_own and tag not in self.monitor.rename else tag


def folded(name: str) -> str:
    """The same for names that differ only in letter case, kind of space or how an accent is stored."""
    return unicodedata.normalize("NFKC", name).casefold()
