"""From MQTT messages to samples, whatever the device's payload format."""

from offnominal_agent.core.decode.batch import Decoded
from offnominal_agent.core.decode.decoder import Decoder
from offnominal_agent.core.decode.refusal import REASONS

__all__ = ["REASONS", "Decoded", "Decoder"]
