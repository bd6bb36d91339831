"""The options of patch memory."""

from dataclasses import dataclass
from os import PathLike

from offnominal_detectors.vision.options import ImageOptions


@dataclass(kw_only=True, eq=False, repr=False)
class PatchOptions(ImageOptions):
    backbone: str | PathLike[str] = "timm/resnet18.a1_in1k"
    """A ResNet-18 or ResNet-34 in timm's layout: a name on the Hugging Face hub, or a folder."""
    size: int = 224
    """Frames are scaled to about size × size pixels, keeping their proportions."""
    patches: int = 2000
    """How many normal patches to remember."""

    def check(self) -> None:
        super().check()
        self._check_whole("size", 32, 1024)
        self._check_whole("patches", 16, 50_000)
        if not isinstance(self.backbone, str | PathLike):
            raise ValueError(f"backbone must be a name on the hub or a folder, not {self.backbone!r}")
