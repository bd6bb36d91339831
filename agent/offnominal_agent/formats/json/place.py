"""What a node of a document inherits from those around it."""

from typing import Any, NamedTuple

from offnominal_agent.formats.common.errors import MAX_DEPTH, check_name, too_deep
from offnominal_agent.formats.common.reader import Tags
from offnominal_agent.formats.common.timestamps import UNSET


class Place(NamedTuple):
    name: str
    depth: int = 0
    time: int = UNSET
    row_time: int = UNSET
    """The time, if it was given inside the current row and not by a batch around it."""
    asset: Any = None
    rate: float | None = None
    series: Tags | None = None
    source: Tags | None = None
    """The machine or the writer that the message names."""
    is_bad: bool = False
    """A flag around it says that its readings are not good."""
    in_header: bool = False

    def inside(self, name: str) -> "Place":
        if self.depth >= MAX_DEPTH:
            raise too_deep()
        check_name(name)
        return tuple.__new__(Place, (name, self.depth + 1, *self[2:]))
