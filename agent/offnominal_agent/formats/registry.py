"""The payload formats that hold readings. A new one is a folder, and a line here."""

from offnominal_agent.formats import influx, json, sparkplug, value
from offnominal_agent.formats.common.errors import COMMON_REASONS
from offnominal_agent.formats.format import Format

FORMATS: dict[str, type[Format]] = {
    "sparkplug": sparkplug.Sparkplug,
    "json": json.Json,
    "influx": influx.Influx,
} | {"value": value.BareValue}
"""The first that recognises a message reads it. A bare value takes whatever is left, so it stays last."""

REASONS = (*COMMON_REASONS, *(reason for each in FORMATS.values() for reason in each.reasons))
