"""Nearest patches, and choosing the few that stand for the many."""

import numpy as np

from offnominal_detectors.contract import Array
from offnominal_detectors.vision.engine import Engine, Tensor

_SHORTLIST = 1024
# Distances in one matrix product: within a CPU's cache, or enough to keep a GPU busy.
_BLOCK = {True: 2**18, False: 2**26}


class Memory:
    """Patches, laid out so that one matrix product gives the squared distances to them."""

    def __init__(self, engine: Engine, patches: Tensor) -> None:
        self._engine, xp = engine, engine.xp
        self._columns = xp.concatenate([-2 * patches.T, (patches**2).sum(1)[None]])
        self._rows = max(64, _BLOCK[engine.device == "cpu"] // len(patches))

    def squared_distances(self, patches: Tensor) -> Tensor:
        """From each of these patches to the nearest in memory."""
        xp = self._engine.xp
        nearest = []
        for start in range(0, len(patches), self._rows):
            block = patches[start : start + self._rows]
            rows = xp.concatenate([block, xp.ones_like(block[:, :1])], 1)
            nearest.append(xp.amin(rows @ self._columns, 1) + (block**2).sum(1))
        return xp.concatenate(nearest).clip(min=0)

    def distances(self, patches: Tensor) -> Tensor:
        """From (frames, patches, coordinates) to (frames, patches)."""
        return self.squared_distances(patches.reshape(-1, patches.shape[2])).reshape(patches.shape[:2]) ** 0.5

    def frame_by_frame(self, patches: Array) -> Array:
        """The same from an array to an array, with one frame on the device at a time."""
        put, get = self._engine.put, self._engine.get
        return np.concatenate([get(self.distances(put(each[None].astype(np.float32)))) for each in patches])


def choose(engine: Engine, patches: Tensor, count: int) -> Tensor:
    """Farthest-first traversal: each patch taken is the one farthest from all taken before.

    The usual loop reads every patch for each one taken. Distances only shrink, so this one takes
    all that it can from a shortlist of the farthest, and then updates the rest in one matrix product.
    """
    distances = np.full(len(patches), np.inf, np.float32)
    taken: list[int] = []
    new = np.array([0])
    while len(new):
        taken.extend(new)
        to_new = Memory(engine, patches[new]).squared_distances(patches)
        distances = np.minimum(distances, engine.get(to_new))
        distances[new] = 0
        shortlist = np.argpartition(-distances, min(_SHORTLIST, len(patches)) - 1)[:_SHORTLIST]
        new = shortlist[_take(engine.get(patches[shortlist]), distances[shortlist], count - len(taken))]
    return patches[np.array(taken)]


def _take(patches: Array, distances: Array, most: int) -> list[int]:
    """Goes on until a patch that is not on this shortlist might be the farthest."""
    floor = distances.min()
    lengths = (patches**2).sum(1)
    taken: list[int] = []
    while len(taken) < most:
        farthest = int(distances.argmax())
        if distances[farthest] < floor or distances[farthest] <= 0:
            break
        taken.append(farthest)
        distances = np.minimum(distances, lengths - 2 * (patches @ patches[farthest]) + lengths[farthest])
        distances[farthest] = 0
    return taken
