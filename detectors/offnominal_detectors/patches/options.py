"""The options of patch memory."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from offnominal_detectors.vision.frames import LARGEST_SIZE
from offnominal_detectors.vision.options import ImageOptions

if TYPE_CHECKING:
    from msgspec import Meta


@dataclass(kw_only=True, eq=False, repr=False)
class PatchOptions(ImageOptions):
    preset: Literal["fast", "balanced", "accurate"] = "balanced"
    """Trades time for accuracy, by the scales and the networks that look at each frame."""
    backbone: str = "timm/resnet18.a1_in1k"
    """A ResNet-18 or ResNet-34 in timm's layout: a name on the Hugging Face hub, or a folder."""
    dinov2: str = "facebook/dinov2-small"
    """The same for DINOv2-small, in the layout of transformers. Only the accurate preset needs it."""
    size: Annotated[int, Meta(ge=32, le=LARGEST_SIZE)] | None = None
    """The finest scale has about size × size pixels, in the frames' proportions. By default, the preset's."""
    patches: Annotated[int, Meta(ge=16, le=50_000)] | None = None
    """How many normal patches to remember at each scale. By default, the preset's."""
