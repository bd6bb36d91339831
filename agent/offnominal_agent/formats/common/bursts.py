"""Finds the bursts in a message with their sample rate, for a monitor that reads them as features."""

from typing import Any

from offnominal_agent.core.samples import SAMPLE_RATE
from offnominal_agent.formats.common.content import Values
from offnominal_agent.formats.common.errors import Refusal
from offnominal_agent.formats.common.fields import Features, Fields
from offnominal_agent.formats.common.json_parse import Node, dotted
from offnominal_detectors.contract import Floats

_RATES = {"samplerate", "samplingrate", "samplefrequency", "samplingfrequency", "fs", "odr"}
_INTERVALS = {"samplinginterval", "sampleinterval", "samplingperiod", "sampleperiod", "dt"}
_NAMELESS = {"value", "values", "samples", "data", "waveform"}
_MAX_AXES = 16
MIN_SAMPLES = 64


class Bursts:
    """The bursts of one message."""

    def __init__(self, fields: Fields, features: Features) -> None:
        self._fields, self._features = fields, features
        self._found = False
        self._longest = 0

    def take_rate(self, node: Node) -> float | None:
        """Removes the fields that give the rate, and returns it in hertz."""
        rate = None
        for key in list(node):
            word = key.lower().replace("_", "").removesuffix("hz")
            if (word in _RATES or word in _INTERVALS) and type(node[key]) in (int, float, str):
                number = self._fields.number(key, node.pop(key))
                if not 1e-12 < number < 1e12:
                    raise Refusal("bad_waveform", f'"{key}" is not a positive number')
                # An interval such as 1/12000 s arrives rounded.
                rate = number if word in _RATES else float(f"{1 / number:.6g}")
        return rate

    def holds_samples(self, node: list[Any]) -> bool:
        self._longest = max(self._longest, len(node))
        return len(node) >= MIN_SAMPLES and type(node[0]) is not dict

    def read(self, name: str, node: list[Any], rate: float | None) -> Values:
        """A list of samples, or of samples that each hold a value for every axis."""
        if type(node[0]) is not list:
            return self.features(name, self._fields.numbers(name, node), rate)
        axes = len(node[0])
        if axes > _MAX_AXES or any(type(sample) is not list or len(sample) != axes for sample in node):
            raise Refusal("bad_waveform", f"every sample must have the same axes, and at most {_MAX_AXES}")
        values: Values = {}
        for axis, samples in enumerate(zip(*node, strict=True)):
            values |= self.features(dotted(name, axis), self._fields.numbers(name, samples), rate)
        return values

    def features(self, name: str, samples: Floats, rate: float | None) -> Values:
        self._fields.mark_missing(samples)
        try:
            numbers = self._features(samples)
        except ValueError as error:
            raise Refusal("bad_waveform", str(error)) from None
        self._found = True
        axis = ".".join(part for part in name.split(".") if part.lower() not in _NAMELESS)
        values = {dotted(axis, feature): number for feature, number in numbers.items()}
        if rate := rate or self._fields.monitor.sample_rate:
            values[SAMPLE_RATE] = rate
        return values

    def finish(self) -> None:
        if self._longest and not self._found:
            raise Refusal("bad_waveform", f"a burst has {self._longest} samples, and needs {MIN_SAMPLES}")
