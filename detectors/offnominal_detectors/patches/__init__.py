"""Patch memory, for small defects: after PatchCore (Roth et al., CVPR 2022)."""

from offnominal_detectors.contract import (
    Array,
    Detector,
    FoldedFit,
    Options,
    Progress,
    Scorer,
    State,
    silent,
)
from offnominal_detectors.options import read_options
from offnominal_detectors.patches import backbones, fitting
from offnominal_detectors.patches.options import PatchOptions
from offnominal_detectors.patches.scorer import PatchScorer
from offnominal_detectors.patches.views import planned_views
from offnominal_detectors.vision.engine import engine_for
from offnominal_detectors.vision.frames import assign_folds, to_fit, warmed_up


class PatchDetector(Detector):
    inputs = ("frames",)
    folder_options = ("backbone", "dinov2")
    learns_faults = True

    def frame_size(self, options: Options) -> int:
        return max(_finest(options), super().frame_size(options))

    def at_least(self, options: Options, size: int) -> Options:
        return {**options, "size": size} if size > _finest(options) else options

    def fit(self, X: Array, options: Options, progress: Progress = silent) -> State:
        return self.fit_in_folds(X, assign_folds(len(X)), None, options, progress).state

    def fit_in_folds(
        self, X: Array, folds: Array, faults: Array | None, options: Options, progress: Progress = silent
    ) -> FoldedFit:
        chosen = read_options("patches", PatchOptions, options)
        frames, engine = to_fit(X), engine_for(chosen.device)
        names = dict.fromkeys(view.backbone for view in planned_views(chosen))
        weights = {name: backbones.fetch(name, chosen) for name in names}
        return fitting.fit(frames, folds, faults, weights, chosen, engine, progress)

    def load(self, state: State, device: str = "auto") -> Scorer:
        engine = engine_for(device)
        return warmed_up(PatchScorer(state, engine), state.settings["shape"], engine.device)


def _finest(options: Options) -> int:
    return max(view.side for view in planned_views(read_options("patches", PatchOptions, options)))


DETECTOR = PatchDetector()
