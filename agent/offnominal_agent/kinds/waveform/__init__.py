"""Bursts of vibration, each scored on its features."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from offnominal_agent.config import Monitor
from offnominal_agent.core.message import Message
from offnominal_agent.core.samples import SAMPLE_RATE, SECOND
from offnominal_agent.core.topics import Topics
from offnominal_agent.formats.common.batch import Decoded
from offnominal_agent.formats.common.bursts import MIN_SAMPLES
from offnominal_agent.formats.decoder import Decoder
from offnominal_agent.kinds.sensors import Sensors
from offnominal_agent.kinds.waveform.features import named_features

if TYPE_CHECKING:
    from offnominal_agent.files.tables import Table
    from offnominal_agent.sinks.mqtt.replay import Sending

_LONGEST_VECTOR = 255


class Waveform(Sensors):
    name = "waveform"
    about = "Vibration bursts."

    @classmethod
    def recognises(cls, payload: bytes) -> bool:
        """A long list is a burst if it comes with a sample rate, or is too long to be a list of channels."""
        if payload.count(b",") < MIN_SAMPLES - 1 or payload.lstrip()[:1] not in (b"{", b"["):
            return False
        monitor, message = Monitor(topic="probe", detector=cls.detector), Message("probe", payload, 0)
        bursts, rows = (Decoder(monitor, features=each).decode([message]) for each in (named_features, None))
        if set(_channels(bursts)) <= {*_channels(rows), SAMPLE_RATE}:
            return False
        numbered = [name for name in _channels(rows) if name.rpartition(".")[2].isdecimal()]
        is_long = len(numbered) > _LONGEST_VECTOR or "too_many_channels" in rows.refused
        return SAMPLE_RATE in _channels(bursts) or is_long

    @property
    def judges_parts(self) -> bool:
        return False

    def decoder(self, state: bytes = b"") -> Decoder:
        return Decoder(self.monitor, state, named_features)

    def open(self, path: Path, units: Mapping[str, str] | None = None) -> "Table":
        from offnominal_agent.files.tables import Table

        return Table(path, self.monitor, units, named_features)

    def replay(self, path: Path, asset: str, modes: Sequence[float] = ()) -> Iterator["Sending"]:
        topic = Topics(self.monitor).publish_topic(None, asset)
        return (
            (number * SECOND, topic, payload) for number, payload in enumerate(self.open(path).payloads())
        )


def _channels(decoded: Decoded) -> list[str]:
    return [channel for samples in decoded.samples.values() for channel in samples.channels]


KIND = Waveform
