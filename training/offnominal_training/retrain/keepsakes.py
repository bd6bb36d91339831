"""What retraining must not lose to history retention, kept beside a monitor's models.

models/MONITOR/reference   the rows or frames of the fixed reference period
models/MONITOR/labelled    the steps or frames of each episode labelled normal or fault
"""

from pathlib import Path
from typing import TypeVar

import msgspec

from offnominal_agent.core.camera.frame import Frame
from offnominal_agent.core.samples import Samples
from offnominal_agent.errors import UserError
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.compression import compress, decompress
from offnominal_agent.store.files import write_atomically
from offnominal_agent.store.packing import pack, unpack
from offnominal_training.retrain.clips import Clip

FORMAT = 1


class Reference(msgspec.Struct, frozen=True, kw_only=True):
    created: int
    """By this box's clock: when `fit` ran, or when the baseline was declared."""
    last: int
    """The time of its last row. Only later history is learned from."""
    declared: bool = False
    growing: bool = False
    """A declared period that was not yet over when this was taken."""
    samples: Samples | None = None
    frames: list[Frame] = []


class Lesson(msgspec.Struct, frozen=True):
    """A labelled episode. Its steps begin with those that its first window needs."""

    episode: int
    label: str
    steps: Clip | None = None
    frames: list[Frame] = []

    @property
    def clip(self) -> Clip:
        return Clip.of_frames(self.frames) if self.steps is None else self.steps


class Lessons(msgspec.Struct, frozen=True):
    shape: str
    """What the clips' steps are made of. They are of no use to a model of another shape."""
    lessons: list[Lesson]


class _Envelope(msgspec.Struct):
    format: int
    body: bytes


K = TypeVar("K", Reference, Lessons)


def load(bundles: Bundles, kind: type[K]) -> K | None:
    path = _path(bundles, kind)
    if not path.exists():
        return None
    try:
        envelope = unpack(path.read_bytes(), _Envelope)
        if envelope.format > FORMAT:
            raise UserError(f"{path} is from a newer offnominal. Upgrade this one.")
        return unpack(decompress(envelope.body), kind)
    except msgspec.DecodeError as error:
        raise UserError(f"{path} is damaged ({error}). Restore it from a backup, or delete it.") from None


def save(bundles: Bundles, keepsake: Reference | Lessons) -> None:
    bundles.folder.mkdir(parents=True, exist_ok=True)
    body = pack(_Envelope(FORMAT, compress(pack(keepsake))))
    write_atomically(_path(bundles, type(keepsake)), body)


def _path(bundles: Bundles, kind: type) -> Path:
    return bundles.folder / ("reference" if kind is Reference else "labelled")
