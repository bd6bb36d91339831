"""What is known of the faults in a file: from a label column, from folder names, or from given times."""

from pathlib import Path

import numpy as np

from offnominal_agent.core.run_lengths import ffill_index
from offnominal_agent.core.samples import ABSENT, Samples
from offnominal_agent.core.words import NORMAL_WORDS, marks_fault
from offnominal_agent.files.tables import Table
from offnominal_detectors.contract import Array


def readings(samples: Samples, column: str) -> Array:
    """1 for a fault, 0 for normal, NaN for a blank, and ABSENT where a row does not speak of it."""
    values = samples.columns((column,))[:, 0]
    return np.where(np.isfinite(values), marks_fault(values, column), values)


def has_normal_rows(table: Table, column: str) -> bool:
    return any((readings(chunk.samples, column) == 0).any() for chunk in table.chunks())


def faulty_rows(labels: Array) -> Array:
    """A label that is sent on change stands until the next."""
    faulty: Array = labels[ffill_index(labels != ABSENT)] == 1
    return faulty


def faulty_images(paths: list[Path]) -> Array | None:
    """Where some lie in a folder with a name such as `good`, all the others are faulty."""
    normal = np.array([path.parent.name.casefold() in NORMAL_WORDS for path in paths])
    return ~normal if normal.any() else None
