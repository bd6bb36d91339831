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
