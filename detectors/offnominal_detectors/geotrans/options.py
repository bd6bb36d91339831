"""The options of GeoTrans."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from offnominal_detectors.vision.options import ImageOptions

if TYPE_CHECKING:
    from msgspec import Meta


@dataclass(kw_only=True, eq=False, repr=False)
class GeoTransOptions(ImageOptions):
    network: Literal["auto", "small", "wide"] = "auto"
    """The wide one is the paper's Wide ResNet 10-4, and "auto" takes it when fitting on CUDA."""
    scoring: Literal["gaussian", "joined", "dirichlet", "simple"] = "gaussian"
    """The last two are the paper's."""
    size: Annotated[int, Meta(ge=8, le=128)] = 32
    """Larger frames are shrunk to size × size pixels."""
    steps: Annotated[int, Meta(ge=10, le=1_000_000)] | None = None
    """Training steps. By default they grow with the number of frames, up to a limit."""
    prune: bool = True
    """Keep only one of the transforms that the classifier cannot tell apart."""
