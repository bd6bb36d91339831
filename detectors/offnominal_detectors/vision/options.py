"""An image detector's options, which are also its estimator's parameters."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

if TYPE_CHECKING:
    from msgspec import Meta


@dataclass(kw_only=True, eq=False, repr=False)
class ImageOptions:
    """The options of every image detector."""

    contamination: Annotated[float, Meta(ge=0, le=0.5)] = 0.05
    """The share of unseen normal frames that the estimator's `predict` flags. Monitors set their own."""
    device: str = "auto"
    random_state: Annotated[int, Meta(ge=0, lt=2**32)] = 0
