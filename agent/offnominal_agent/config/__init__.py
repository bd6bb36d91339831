"""offnominal.toml: its schema, and loading it."""

from offnominal_agent.config.schema import Broker, Config, Kind, Monitor, Retention, configured_name
from offnominal_agent.config.values import Address, Condition, Duration

__all__ = [
    "Address",
    "Broker",
    "Condition",
    "Config",
    "Duration",
    "Kind",
    "Monitor",
    "Retention",
    "configured_name",
]
