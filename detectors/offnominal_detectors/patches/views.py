"""A view is one backbone looking at a frame at one scale. Each has a memory of its own."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from offnominal_detectors.patches.backbones import BACKBONES
from offnominal_detectors.patches.options import PatchOptions
from offnominal_detectors.vision.engine import Engine, Tensor, Work

_IMAGENET_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)[:, None, None]
_IMAGENET_SPREAD = 255 * np.array([0.229, 0.224, 0.225], np.float32)[:, None, None]
_WORST_SHARE = 0.01
_MOST_WORST = 16
"""A fine defect touches no more patches in a large frame than in a small one."""
_MOST_CELLS_WHOLE = 40**2
_TILE_CELLS = 32
_MARGIN_CELLS = 2
"""Tiles overlap by twice this, so that a defect on a seam is seen with its surroundings."""
_DISTINCT_SCALES = 1.25


@dataclass(frozen=True, slots=True)
class PlannedView:
    backbone: str
    side: int
    """Of a square with its area."""
    patches: int
    weight: float = 1.0
    """In a frame's score."""


_COARSE = PlannedView("resnet", 224, 4000)
_PRESETS = {
    "fast": [PlannedView("resnet", 192, 3000)],
    "balanced": [_COARSE, PlannedView("resnet", 320, 4000)],
    "accurate": [
        _COARSE,
        PlannedView("resnet", 448, 4000),
        PlannedView("dinov2_early", 336, 6000, 2.0),
        PlannedView("dinov2", 448, 8000, 2.0),
    ],
}


def planned_views(options: PatchOptions) -> list[PlannedView]:
    """`size` moves all but the coarse view, which sees what is too large for the others to notice."""
    views = _PRESETS[options.preset]
    if size := options.size:
        scale = size / max(view.side for view in views)
        fine = [_scaled(view, scale) for view in views if view is not _COARSE]
        has_coarse = _COARSE in views and size >= _DISTINCT_SCALES * _COARSE.side
        views = [_COARSE, *fine] if has_coarse else fine
    return [replace(view, patches=options.patches or view.patches) for view in views]


def _scaled(view: PlannedView, scale: float) -> PlannedView:
    """A finer view is asked for because the coarse one is blind to the defects, so it counts for more."""
    side, finer = round(view.side * scale), max(scale, 1)
    return PlannedView(view.backbone, side, round(view.patches * min(finer, 2)), view.weight * finer)


@dataclass(frozen=True, slots=True)
class View:
    backbone: str
    height: int
    width: int
    worst: int
    """Its score is the mean of so many patches' distances, which is steadier than the single worst."""
    tiled: bool

    @classmethod
    def of(cls, plan: PlannedView, height: int, width: int) -> Self:
        """For frames of this size."""
        backbone = BACKBONES[plan.backbone]
        cells = (plan.side / backbone.cell) ** 2
        rows = int(np.clip(round((cells * height / width) ** 0.5), 1, cells))
        columns = max(1, round(cells / rows))
        worst = min(worst_share(rows * columns * (backbone.cell // backbone.patch) ** 2), _MOST_WORST)
        tiled = rows * columns > _MOST_CELLS_WHOLE
        return cls(plan.backbone, rows * backbone.cell, columns * backbone.cell, worst, tiled)

    @property
    def grid(self) -> tuple[int, int]:
        """Its rows and columns of patches."""
        patch = BACKBONES[self.backbone].patch
        return self.height // patch, self.width // patch

    @property
    def patches(self) -> int:
        return self.grid[0] * self.grid[1]

    def tiles(self, length: int) -> Iterator[tuple[slice, slice]]:
        """Along a side of this length: the pixels that the network takes, and which of its patches count."""
        backbone = BACKBONES[self.backbone]
        cells, margin = length // backbone.cell, _MARGIN_CELLS * backbone.cell
        count = -(-cells // _TILE_CELLS) if self.tiled else 1
        for start, stop in pairwise(cells * index // count * backbone.cell for index in range(count + 1)):
            first = max(start - margin, 0)
            kept = slice((start - first) // backbone.patch, (stop - first) // backbone.patch)
            yield slice(first, stop + margin), kept


def worst_share(patches: int) -> int:
    return max(1, round(_WORST_SHARE * patches))


class Features:
    """From uint8 frames to (frames, patches, features), with the patches row by row."""

    def __init__(self, engine: Engine, view: View, network: Work) -> None:
        self._engine, self._view, self._network = engine, view, network
        self._mean, self._spread = engine.put(_IMAGENET_MEAN), engine.put(_IMAGENET_SPREAD)

    def __call__(self, frames: Tensor) -> Tensor:
        view = self._view
        # Broadcasting gives a grey frame its three channels.
        images = (self._engine.planes(frames, view.height, view.width) - self._mean) / self._spread
        grid = self._in_tiles(images) if view.tiled else self._network(images)
        return grid.reshape(len(frames), view.patches, -1)

    def _in_tiles(self, images: Tensor) -> Tensor:
        view, join, strips = self._view, self._engine.xp.concatenate, []
        for rows, kept_rows in view.tiles(view.height):
            tiles = [
                self._network(images[:, :, rows, columns])[:, kept_rows, kept_columns]
                for columns, kept_columns in view.tiles(view.width)
            ]
            strips.append(join(tiles, 2))
        return join(strips, 1)


class Projection:
    """Features as their places on the principal axes of normal patches, and one more coordinate.

    That is how far a patch lies off those axes, since a defect may well point away from them.
    """

    def __init__(self, engine: Engine, features: Features, centre: Tensor, axes: Tensor) -> None:
        self._xp, self._features = engine.xp, features
        self._centre, self._axes = engine.put(centre), engine.put(axes)

    def __call__(self, frames: Tensor) -> Tensor:
        patches = self._features(frames) - self._centre
        along = patches @ self._axes
        off = ((patches * patches).sum(2) - (along * along).sum(2)).clip(min=0) ** 0.5
        return self._xp.concatenate([along, off[..., None]], 2)
