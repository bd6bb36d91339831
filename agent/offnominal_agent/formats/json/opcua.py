"""The fields of an OPC UA PubSub data set message, in its JSON encoding."""

from collections.abc import Iterator
from typing import Any

from offnominal_agent.formats.common.errors import check_width
from offnominal_agent.formats.common.json_parse import Node
from offnominal_agent.formats.json.keys import is_good

WITHOUT_READINGS = ("ua-metadata", "ua-status", "ua-keepalive", "ua-event")
REMARKS = ("messageid", "sequencenumber", "metadataversion")
"""In lower case, the keys of a message that change nothing about its readings."""
_DATA_VALUE_KEYS = {"Value", "Status", "StatusCode", "SourceTimestamp", "ServerTimestamp"}


def is_opcua(node: Node) -> bool:
    return has_payload(node) or str(node.get("MessageType")).startswith("ua-")


def has_payload(message: Any) -> bool:
    return type(message) is dict and type(message.get("Payload")) is dict


def data_values(message: Node) -> Iterator[tuple[str, Any, Any]]:
    """Each field's name, value and own time. A value that is not good is None, and so is a time left out."""
    check_width(len(message["Payload"]))
    all_good = "Status" not in message or is_good("status", message["Status"])
    for name, value in message["Payload"].items():
        time = None
        if type(value) is dict and (not value or not _DATA_VALUE_KEYS.isdisjoint(value)):
            time = value.get("SourceTimestamp") or value.get("ServerTimestamp")
            # The encoding leaves out a good status and a null value.
            status = value.get("Status") or value.get("StatusCode")
            value = value.get("Value") if not status or is_good("status", status) else None
        if type(value) is dict and "Body" in value:
            value = value["Body"]
        yield name, value if all_good else None, time
