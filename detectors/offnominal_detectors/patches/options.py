"""The options of patch memory."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from offnominal_detectors.vision.options import ImageOptions

if TYPE_CHECKING:
    from msgspec import Meta


@dataclass(kw_only=True, eq=False, repr=False)
class PatchOptions(ImageOptions):
    backbone: str = "timm/resnet18.a1_in1k"
    """A ResNet-18 or ResNet-34 in timm's layout: a name on the Hugging Face hub, or a folder."""
    size: Annotated[int, Meta(ge=32, le=1024)] = 224
    """Frames are scaled to about size × size pixels, keeping their proportions."""
    patches: Annotated[int, Meta(ge=16, le=50_000)] = 2000
    """How many normal patches to remember."""
