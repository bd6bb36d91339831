"""OPC UA's JSON encoding: data set messages, and the variants and status codes that stand for a value."""

from collections.abc import Collection, Iterator
from typing import Any

from offnominal_agent.formats.common.errors import check_width
from offnominal_agent.formats.common.json_parse import Node
from offnominal_agent.formats.common.quality_fields import QualityFields
from offnominal_agent.formats.common.reader import is_null_date

REMARKS = ("messageid", "sequencenumber", "metadataversion")
"""In lower case, the keys of a message that change nothing about its readings."""
TYPE_KEYS = ("Type", "UaType")
_WITH_READINGS = (None, "ua-data", "ua-keyframe", "ua-deltaframe")
_STATUS_TYPE = (19, "StatusCode")
_DATA_VALUE_KEYS = {"Value", "Status", "StatusCode", "SourceTimestamp", "ServerTimestamp"}
_WRITER_KEYS = {"DataSetWriterId", "DataSetWriterName"}
_HEADER_KEYS = {"PublisherId", "WriterGroupName", "SequenceNumber", "MetaDataVersion", "MinorVersion"}
_HEADER_KEYS |= {"Timestamp", "Status", *_WRITER_KEYS}


def is_opcua(node: Node) -> bool:
    is_typed = str(node.get("MessageType")).startswith("ua-")
    return is_typed or has_payload(node) or is_bare_header(node.keys() - {"Payload"})


def has_payload(message: Any) -> bool:
    return type(message) is dict and type(message.get("Payload")) is dict


def is_bare_header(keys: Collection[str]) -> bool:
    """A keep-alive is a data set message with no payload."""
    return not _WRITER_KEYS.isdisjoint(keys) and _HEADER_KEYS.issuperset(keys)


def holds_readings(message: Node) -> bool:
    kind = message.get("MessageType")
    return (kind in _WITH_READINGS or not str(kind).startswith("ua-")) and not is_event(
        message.get("Payload")
    )


def is_event(value: Any) -> bool:
    if type(value) is not dict or "EventId" not in value:
        return False
    return "EventType" in value or "Message" in value or "Severity" in value


def is_variant(keys: Collection[str]) -> bool:
    return "Body" in keys and "Type" in keys and {"Type", "Body", "Dimensions"}.issuperset(keys)


def is_typed_as_status(node: Node) -> bool:
    return node.get("UaType", node.get("Type") if "Body" in node else None) in _STATUS_TYPE


def is_status(value: Node) -> bool:
    """Whether an object in the place of a value only says why there is none."""
    if "Value" in value:
        return False
    if "StatusCode" in value or "SourceTimestamp" in value:
        return _DATA_VALUE_KEYS.issuperset(value)
    return bool(value) and {"Code", "Symbol"}.issuperset(value)


def data_values(message: Node, flags: QualityFields) -> Iterator[tuple[str, Any, Any]]:
    """Each field's name, value and own time. A value that is not good is None, and so is a time left out."""
    check_width(len(message["Payload"]))
    all_good = "Status" not in message or flags.is_good("status", message["Status"])
    for name, value in message["Payload"].items():
        time = None
        if type(value) is dict and (not value or not _DATA_VALUE_KEYS.isdisjoint(value)):
            time = value.get("SourceTimestamp")
            if not time or is_null_date(time):
                time = value.get("ServerTimestamp")
            # The encoding leaves out a good status and a null value.
            status = value.get("Status") or value.get("StatusCode")
            is_good = not status or flags.is_good("status", status)
            value = value.get("Value") if is_good and value.get("UaType") not in _STATUS_TYPE else None
        if type(value) is dict and "Body" in value:
            value = None if is_typed_as_status(value) else value["Body"]
        if type(value) is dict and is_status(value):
            value = None
        yield name, value if all_good else None, time
