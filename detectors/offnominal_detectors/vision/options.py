"""An image detector's options, which are also its estimator's parameters."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from offnominal_detectors.options import Seed


@dataclass(kw_only=True, eq=False, repr=False)
class ImageOptions:
    """The options of every image detector."""

    contamination: Annotated[float, Meta(ge=0, le=0.5)] = 0.05
    """The share of unseen normal frames that the estimator's `predict` flags. Monitors set their own."""
    device: str = "auto"
    random_state: Seed = 0
