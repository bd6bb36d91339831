"""Finds detectors, built in or plugged in, by their entry points."""

from functools import cache
from importlib.metadata import entry_points

from offnominal_detectors.contract import Detector

GROUP = "offnominal.detectors"


def names() -> list[str]:
    return sorted(entry_points(group=GROUP).names)


@cache
def spelling(name: str) -> str:
    """An installed detector's name, given in any letter case. Any other name comes back as it is."""
    installed = names()
    return name if name in installed else {each.lower(): each for each in installed}.get(name.lower(), name)


@cache
def find(name: str) -> Detector:
    """Raises ValueError, naming the cause, where no working detector has this name."""
    points = entry_points(group=GROUP)
    if name not in points.names:
        raise ValueError(f'there is no detector "{name}". Installed: {", ".join(names())}')
    point = points[name]
    try:
        detector = point.load()
    except Exception as error:
        raise ValueError(f'detector "{name}" ({point.value}) does not import: {error}') from error
    if not isinstance(detector, Detector):
        raise ValueError(f'detector "{name}" ({point.value}) is not an instance of Detector')
    return detector
