"""Sparkplug B: births, data and deaths."""

import zlib
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from google.protobuf.message import DecodeError

from offnominal_agent.core.message import Message
from offnominal_agent.core.samples import MISSING, SECOND, Flag
from offnominal_agent.formats.common.batch import Batch
from offnominal_agent.formats.common.content import Block, Content, Row
from offnominal_agent.formats.common.errors import MAX_ITEMS, Refusal
from offnominal_agent.formats.common.fields import Fields
from offnominal_agent.formats.common.plan import Route
from offnominal_agent.formats.common.timestamps import UNSET, stamp
from offnominal_agent.formats.sparkplug.addresses import Addresses, TopicAddress, command_topic
from offnominal_agent.formats.sparkplug.births import Births, EdgeNode, Publisher
from offnominal_agent.formats.sparkplug.metrics import SESSION, MetricReader, read_columns
from offnominal_agent.formats.sparkplug.schema import Payload

REBIRTH_PAUSE = 300 * SECOND
MAX_SPARKPLUG_BYTES = 4 * 2**20
"""Protobuf spends some fifty times the size of a tiny metric on it, before it can be counted."""
_BY_EXCEPTION = int(Flag.REPORT_BY_EXCEPTION)
_BOOLEAN = 11
_COMPRESSED = "SPBV1.0_COMPRESSED"
_DEFLATE_OR_GZIP = 32 + zlib.MAX_WBITS


class MessageReader:
    """Reads one message."""

    def __init__(
        self,
        fields: Fields,
        addresses: Addresses,
        births: Births,
        batch: Batch,
        message: Message,
        to: TopicAddress,
    ) -> None:
        self._fields, self._addresses, self._births = fields, addresses, births
        self._batch, self._message, self._address = batch, message, to
        self._packed = message.payload

    def read(self) -> None:
        if self._message.retained:
            raise Refusal("retained", "it is the broker's stored copy of an old message")
        kind, name, device, route, _ = self._address
        payload = self._parse()
        node = self._births.node(name)
        if kind in ("NBIRTH", "NDEATH"):
            self._births.distrusted.discard(name)
        if kind == "NDEATH":
            self._node_dies(node, _session(payload))
            return
        if kind == "NBIRTH":
            self._node_is_born(node, payload)
        follows_a_gap = self._follows_a_gap(name, payload)
        if route is None:
            return
        is_birth = kind.endswith("BIRTH")
        if kind == "DDEATH":
            self._mark_dead(
                node, [device], stamp(payload.timestamp, self._fields.calendar, self._message.received)
            )
            return
        if follows_a_gap or not (is_birth or (device in node.sources and node.sources[device].born)):
            self._ask_for_rebirth(name)
        try:
            self._read_metrics(node, route, payload, is_birth, follows_a_gap)
        except Refusal as refusal:
            if refusal.reason == "waiting_for_birth":
                self._ask_for_rebirth(name)
            raise

    def _parse(self) -> Any:
        if not self._message.payload and not self._address.kind.endswith("DEATH"):
            raise Refusal("empty", "it is empty")
        payload = _parsed(self._packed)
        if payload.uuid == _COMPRESSED:
            self._packed, outer = _inflated(payload.body), payload
            payload = _parsed(self._packed)
            if outer.HasField("seq") and not payload.HasField("seq"):
                payload.seq = outer.seq
        return payload

    def _read_metrics(
        self, node: EdgeNode, route: Route, payload: Any, is_birth: bool, follows_a_gap: bool
    ) -> None:
        device = self._address.device
        source = node.sources.get(device) or Publisher()
        if is_birth:
            # The old aliases are void even if this birth turns out to be unreadable.
            self._births.put(node, device, Publisher(spoken=source.spoken))
            source = Publisher(spoken=source.spoken, born=True)
        regular = None
        if not (is_birth or follows_a_gap):
            regular = read_columns(self._packed, payload, source, route.prefix, self._fields)
        if isinstance(regular, Row) and regular.values.keys() <= source.spoken.keys():
            channel_map, values = self._fields.channel_map(tuple(regular.values)), regular.values.values()
            self._batch.add_row(route.asset, channel_map, regular.time, self._message, values, regular.flag)
            return
        metrics = MetricReader(self._fields, source, route.prefix, is_birth=is_birth)
        metrics.content.follows_a_gap = follows_a_gap
        if isinstance(regular, Block):
            metrics.add_block(regular)
        else:
            metrics.read(payload, self._message.received, _BY_EXCEPTION)
        if is_birth:
            dropped = [name for name in source.spoken if name not in metrics.spoken]
            metrics.content.envelope.update(dict.fromkeys(dropped, MISSING))
        if is_birth or not metrics.spoken.keys() <= source.spoken.keys():
            spoken = metrics.spoken if is_birth else source.spoken | metrics.spoken
            self._births.put(node, device, Publisher(source.aliases, source.types, spoken, source.born))
        self._add({route.asset: metrics.content})

    def _node_is_born(self, node: EdgeNode, payload: Any) -> None:
        session = _session(payload)
        if node.session not in (None, session):
            # Its death was missed. The devices are dead until each is born again, just after this.
            born = stamp(payload.timestamp, self._fields.calendar, self._message.received)
            self._mark_dead(node, [device for device in node.sources if device], born and born - 1)
        self._births.start_session(node, session)

    def _node_dies(self, node: EdgeNode, session: int | None) -> None:
        if None in (session, node.session) or session == node.session:
            # The will was written when the node connected, so its own time says nothing.
            self._mark_dead(node, list(node.sources), UNSET)
            self._births.start_session(node, None)

    def _mark_dead(self, node: EdgeNode, devices: list[str], time: int) -> None:
        contents: defaultdict[str, Content] = defaultdict(Content)
        for device in devices:
            if source := node.sources.get(device):
                asset = self._addresses.route(self._address.node, device).asset
                contents[asset].add(time, dict.fromkeys(source.spoken, MISSING))
                self._births.put(node, device, Publisher())
        self._add(contents)

    def _add(self, contents: dict[str, Content]) -> None:
        finished = {asset: content.finish(self._message.received) for asset, content in contents.items()}
        try:
            if any(finished.values()):
                self._batch.add(self._message, finished)
        except Refusal as refusal:
            # The births have changed all the same, so the rest of the message's effect must follow.
            self._batch.refuse(self._message, refusal)

    def _follows_a_gap(self, name: str, payload: Any) -> bool:
        """`seq` counts all of a node's messages, so a gap shows only to a monitor that hears every device."""
        if not payload.HasField("seq") or not self._address.hears_all:
            return False
        last = self._births.sequence.get(name)
        self._births.sequence[name] = payload.seq
        return last is not None and self._address.kind != "NBIRTH" and (payload.seq - last) % 256 > 1

    def _ask_for_rebirth(self, name: str) -> None:
        if self._fields.monitor.request_rebirth:
            self._batch.decoded.publish += rebirth_requests(self._births, [name], self._message.received)


def _parsed(packed: bytes) -> Any:
    try:
        payload = None if len(packed) > MAX_SPARKPLUG_BYTES else Payload.FromString(packed)
    except DecodeError:
        raise Refusal("bad_sparkplug", "it is not a Sparkplug B payload") from None
    if payload is None or len(payload.metrics) > MAX_ITEMS:
        raise Refusal("too_large", f"it is over {MAX_SPARKPLUG_BYTES // 2**20} MiB or {MAX_ITEMS:,} metrics")
    return payload


def _inflated(body: bytes) -> bytes:
    """Stops one byte past the limit, which `_parsed` then refuses."""
    stream = zlib.decompressobj(_DEFLATE_OR_GZIP)
    with suppress(zlib.error):
        packed = stream.decompress(body, MAX_SPARKPLUG_BYTES + 1)
        if stream.eof or len(packed) > MAX_SPARKPLUG_BYTES:
            return packed
    raise Refusal("bad_sparkplug", "its compressed body is cut off, or is neither DEFLATE nor GZIP")


def rebirth_requests(births: Births, nodes: Iterable[str], now: int) -> list[tuple[str, bytes]]:
    """For those of the nodes that have not been asked lately."""
    due = [
        name for name in nodes if name not in births.asked or abs(now - births.asked[name]) >= REBIRTH_PAUSE
    ]
    births.asked.update(dict.fromkeys(due, now))
    request = Payload(timestamp=now // 1000)
    request.metrics.add(
        name="Node Control/Rebirth", timestamp=now // 1000, datatype=_BOOLEAN, boolean_value=True
    )
    return [(command_topic(name), request.SerializeToString()) for name in due]


def _session(payload: Any) -> int | None:
    numbers = (metric.long_value or metric.int_value for metric in payload.metrics if metric.name == SESSION)
    return next(numbers, None)
