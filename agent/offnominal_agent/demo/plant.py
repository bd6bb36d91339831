"""A simulated plant: a pump, its motor's bearing, a camera over a line of brackets, and three fans."""

import io
from collections.abc import Callable
from dataclasses import dataclass

import msgspec
import numpy as np
from PIL import Image

from offnominal_agent.core.samples import DAY, MINUTE
from offnominal_agent.core.timestamps import iso
from offnominal_detectors.contract import Array
from offnominal_detectors.vision.simulated import brackets

CYCLE_SECONDS = 120
FAN_PERIOD = 10 * MINUTE
_WEAR_A_DAY = 0.04
_BURST_RATE = 6400
_BURST_SAMPLES = 2048


@dataclass(frozen=True, slots=True)
class Device:
    name: str
    topic: str
    period: float
    fault_during: tuple[float, float]
    """Seconds into each cycle."""
    payload: Callable[[int, bool], bytes]
    """From the time, and whether the fault is on."""

    def faulty(self, seconds: float) -> bool:
        return self.fault_during[0] <= seconds % CYCLE_SECONDS < self.fault_during[1]


class Plant:
    def __init__(self, seed: int = 0) -> None:
        self._random = np.random.default_rng(seed)
        self._load = 0.0
        self.devices = (
            Device("pump", "plant/pump/telemetry", 0.2, (12, 24), self._pump),
            Device("bearing", "plant/motor/vibration", 1.0, (26, 34), self._bearing),
            Device("camera", "plant/line/camera", 2.0, (38, 40), self._bracket),
        )

    def fan(self, time: int, worn_days: float = 0.0) -> bytes:
        """A row of its ten-minute means. The bearing warms slowly as it wears."""
        noise = self._random.normal(size=4)
        load = np.sin(2 * np.pi * time / DAY) + 0.3 * noise[0]
        readings = {
            "speed_rpm": 1200 + 90 * load + 4 * noise[1],
            "power_kw": 18 + 3 * load + 0.15 * noise[2],
            "bearing_temp": 52 + 2 * load + 0.3 * noise[3] + _WEAR_A_DAY * max(worn_days, 0),
        }
        return _row(time, readings)

    def _pump(self, time: int, valve_closing: bool) -> bytes:
        self._load = 0.9 * self._load + self._random.normal(0, 0.3)
        noise = self._random.normal(size=4)
        readings = {
            "flow_l_min": 32 + 0.5 * self._load + 0.15 * noise[0] - 4 * valve_closing,
            "pressure_bar": 4.1 + 0.05 * self._load + 0.02 * noise[1] + 0.2 * valve_closing,
            "current_a": 12.4 + 0.2 * self._load + 0.08 * noise[2],
            "temperature_c": 61 + 0.2 * noise[3],
        }
        return _row(time, readings)

    def _bearing(self, time: int, race_damaged: bool) -> bytes:
        seconds = np.arange(_BURST_SAMPLES) / _BURST_RATE
        shaft = 0.2 * np.sin(2 * np.pi * (25 * seconds + self._random.random()))
        burst = shaft + self._random.normal(0, 0.1, _BURST_SAMPLES)
        if race_damaged:
            # Each ball that passes the flaw rings the housing.
            burst += 0.8 * np.exp(-900 * (seconds % (1 / 89))) * np.sin(2 * np.pi * 2200 * seconds)
        return msgspec.json.encode(
            {"time": iso(time), "sampleRate": _BURST_RATE, "value": burst.round(4).tolist()}
        )

    def _bracket(self, time: int, upside_down: bool) -> bytes:
        frame = brackets(1, 120, 160, seed=int(self._random.integers(2**31)))[0]
        return as_jpeg(frame[::-1] if upside_down else frame)


def as_jpeg(frame: Array) -> bytes:
    encoded = io.BytesIO()
    Image.fromarray(frame).save(encoded, "JPEG", quality=90)
    return encoded.getvalue()


def _row(time: int, readings: dict[str, float]) -> bytes:
    rounded = {channel: round(float(value), 3) for channel, value in readings.items()}
    return msgspec.json.encode({"time": iso(time), **rounded})
