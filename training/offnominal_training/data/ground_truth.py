"""What is known of the faults in a file: from a label column, from folder names, or from given times."""

from pathlib import Path

import numpy as np
from msgspec import structs

from offnominal_agent.config import Monitor
from offnominal_agent.core.channel_names import marks_faults
from offnominal_agent.core.readings import NORMAL_WORDS, marks_fault
from offnominal_agent.core.run_lengths import ffill_index
from offnominal_agent.core.samples import ABSENT, Samples
from offnominal_detectors.contract import Array


class WithLabelColumn(Monitor, frozen=True, kw_only=True):
    """Settings under which a file's label column is read, though the monitor ignores it."""

    column: str | None = None
    """It must be there, and may hold words, as a mode may. Without it, any that is named like one is read."""

    @classmethod
    def of(cls, monitor: Monitor, column: str | None) -> "WithLabelColumn":
        return cls(**structs.asdict(monitor), column=column)

    @property
    def context(self) -> tuple[str, ...]:
        return (*super().context, *filter(None, [self.column]))

    def channel_for(self, name: str) -> str | None:
        return super().channel_for(name) or (name if marks_faults(name) else None)


def readings(samples: Samples, column: str) -> Array:
    """1 for a fault, 0 for normal, NaN for a blank, and ABSENT where a row does not speak of it."""
    values = samples.columns((column,))[:, 0]
    return np.where(np.isfinite(values), marks_fault(values), values)


def faulty_rows(labels: Array) -> Array:
    """A label that is sent on change stands until the next."""
    faulty: Array = labels[ffill_index(labels != ABSENT)] == 1
    return faulty


def faulty_images(paths: list[Path]) -> Array | None:
    """Where some lie in a folder with a name such as `good`, all the others are faulty."""
    normal = np.array([path.parent.name.casefold() in NORMAL_WORDS for path in paths])
    return ~normal if normal.any() else None
