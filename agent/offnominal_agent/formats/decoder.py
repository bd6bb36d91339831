"""Reads each message of one monitor in the format that it turns out to have."""

import math
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from offnominal_agent.config.schema import Monitor
from offnominal_agent.core.message import Message
from offnominal_agent.core.numbers import Notation
from offnominal_agent.core.topics import Topics
from offnominal_agent.formats.common.batch import Batch, Decoded
from offnominal_agent.formats.common.errors import MAX_BYTES, Refusal
from offnominal_agent.formats.common.expected import SoleTags
from offnominal_agent.formats.common.fields import Features, Fields
from offnominal_agent.formats.common.plan import Routes
from offnominal_agent.formats.common.reader import Owners, Tags
from offnominal_agent.formats.format import Decoding
from offnominal_agent.formats.json.lines import read_lines
from offnominal_agent.formats.registry import FORMATS

_PIECE_CELLS = 2**22
_SOLE_TAG = "\t"


class _Learned(msgspec.Struct):
    """What earlier messages have shown about the fields."""

    units: dict[str, str] = {}
    commas: set[str] = set()
    flags: dict[str, bool] = {}
    sole_tags: SoleTags = {}


class Decoder:
    def __init__(
        self,
        monitor: Monitor,
        state: bytes = b"",
        features: Features | None = None,
        notation: Notation | None = None,
    ) -> None:
        """With `features`, a long list of samples is a burst, and is read as what that makes of it.

        `notation` is shared by the files of one history.
        """
        self._fields, self._routes = Fields(monitor, features), Routes(Topics(monitor))
        self._state, self._state_version = b"", [-1]
        try:
            self._restore(msgspec.msgpack.decode(state, type=dict[str, Any]) if state else {})
        except (msgspec.DecodeError, UnicodeDecodeError):
            # All of it can be learned again, so a damaged copy is no reason to stop monitoring.
            self._restore({})
        self._fields.notation = notation or self._fields.notation

    def _restore(self, saved: Mapping[str, Any]) -> None:
        monitor, routes = self._fields.monitor, self._routes
        assets = msgspec.convert(saved.get("assets", []), list[str]) if routes.topics.per_asset else []
        owners = msgspec.convert(saved.get("owners", {}), Owners)
        learned = msgspec.convert(saved, _Learned)
        self._fields.notation.units, self._fields.notation.commas = learned.units, learned.commas
        self._fields.flags.settled, self._fields.expected.sole_tags = learned.flags, learned.sole_tags
        self._decoding = Decoding(
            self._fields, routes, {each: set() for each in assets[: monitor.max_assets]}, owners
        )
        self._formats = [
            kind(self._decoding, saved, is_chosen=name == monitor.format)
            for name, kind in FORMATS.items()
            if monitor.format in ("auto", name) or name == "value"
        ]

    def decode(self, messages: Sequence[Message]) -> Decoded:
        """As one piece, whatever its size. For a queue of messages, use `pieces`."""
        [decoded] = self.pieces(messages, math.inf)
        return decoded

    def decode_lines(self, lines: Message) -> Decoded | None:
        """A payload on each line. None where they must be decoded one by one."""
        batch = Batch(self._fields, self._decoding.known, math.inf)
        if not read_lines(lines, self._decoding, batch):
            return None
        batch.cut()
        return next(batch.pieces())

    def pieces(self, messages: Sequence[Message], cells: float = _PIECE_CELLS) -> Iterator[Decoded]:
        """Never raises: a message that cannot be read is counted.

        A piece has at most so many rows times channels, unless one message or run of alike rows has more.
        """
        batch = Batch(self._fields, self._decoding.known, cells)
        start = 0
        while start < len(messages):
            start, end = self._decoding.shapes.read(messages, start, batch)
            for message in messages[start:end]:
                try:
                    self._read(message, batch)
                except Refusal as refusal:
                    batch.refuse(message, refusal)
                except Exception as error:
                    # The journal would bring the message back after every restart, so even a bug must pass.
                    batch.refuse(message, Refusal("unreadable", f"the decoder failed with {error!r}"))
            start = end
            yield from batch.pieces()
        batch.cut()
        yield from batch.pieces()

    def state(self) -> bytes:
        """What must survive a restart: assets, who owns each plain name, units, and what formats keep."""
        decoding, states = self._decoding, [each.state() for each in self._formats]
        fields, notation = self._fields, self._fields.notation
        version = [len(decoding.known), decoding.claims, *(version for version, _ in states)]
        version += [fields.version, fields.expected.tags_seen, len(notation.units), len(notation.commas)]
        if version != self._state_version:
            state = {"assets": [asset for asset in decoding.known if asset], "owners": decoding.owners}
            learned = _Learned(
                notation.units, notation.commas, fields.flags.settled, fields.expected.sole_tags
            )
            state |= msgspec.structs.asdict(learned)
            for _, own in states:
                state |= own
            self._state = msgspec.msgpack.encode(state) if any(state.values()) else b""
            self._state_version = version
        return self._state

    def expect(self, channels: Iterable[str], units: Mapping[str, str]) -> None:
        """Takes the channels and units of the monitor's models, which outrank what it would guess."""
        self._fields.expect(channels, units)

    def sources(self) -> dict[str, Tags]:
        """Whose fields go by their plain names, on a topic of one machine."""
        sole = self._fields.expected.sole_tags.get("", {})
        tags = {_SOLE_TAG + field: {"": tag} for field, (tag, is_alone) in sole.items() if is_alone}
        return self._decoding.owners.get("", {}) | tags

    def adopt(self, sources: Mapping[str, Tags]) -> None:
        """Takes the `sources` of another decoder, whoever has spoken first here."""
        expected = self._fields.expected
        for field, tags in sources.items():
            if field.startswith(_SOLE_TAG):
                expected.sole_tags.setdefault("", {})[field.removeprefix(_SOLE_TAG)] = tags[""], True
            else:
                self._decoding.owners.setdefault("", {})[field] = tags
        expected.changes += bool(sources)

    @property
    def units(self) -> Mapping[str, str]:
        """By channel, the unit that its readings are given in."""
        return self._fields.notation.units

    def forget(self) -> None:
        """Messages may have been lost."""
        for each in self._formats:
            each.forget()

    def requests(self, now: int) -> list[tuple[str, bytes]]:
        return [request for each in self._formats for request in each.requests(now)]

    def release(self, asset: str) -> None:
        for each in self._formats:
            each.release(asset)
        self._decoding.known.pop(asset, None)
        self._decoding.owners.pop(asset, None)
        self._fields.expected.release(asset)
        self._decoding.claims += 1

    def _read(self, message: Message, batch: Batch) -> None:
        if message.oversized or len(message.payload) > MAX_BYTES:
            raise Refusal("too_large", f"it is larger than {MAX_BYTES // 2**20} MiB")
        payload = message.payload.removeprefix(BOM_UTF8).lstrip()
        for each in self._formats:
            if each.recognises(message, payload):
                each.read(message, payload, batch)
                return
