"""All that differs between kinds of monitor. Each folder that defines `KIND` is one; `kind` is its interface.

Every command imports each folder's `__init__`, so those import their heavy parts only on use.
"""

import pkgutil
from functools import cache
from importlib import import_module

from offnominal_agent.config import Monitor
from offnominal_agent.kinds.kind import Kind
from offnominal_detectors import registry

_DEFAULTS = {"windows": "series", "vectors": "vectors", "frames": "frames"}
"""By the inputs that a detector takes first."""


@cache
def table() -> dict[str, type[Kind]]:
    folders = (
        import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__) if each.ispkg
    )
    return {folder.KIND.name: folder.KIND for folder in folders if hasattr(folder, "KIND")}


def default_for(detector: str) -> str:
    return _DEFAULTS[registry.find(detector).inputs[0]]


def of(monitor: Monitor) -> Kind:
    name = monitor.kind or default_for(monitor.detectors[0])
    if name not in table():
        raise ValueError(f'kind = "{name}" is not known. Use one of: {", ".join(table())}')
    return table()[name](monitor)
