"""What a channel's name suggests about its job."""

import re

_LABEL = (
    *("anomaly", "anomalous", "fault", "faulty", "failure", "label"),
    *("anomalies", "faults", "labels", "outlier", "attack", "class"),
)
"""The likeliest first."""
_MARK = {"changepoint", "changepoints"}
_FILLER = {"is", "has", "machine", "type", "code", "flag", "id", "number", "normal", "true", "status"}
_MODE = {"mode", "recipe", "product", "program", "programme", "grade", "sku", "gear"}
_STATE = {"state", "status", "running", "run", "enabled"}
_DRIVE = {"amps", "amp", "current", "rpm", "speed", "power", "kw", "torque"}
_WEATHER = {"wind", "air", "water", "solar"}
_COMPASS = {"direction", "dir", "winddir", "winddirection", "heading", "azimuth", "yaw"}
_STATISTIC = {"avg", "mean", "average"}
_TEMPERATURE = {"temp", "temperature", "t"}
_OUTDOORS = {"ambient", "amb", "outdoor", "outside"}
_SYMPTOM = {
    *("temp", "temperature", "vibration", "vib", "pressure", "current", "voltage", "volt", "cell", "supply"),
    *("reactive", "react", "factor", "error", "deviation", "std", "min", "max", "limit", "alarm", "status"),
}
"""With one of these, "load", "power" or "speed" only says where or what of: "power_supply_voltage"."""


def _words(name: str) -> set[str]:
    return set(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z][a-z])", " ", name).lower()))


def _is_only(name: str, vocabulary: set[str]) -> bool:
    """True of "is_fault", and not of "fault_current"."""
    words = _words(name)
    return bool(words & vocabulary) and words <= vocabulary | _FILLER


def is_label(name: str) -> bool:
    return _is_only(name, {*_LABEL, *_MARK})


def marks_faults(name: str) -> bool:
    return _is_only(name, set(_LABEL))


def label_column(names: list[str]) -> str | None:
    """Of the columns that mark faults, the most plainly named."""
    ranked = [name for word in _LABEL for name in filter(marks_faults, names) if word in _words(name)]
    return min(ranked, key=lambda name: len(_words(name) - {"is"}), default=None)


def is_mode(name: str) -> bool:
    return bool(_words(name) & _MODE)


def is_state(name: str) -> bool:
    return bool(_words(name) & _STATE)


def is_drive(name: str) -> bool:
    """Whether it shows the effort of a motor, which a fault in the process does not take to zero."""
    words = _words(name)
    return bool(words & _DRIVE) and not words & _WEATHER


def is_compass(name: str) -> bool:
    """Whether it may point any way, unlike the angle of a blade or a valve."""
    return bool(_words(name) & _COMPASS)


def is_angle(name: str) -> bool:
    return is_compass(name) or "angle" in _words(name)


def condition_role(name: str) -> str | None:
    """What it would be as a condition: something that is asked of the machine, or its weather."""
    words = _words(name) - _STATISTIC
    if words & {"setpoint", "sp"} or {"set", "point"} <= words:
        return "setpoint"
    if words in ({"ambient"}, {"ot"}, {"oat"}) or (words & _OUTDOORS and words & _TEMPERATURE):
        return "ambient temperature"
    if words & _SYMPTOM or is_angle(name):
        return None
    if words == {"ws"} or "windspeed" in words or {"wind", "speed"} <= words:
        return "wind speed"
    if words & {"load", "throughput", "power", "pwr", "kw"}:
        return "load"
    return "speed" if words & {"speed", "rpm"} and not words & _WEATHER else None


def plainest(names: list[str]) -> str:
    """The first of those with the fewest words."""
    return min(names, key=lambda name: len(_words(name)))
