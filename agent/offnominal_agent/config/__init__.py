"""offnominal.toml: its schema, and loading it."""

from offnominal_agent.config.schema import (
    Broker,
    Config,
    Monitor,
    Receiver,
    Retention,
    asset_name,
    configured_name,
)
from offnominal_agent.config.values import Address, Condition, Duration

__all__ = [
    "Address",
    "Broker",
    "Condition",
    "Config",
    "Duration",
    "Monitor",
    "Receiver",
    "Retention",
    "asset_name",
    "configured_name",
]
