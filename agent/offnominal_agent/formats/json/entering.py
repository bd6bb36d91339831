"""Takes out of an object what holds for all that is inside it: the asset, the sample rate and the time."""

from datetime import UTC
from typing import Any

from offnominal_agent.core.samples import DAY
from offnominal_agent.formats.common.bursts import Bursts
from offnominal_agent.formats.common.errors import check_width
from offnominal_agent.formats.common.json_parse import Node, dotted, has, take
from offnominal_agent.formats.common.reader import Reader
from offnominal_agent.formats.common.timestamps import UNSET, stamp
from offnominal_agent.formats.json import clock
from offnominal_agent.formats.json.keys import Keys, keys_of
from offnominal_agent.formats.json.place import Place

_COUNTER_END = 2**32
_SPARKPLUG_QUALITY = "properties.Quality"
"""Where a Sparkplug metric has it, once a gateway has turned that into JSON."""


def enter(
    node: Node, place: Place, reader: Reader, bursts: Bursts | None, *, is_row: bool
) -> tuple[Keys, Place, list[Any] | None]:
    """Its keys, the place inside it, and its list of times if it holds columns."""
    check_width(len(node))
    fields = reader.fields
    asset, rate = place.asset, place.rate
    if fields.monitor.asset_field and (named := take(node, fields.monitor.asset_field)) is not None:
        asset = named
    for path in fields.nested_settings:
        if path not in node and has(node, path):
            reader.keep_to_the_general_way()
            node[path] = take(node, path)
    if "value" in node and has(node, _SPARKPLUG_QUALITY):
        reader.keep_to_the_general_way()
        node["quality"] = take(node, _SPARKPLUG_QUALITY)
    if bursts:
        rate = bursts.take_rate(node) or rate
    keys = keys_of(node, fields)
    is_inner = not is_row and keys.convention == "record"
    in_header = is_inner and place.in_header and not keys.time.is_set
    chosen = () if in_header else clock.time_in(node, keys.time, doubt=is_inner, guess=is_row)
    time, columns = UNSET, None
    if chosen and type(node[chosen[0]]) is list:
        columns = node[chosen[0]]
    elif chosen and not (is_inner and is_counter(node, keys, chosen[0], place, reader)):
        time = _time(node, chosen, keys, reader)
    elif keys.header and not place.row_time and type(node[keys.header]) is dict:
        time = _time_in_header(node[keys.header], reader)
    for key in chosen:
        del node[key]
    if keys.time.spare or keys.time.hinted or keys.time.unrelated or keys.time.named in node:
        is_untimed = not (time or place.time or in_header or columns)
        _drop_times(node, keys, place.name, reader, keeps_named=is_inner and not in_header, ask=is_untimed)
    row_time = time or (UNSET if is_row else place.row_time)
    inner = (place.name, place.depth, time or place.time, row_time, asset, rate, *place[6:])
    return keys, tuple.__new__(Place, inner), columns


def is_counter(node: Node, keys: Keys, key: str, place: Place, reader: Reader) -> bool:
    """A radio's free-running counter may be called `timestamp`. It is far from the time of its message."""
    count = node[key]
    if not place.row_time or keys.time.is_set or type(count) not in (int, float) or count >= _COUNTER_END:
        return False
    return not clock.may_belong(reader.time(count), place.row_time)


def _time(node: Node, chosen: tuple[str, ...], keys: Keys, reader: Reader) -> int:
    key, calendar = chosen[0], reader.fields.calendar
    written = node[key] if len(chosen) == 1 else " ".join(node[each].strip() for each in chosen)
    while type(written) is dict and len(written) == 1 and min(written).startswith("$"):
        [written] = written.values()
    if type(written) is not str or (key == keys.time.named and len(chosen) == 1 and not keys.time.is_set):
        return reader.time(written)
    if any(map(clock.says_utc, chosen)):
        return stamp(written, calendar._replace(zone=UTC), reader.received)
    time = reader.time(written)
    # Today's date says less than the time of receipt does.
    is_today = 0 <= reader.received - time < DAY and clock.kind_of(written) == "date"
    return UNSET if is_today and key != keys.time.named else time


def _time_in_header(header: Node, reader: Reader) -> int:
    keys = keys_of(header, reader.fields)
    if not (keys.time.named or keys.time.hinted):
        return UNSET
    reader.keep_to_the_general_way()
    chosen = clock.time_in(header, keys.time._replace(free=()), doubt=True, guess=True)
    return _time(header, chosen, keys, reader) if chosen and type(header[chosen[0]]) is not list else UNSET


def _drop_times(node: Node, keys: Keys, prefix: str, reader: Reader, *, keeps_named: bool, ask: bool) -> None:
    time, fields = keys.time, reader.fields
    for key in time.spare:
        # Ts is also a supply temperature.
        is_measured = key == "Ts" or dotted(prefix, key) in fields.expected
        if not is_measured or clock.kind_of(node.get(key)):
            node.pop(key, None)
    if time.named in node and (clock.kind_of(node[time.named]) or not (keeps_named or time.in_doubt)):
        del node[time.named]
    for key in (*time.hinted, *time.unrelated):
        kind, name = clock.kind_of(node.get(key)), dotted(prefix, key)
        if kind and name not in fields.expected:
            del node[key]
            if ask and kind == "moment" and key in time.hinted and not reader.is_trial:
                question = f'"{name}" looks like a time, but is not used. If it is that of the readings, '
                fields.doubts.ask(name, f'{question}set time_field = "{key}". If not, ignore it.')
