"""Tells frames and vibration bursts from ordinary readings, by one payload."""

from offnominal_agent.config import Kind, Monitor
from offnominal_agent.core.message import Message
from offnominal_agent.formats.common.batch import Decoded
from offnominal_agent.formats.common.errors import Refusal
from offnominal_agent.formats.decoder import Decoder
from offnominal_agent.formats.image.payload import FrameReader
from offnominal_agent.kinds.waveform.features import MIN_SAMPLES, SAMPLE_RATE
from offnominal_agent.onboarding.draft import SENSOR_DETECTOR

_LONGEST_VECTOR = 255


def is_frame(payload: bytes) -> bool:
    try:
        FrameReader(_probe("frames")).read(Message("probe", payload, 0))
    except Refusal:
        return False
    return True


def is_burst(payload: bytes) -> bool:
    """A long list is a burst if it comes with a sample rate, or is too long to be a list of channels."""
    if payload.count(b",") < MIN_SAMPLES - 1 or payload.lstrip()[:1] not in (b"{", b"["):
        return False
    as_burst = _channels(_decoded(payload, kind="waveform"))
    if not any(channel.endswith("kurtosis") for channel in as_burst):
        return False
    as_readings = _decoded(payload, kind=None)
    numbered = [channel for channel in _channels(as_readings) if channel.rpartition(".")[2].isdecimal()]
    is_long = len(numbered) > _LONGEST_VECTOR or "too_many_channels" in as_readings.refused
    return SAMPLE_RATE in as_burst or is_long


def _probe(kind: Kind | None) -> Monitor:
    return Monitor(topic="probe", detector=SENSOR_DETECTOR, kind=kind)


def _decoded(payload: bytes, kind: Kind | None) -> Decoded:
    return Decoder(_probe(kind)).decode([Message("probe", payload, 0)])


def _channels(decoded: Decoded) -> list[str]:
    return [channel for samples in decoded.samples.values() for channel in samples.channels]
