"""Names the value of an object that says which tag, device or machine it is from."""

import math
import re
from typing import NamedTuple

from offnominal_agent.core.field_names import is_named, key_of, names_assets
from offnominal_agent.core.readings import reading
from offnominal_agent.formats.common.doubts import STATE_WORD
from offnominal_agent.formats.common.json_parse import Node, dotted
from offnominal_agent.formats.common.reader import Reader, Tags, series_of
from offnominal_agent.formats.json.keys import Keys
from offnominal_agent.formats.json.place import Place

_ANY_THING = ("name", "id", "item", "key", "n")
"""These name a part as often as a tag."""
_ONE_DEVICE = re.compile(r"(sensor|channel|entity)(name|id)?|name|id")
_DATA_TYPE = re.compile(
    r"(?i)([usld]*(int(eger)?|word|real)|float|double|number|numeric|long|short|byte|bool(ean)?|str(ing)?)\d*"
)


class ItemNames(NamedTuple):
    value: str | None
    """None where the value is named after its key, as any other field is."""
    prefix: str
    """In front of its other fields."""


def naming_of(node: Node, keys: Keys, place: Place, reader: Reader, *, is_row: bool) -> ItemNames | None:
    """None where the object is a record after all, such as a part with its serial number."""
    plain, monitor = keys.plain_tag, reader.fields.monitor
    if (
        plain
        and type(node[plain]) in (str, float)
        and _is_plainly_a_tag(plain, keys, place, monitor.tag_field)
    ):
        return _by_tag(node, keys, plain, place, reader)
    key = next((key for key in keys.tags if type(node[key]) in (str, int) and node[key] != ""), None)
    if key is None:
        return None
    if is_named(key, monitor.tag_field):
        return _by_tag(node, keys, key, place, reader)
    expected, field = reader.fields.expected, dotted(place.name, keys.value)
    if not is_row or reader.fields.features or dotted(place.name, key) in expected:
        return None
    if key_of(key) in _ANY_THING and expected.has_any_under(field):
        return None
    if key_of(key) == "id" and not _is_a_tags_id(keys, place):
        return None
    tag = str(node[key])
    is_a_device = _ONE_DEVICE.fullmatch(key_of(key)) is not None and re.search(r"\d", tag) is not None
    has_own_topic = bool(place.name) and not place.depth
    is_likely_alone = has_own_topic or (is_a_device and keys.value == "value" and key_of(key) != "id")
    if has_own_topic and expected.either(field, place.name) != field:
        return ItemNames(place.name, place.name)
    asset, name = reader.asset(place.asset), dotted(place.name, tag)
    if expected.keeps_field_name(asset, field, name, is_likely_alone=is_likely_alone):
        return ItemNames(None, place.name)
    return _by_tag(node, keys, key, place, reader)


def type_as_tag(node: Node, keys: Keys, place: Place, reader: Reader) -> str | None:
    """Where nothing else names a value, its `type` may: "temp", and not "float"."""
    tag = node.get("type")
    if place.name or type(tag) is not str or not tag or _DATA_TYPE.fullmatch(tag) or reader.fields.features:
        return None
    asset, field = reader.asset(place.asset), keys.value or ""
    return None if reader.fields.expected.keeps_field_name(asset, field, tag, is_likely_alone=True) else tag


def machine_of(node: Node, keys: Keys) -> Tags:
    """A number, or a word such as ON, is more likely a reading of the machine than its name."""
    return {key: str(node[key]) for key in keys.sources if is_a_name(key, node[key])}


def is_a_name(key: str, value: object) -> bool:
    if key_of(key).endswith("id"):
        return type(value) in (str, int)
    return type(value) is str and math.isnan(reading(value)) and not STATE_WORD.fullmatch(value)


def _is_plainly_a_tag(key: str, keys: Keys, place: Place, tag_field: str | None) -> bool:
    if place.depth > 0 or is_named(key, tag_field):
        return True
    return keys.is_plain and (key.lower() != "id" or keys.value == "v" or bool(keys.flags))


def _is_a_tags_id(keys: Keys, place: Place) -> bool:
    """A part has an `id` too, but comes with a time of its own, and with no quality code."""
    if any(key_of(flag.key) in ("q", "qc", "quality", "statuscode") for flag in keys.flags):
        return True
    return place.depth > 0 and (keys.value != "value" or keys.time.named is None)


def _by_tag(node: Node, keys: Keys, key: str, place: Place, reader: Reader) -> ItemNames:
    name = dotted(place.name, node[key])
    if keys.sources:
        source = {each: node[each] for each in keys.sources if each != key and type(node[each]) in (str, int)}
        # A device's name reads better than its id, and tells as much.
        for each in [each for each in source if key_of(each).endswith("name")]:
            stem = key_of(each).removesuffix("name")
            source = {other: text for other, text in source.items() if key_of(other) != f"{stem}id"}
        if source:
            for each in filter(names_assets, source):
                reader.fields.doubts.notice_machine(each, str(source[each]), name)
            [name] = reader.source_names(reader.asset(place.asset), series_of(None, source), (name,))
    return ItemNames(name, name)
