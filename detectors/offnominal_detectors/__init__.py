"""Anomaly detectors fitted on normal data alone: arrays in, scores out."""

from importlib import import_module
from typing import Any

# Imported on first use, so that a process that only scores never loads torch or scikit-learn.
_ESTIMATORS = {
    "RaPP": "rapp",
    "OneClassSVM": "kernel",
    "SVDD": "kernel",
    "DSHDD": "kernel",
    "GeoTrans": "geotrans",
    "PatchMemory": "patches",
}
__all__ = list(_ESTIMATORS)


def __getattr__(name: str) -> Any:
    if name not in _ESTIMATORS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_ESTIMATORS[name]}.estimator"), name)
