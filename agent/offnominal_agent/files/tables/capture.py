"""A capture of a topic, read by the decoder that reads it live."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np
import polars as pl
from msgspec import structs

from offnominal_agent.config import Condition, Monitor
from offnominal_agent.core import quality
from offnominal_agent.core.message import Message
from offnominal_agent.core.samples import ABSENT, MISSING, SECOND, Flag, Samples
from offnominal_agent.core.topics import Topics
from offnominal_agent.errors import UserError
from offnominal_agent.files.tables.merge import TAG, TIME, VALUE, column_of
from offnominal_agent.files.tables.payload_lines import PayloadLines, logged
from offnominal_agent.files.tables.raw_table import UTF_8
from offnominal_agent.files.tables.reader import FileReader, TableState
from offnominal_agent.files.tables.source_watch import LABEL, SeveralSources, may_name_sources
from offnominal_agent.files.tables.time_column import RepeatedHour, TimeColumns, TimeReader, style_of
from offnominal_agent.formats.common.batch import Decoded
from offnominal_agent.formats.common.fields import Features
from offnominal_agent.formats.decoder import Decoder
from offnominal_agent.text import listed

_TOPIC = "value"
"""For lines that name none. A bare value takes it as its name."""
_HARMLESS = ("ignored", "no_channels")
_SHORT_DATE = r'(?m)(?:^|")(\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?(?:[ T,]+\d\d?[:.][\d:.]+(?: ?[AP]M)?)?)["\s;,]'
_HEAD_BYTES = 1 << 18
_PROBED = 20
_ELAPSED = 10**8 * SECOND
"""Earlier times count from a start, and the first of them may be 0."""


class CaptureReader(FileReader):
    """A message that has no time of receipt is given its line number as one."""

    def __init__(self, lines: PayloadLines, monitor: Monitor, features: Features | None) -> None:
        super().__init__(monitor)
        self.name, self.columns = str(lines.path), frozenset()
        self._lines, self._features = lines, features
        self.guessed = {} if lines.encoding == UTF_8 else {"encoding": lines.encoding}
        self._head = b""
        for _, data in takewhile(lambda _: len(self._head) < _HEAD_BYTES, lines.blocks()):
            self._head += data[: data.find(b"\n", _HEAD_BYTES) + 1 or None]
        self._is_long = False
        """Whether messages of one time each hold other channels, and so make one sample."""
        self._labels: tuple[str, ...] = ()
        """The fields that might tell one source's messages from another's."""
        self._topics: Topics | None = None
        """The monitor's own, where a log has messages on them."""

    def unordered_dates(self) -> Iterator[pl.Series]:
        if re.search(_SHORT_DATE, self._head[: 1 << 16].decode(errors="replace")):
            for _, data in self._lines.blocks():
                yield pl.Series(re.findall(_SHORT_DATE, data.decode(errors="replace")), dtype=pl.String)

    def pieces(self, state: TableState) -> Iterator[tuple[str, pl.DataFrame]]:
        self.rows, self.lost, self._passed = 0, 0, Counter[str]()
        self._clock: TimeReader | None = None
        self._questions: dict[str, str] = {}
        monitor = self._settings()
        decoder = Decoder(monitor, features=self._features, notation=state.cells.notation)
        decoder.expect(state.cells.known_units, {})
        decoder.adopt(state.sources)
        # What the first messages show about their fields holds for those messages too.
        decoder.decode(self._messages(1, self._head)[:_PROBED])
        self._passed.clear()
        hours = defaultdict[str, RepeatedHour](lambda: RepeatedHour(monitor.timezone))
        earlier, missing, numeric = Counter[str](), Counter[str](), set()
        for first, data in self._lines.blocks():
            for decoded in self._decoded(decoder, first, data, state):
                for asset, samples in decoded.samples.items():
                    samples = self._without_labels(samples, self._labels, state)
                    times = self._times(samples, hours[asset])
                    rows = pl.int_range(len(samples), eager=True) + self.first_row + self.rows
                    self._is_long = self._is_long or _is_long(samples)
                    piece = _piece(self._placed(times, rows, earlier[asset]), samples, is_long=self._is_long)
                    self.rows += len(samples)
                    earlier[asset] += len(samples)
                    for channel, values in zip(samples.channels, samples.values.T, strict=True):
                        state.naming.meet(self.name, channel)
                        missing[channel] += int(np.isnan(values).sum())
                        if channel not in numeric and np.isfinite(values).any():
                            numeric.add(channel)
                    yield asset, piece
        self.columns, state.sources = frozenset(missing), decoder.sources()
        keys = re.findall(r'"(\w+)"\s*:', self._head[:4096].decode(errors="replace"))
        if flags := [key for key in keys if quality.is_flag(key, monitor)]:
            self.lost = sum(missing[channel] for channel in numeric or missing)
            self.why_lost = f'"{flags[0]}" marks them as bad. List the codes that mean good in good_quality.'
        self.notes = [f"passed over {count:,} message(s) {why}" for why, count in self._passed.items()]
        self.notes += filter(None, self._questions.values())
        if self.met_local_time:
            self.notes.append(f"read times with no offset as {monitor.timezone} (the timezone setting)")

    def payloads(self) -> Iterator[bytes]:
        return (message.payload for block in self._lines.blocks() for message in self._messages(*block))

    def _settings(self) -> Monitor:
        """The monitor's, as far as they bear on this file. The first messages show that."""
        self._topics = None
        messages = self._messages(1, self._head)
        own, topics = Topics(self.monitor), list(dict.fromkeys(message.topic for message in messages))
        changes: dict[str, Any] = {"date_order": self.order, "format": "auto"}
        if self._lines.is_log and any(map(own.matches, topics)):
            self._topics = own
        elif len(topics) > 1:
            raise UserError(
                f"{self.name} is a log of {listed(topics, 5)}, and the monitor's topic matches none. "
                "Set topic to those that are wanted, such as plant/pump/+.",
                "topic",
            )
        else:
            changes["topic"] = topics[0] if topics else _TOPIC
            self.guessed |= {"topic": topics[0]} if topics and topics != [_TOPIC] else {}
        field = self.monitor.asset_field
        if field and (field.rpartition(".")[2].encode() not in self._head or not self._is_watched(field)):
            changes["asset_field"] = None
        monitor = structs.replace(self.monitor, **changes)

        def first(**changed: object) -> Samples | None:
            probe = Decoder(structs.replace(monitor, channels=(), **changed), features=self._features)
            return next(iter(next(probe.pieces(messages[:_PROBED])).samples.values()), None)

        here, there = first(timezone="UTC"), first(timezone="Etc/GMT-1")
        if here is None or there is None:
            return monitor
        self.met_local_time = bool((here.times != there.times).any()) or bool(
            self._clock and self._clock.met_local_time
        )
        self.timed = not (here.flags & Flag.UNTIMED).all() or self._clock is not None
        self._is_long = _is_long(here)
        named = zip(here.channels, (np.isfinite(each).any() for each in here.values.T), strict=True)
        labels = [name for name, is_numeric in named if not is_numeric or may_name_sources(name)]
        self._labels = tuple(filter(self._is_watched, labels))
        # A field that a limit compares with a word keeps its words.
        limits = (Condition(label, "==", "any") for label in self._labels)
        return structs.replace(monitor, alarm_when=(*monitor.alarm_when, *limits))

    def _messages(self, first: int, data: bytes) -> list[Message]:
        lines = enumerate(map(bytes.strip, data.split(b"\n")), first)
        kept = [
            (number, line) for number, line in lines if line and not line.startswith((b"#", b"//", b"```"))
        ]
        if not self._lines.is_log:
            return [Message(_TOPIC, line, number) for number, line in kept]
        records = {number: logged(line.decode(errors="replace")) for number, line in kept}
        for number in (number for number, record in records.items() if record is None and number > 1):
            raise UserError(f"{self._lines.place(number)} is not a time, a topic and a payload. Delete it.")
        found = {number: record for number, record in records.items() if record}
        received = list(found)
        if any(times := [record.time for record in found.values()]):
            style = style_of("", list(filter(None, times))) or "date"
            self._clock = self._clock or TimeReader(
                TimeColumns((0,), style), self.order, self.monitor.timezone
            )
            received = self._clock.read(pl.Series(times, dtype=pl.String)).to_list()
            for at in (at for at, time in enumerate(received) if time is None):
                raise self._clock.complaint(times[at], self._lines.place(list(found)[at]))
        pairs = zip(found.values(), received, strict=True)
        messages = [Message(record.topic or _TOPIC, record.payload.encode(), time) for record, time in pairs]
        wanted = [each for each in messages if not self._topics or self._topics.matches(each.topic)]
        self._passed += {"on other topics": len(messages) - len(wanted)}
        return wanted

    def _decoded(self, decoder: Decoder, first: int, data: bytes, state: TableState) -> Iterator[Decoded]:
        if not self._lines.is_log and (alike := decoder.decode_lines(Message(_TOPIC, data, first))):
            pieces: Iterator[Decoded] = iter([alike])
        else:
            pieces = decoder.pieces(self._messages(first, data))
        for decoded in pieces:
            for reason, count in decoded.refused.items():
                if reason not in _HARMLESS:
                    raise self._refusal(decoder, first, data, reason, decoded.examples[reason])
                self._passed["with no readings"] += count
            for field, names in decoded.machines.items():
                raise SeveralSources(self.name, field, names, are_tags=False)
            self._questions |= decoded.questions
            for name in state.cells.notation.multiples:
                key = re.escape(name.rpartition(".")[2]).encode()
                if bare := re.search(rb'"%s"\s*:\s*"?-?[\d.]+"?\s*[,}]' % key, data):
                    line = first + data.count(b"\n", 0, bare.start())
                    raise state.cells.among_bare_numbers(name, self._lines.place(line))
            for name, (text, error) in decoded.unread.items():
                at = max(data.find(f'"{text}"'.encode()), 0)
                state.cells.doubt(name, text, self._lines.place(first + data.count(b"\n", 0, at)), error)
            yield decoded

    def _refusal(self, decoder: Decoder, first: int, data: bytes, reason: str, example: str) -> UserError:
        lines = enumerate(data.split(b"\n"), first)
        refused = (at for at, line in lines if decoder.decode(self._messages(at, line)).refused[reason])
        setting = "date_order" if "date_order" in example else None
        return UserError(f"{self._lines.place(next(refused, first))}: {example.partition(': ')[2]}", setting)

    def _times(self, samples: Samples, hours: RepeatedHour) -> pl.Series | None:
        untimed = (samples.flags & Flag.UNTIMED).astype(bool) & (self._clock is None)
        times = np.where(untimed, 0, samples.times)
        for line in (
            samples.received[untimed == self.timed][:1] if times.max() > _ELAPSED or untimed.all() else ()
        ):
            if self.timed or times.max():
                raise UserError(f"{self._lines.place(line)}: only some lines have a time. Give each one.")
        if not self.timed:
            return None
        if self._clock or not self.met_local_time:
            return pl.Series(times)
        tags = pl.Series(samples.channels).gather((samples.values != ABSENT).argmax(axis=1))
        return hours.placed(pl.Series(times), tags if self._is_long else None)

    def _without_labels(self, samples: Samples, labels: tuple[str, ...], state: TableState) -> Samples:
        """Shows them to their watches. Their words then count as no reading, as they do live."""
        numeric = [at for at, name in enumerate(samples.channels) if name not in labels]
        for at, name in enumerate(samples.channels):
            codes = samples.values[:, at]
            if name in labels and len(known := np.flatnonzero(np.isfinite(codes))) and numeric:
                words = {code: samples.words.get(code, f"{code:.15g}") for code in np.unique(codes[known])}
                said = samples.values[known][:, numeric]
                which = (said != ABSENT).argmax(axis=1)
                rows = {
                    TAG: pl.Series([samples.channels[each] for each in numeric]).gather(which),
                    LABEL: pl.Series(codes[known]).replace_strict(words),
                    TIME: samples.times[known],
                    VALUE: said[np.arange(len(known)), which],
                }
                is_text = codes[known[0]] in samples.words
                state.watch(name, None, is_text=is_text, has_one_value=False).add(
                    self.name, pl.DataFrame(rows)
                )
                codes[np.isin(codes, list(samples.words))] = MISSING
            elif name in self.monitor.context:
                state.cells.words |= {code: samples.words[code] for code in {*codes} & samples.words.keys()}
        kept = tuple(
            name for name in samples.channels if name not in labels or self.monitor.channel_for(name)
        )
        return replace(samples, channels=kept, values=samples.columns(kept))


def _is_long(samples: Samples) -> bool:
    return bool((np.diff(samples.times) == 0).any() and (samples.values == ABSENT).any())


def _piece(placed: pl.DataFrame, samples: Samples, *, is_long: bool) -> pl.DataFrame:
    if is_long:
        rows, columns = np.nonzero(samples.values != ABSENT)
        tags = pl.Series(TAG, samples.channels).gather(columns)
        return placed[rows].hstack([tags, pl.Series(VALUE, samples.values[rows, columns])])
    values = pl.DataFrame(samples.values, list(map(column_of, samples.channels)), orient="row")
    is_sparse = (samples.values == ABSENT).any()
    return placed.hstack(values.select(pl.all().replace(ABSENT, None)) if is_sparse else values)
