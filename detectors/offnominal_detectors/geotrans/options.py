"""The options of GeoTrans."""

from dataclasses import dataclass

from offnominal_detectors.geotrans.scores import SCORINGS
from offnominal_detectors.vision.options import ImageOptions


@dataclass(kw_only=True, eq=False, repr=False)
class GeoTransOptions(ImageOptions):
    network: str = "auto"
    """One of "small", "wide" (the paper's Wide ResNet 10-4), or "auto": wide when fitting on CUDA."""
    scoring: str = "gaussian"
    """One of "gaussian", and the paper's "dirichlet" and "simple"."""
    size: int = 32
    """Larger frames are shrunk to size × size pixels."""
    steps: int | None = None
    """Training steps. By default they grow with the number of frames, up to a limit."""
    prune: bool = True
    """Keep only one of the transforms that the classifier cannot tell apart."""

    def check(self) -> None:
        super().check()
        self._check_choice("network", ("auto", "small", "wide"))
        self._check_choice("scoring", tuple(SCORINGS))
        self._check_choice("prune", (True, False))
        self._check_whole("size", 8, 128)
        if self.steps is not None:
            self._check_whole("steps", 10, 1_000_000)
