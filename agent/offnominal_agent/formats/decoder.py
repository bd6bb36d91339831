"""Reads each message of one monitor in the format that it turns out to have."""

import re
from codecs import BOM_UTF8
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

import msgspec

from offnominal_agent.config.schema import Monitor
from offnominal_agent.core.message import Message
from offnominal_agent.core.topics import SPARKPLUG, Topics
from offnominal_agent.formats.common.batch import Batch, Decoded, Known
from offnominal_agent.formats.common.errors import MAX_BYTES, Refusal, check_items
from offnominal_agent.formats.common.errors import REASONS as REASONS
from offnominal_agent.formats.common.fields import Fields
from offnominal_agent.formats.common.json_parse import parse
from offnominal_agent.formats.common.plan import Plans
from offnominal_agent.formats.common.reader import Reader
from offnominal_agent.formats.common.routes import Route, Routes
from offnominal_agent.formats.common.series import Owners
from offnominal_agent.formats.common.shape_cache import ShapeCache
from offnominal_agent.formats.common.timestamps import UNSET
from offnominal_agent.formats.influx.lines import ONE_LINE, is_line_protocol, read_lines
from offnominal_agent.formats.json.envelope import Envelope, envelope_of
from offnominal_agent.formats.json.mapping import Mapping, form_of
from offnominal_agent.formats.sparkplug.addresses import Addresses
from offnominal_agent.formats.sparkplug.births import Births, EdgeNode
from offnominal_agent.formats.value import bare_value, text_of

if TYPE_CHECKING:
    from offnominal_agent.formats.sparkplug.messages import MessageReader

_SPARKPLUG_TOPIC = f"{SPARKPLUG}/"
_TEXT_START = re.compile(rb"[-{\[0-9]")
"""No Sparkplug payload starts so, and a replayed file's does."""


class _State(msgspec.Struct, omit_defaults=True):
    assets: list[str] = []
    owners: Owners = {}
    nodes: dict[str, EdgeNode] = {}


@cache
def _sparkplug() -> type["MessageReader"]:
    """Few monitors need protobuf."""
    from offnominal_agent.formats.sparkplug.messages import MessageReader

    return MessageReader


class Decoder:
    def __init__(self, monitor: Monitor, state: bytes = b"") -> None:
        try:
            saved = msgspec.msgpack.decode(state, type=_State) if state else _State()
        except (msgspec.DecodeError, UnicodeDecodeError):
            # All of it can be learned again, so a damaged copy is no reason to stop monitoring.
            saved = _State()
        self._monitor = monitor
        self._fields = Fields(monitor)
        self._routes = Routes(Topics(monitor))
        self._addresses = Addresses(self._routes)
        assets = saved.assets[: monitor.max_assets] if self._routes.topics.per_asset else []
        self._known: Known = {asset: set() for asset in assets}
        self._owners = saved.owners
        self._plans = Plans()
        self._shapes = ShapeCache(self._fields, self._routes, self._owners)
        self._envelope: Envelope | None = None
        self._births = Births(saved.nodes)
        self._claims = 0
        self._state = b""
        self._state_version = (-1, -1, -1)

    def decode(self, messages: Sequence[Message]) -> Decoded:
        """Never raises: a message that cannot be read is counted."""
        batch = Batch(self._fields, self._known)
        start = 0
        while start < len(messages):
            start, end = self._shapes.read(messages, start, batch)
            for message in messages[start:end]:
                try:
                    self._read(message, batch)
                except Refusal as refusal:
                    batch.refuse(message, refusal)
                except Exception as error:
                    # The journal would bring the message back after every restart, so even a bug must pass.
                    batch.refuse(message, Refusal("unreadable", f"the decoder failed with {error!r}"))
            start = end
        return batch.finish()

    def state(self) -> bytes:
        """What must survive a restart: the assets, who owns each plain name, and Sparkplug's births."""
        version = (len(self._known), self._claims, self._births.version)
        if version != self._state_version:
            state = _State([asset for asset in self._known if asset], self._owners, self._births.nodes)
            self._state = b"" if state == _State() else msgspec.msgpack.encode(state)
            self._state_version = version
        return self._state

    def forget(self) -> None:
        """Messages may have been lost, and a birth with new aliases among them."""
        self._births.distrust()

    def _read(self, message: Message, batch: Batch) -> None:
        if message.oversized or len(message.payload) > MAX_BYTES:
            raise Refusal("too_large", f"it is larger than {MAX_BYTES // 2**20} MiB")
        form = self._monitor.format
        may_be_sparkplug = form == "auto" and message.topic.startswith(_SPARKPLUG_TOPIC)
        if form == "sparkplug" or (may_be_sparkplug and not _TEXT_START.match(message.payload)):
            if address := self._addresses[message.topic]:
                _sparkplug()(self._fields, self._addresses, self._births, batch, message, address).read()
            return
        route = self._routes[message.topic]
        payload = message.payload.removeprefix(BOM_UTF8).lstrip()
        if form in ("auto", "json") and payload[:1] in (b"{", b"["):
            self._read_json(payload, route, message, batch)
            return
        text = text_of(payload)
        if form == "influx" or (form == "auto" and "=" in text and is_line_protocol(text)):
            check_items(payload, b"\n")
            reader = self._reader(route, message)
            read_lines(text, route.prefix, reader)
            if self._add(reader, message, batch):
                self._shapes.notice(message, lambda: ONE_LINE)
        else:
            self._read_value(text, route, message, batch)

    def _read_json(self, payload: bytes, route: Route, message: Message, batch: Batch) -> None:
        reader = self._read_known_batch(payload, route, message) or self._read_document(
            payload, route, message
        )
        if self._add(reader, message, batch) and self._monitor.kind != "waveform":
            self._shapes.notice(message, lambda: form_of(parse(payload), self._monitor))

    def _read_document(self, payload: bytes, route: Route, message: Message) -> Reader:
        reader, document = self._reader(route, message), parse(payload)
        # The mapping takes keys out as it goes.
        whole = document.copy() if type(document) is dict else document
        mapping = Mapping(reader, self._plans)
        mapping.read(document, route.prefix)
        if mapping.read_by_column:
            self._envelope = envelope_of(whole, *mapping.read_by_column) or self._envelope
        return reader

    def _read_known_batch(self, payload: bytes, route: Route, message: Message) -> Reader | None:
        """None unless it is wrapped as the last batch was, and its records are read as those were."""
        parsed = self._envelope and self._envelope.parse(payload)
        if not parsed:
            return None
        reader = self._reader(route, message)
        mapping = Mapping(reader, self._plans, parsed)
        with suppress(Refusal):
            mapping.read(parsed.document, route.prefix)
            if mapping.read_by_column and mapping.read_by_column[0] is parsed.stand_in:
                return reader
        return None

    def _reader(self, route: Route, message: Message) -> Reader:
        return Reader(self._fields, self._owners, route.asset, message.received)

    def _read_value(self, text: str, route: Route, message: Message, batch: Batch) -> None:
        value = bare_value(text, any_text=bool(route.prefix) or self._monitor.format == "value")
        if self._monitor.asset_field is not None:
            raise Refusal("no_asset", "a bare value cannot name its asset; check asset_field")
        layout = self._fields.layout((route.tag,))
        batch.add_row(route.asset, layout, UNSET, message, (self._fields.number(route.tag, value),))

    def _add(self, reader: Reader, message: Message, batch: Batch) -> bool:
        """Returns whether the message held just one row."""
        is_one_row = [each.lone_row() is not None for each in reader.contents.values()] == [True]
        batch.add(message, {asset: each.finish(message.received) for asset, each in reader.contents.items()})
        for asset, owners in reader.claims.items():
            if asset in self._known:
                self._owners[asset] = owners
                self._claims += 1
        return is_one_row
