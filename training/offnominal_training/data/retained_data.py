"""What retraining must not lose to history retention, kept beside a monitor's models.

models/MONITOR/reference   the rows or frames of the fixed reference period
models/MONITOR/labelled    the steps or frames of each episode labelled normal or fault
"""

from typing import ClassVar, TypeVar

import msgspec

from offnominal_agent.core.frame import Frame
from offnominal_agent.core.samples import Samples
from offnominal_agent.errors import UserError
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.compression import compress, decompress
from offnominal_agent.store.files import write_atomically
from offnominal_agent.store.packing import pack, unpack
from offnominal_training.data.segments import Segment
from offnominal_training.data.zeros import Offsets, Rezero

FORMAT = 2


class RetainedData(msgspec.Struct, frozen=True):
    file: ClassVar[str]


class Reference(RetainedData, frozen=True, kw_only=True):
    file: ClassVar[str] = "reference"
    created: int
    """By this box's clock: when `fit` ran, or when the baseline was declared."""
    last: int
    """The time of its last row. Only later history is learned from."""
    declared: bool = False
    growing: bool = False
    """A declared period that was not yet over when this was taken."""
    samples: Samples | None = None
    frames: list[Frame] = []
    rezeros: list[Rezero] = []
    """All since the last `fit`. `samples` are at the latest zeros, and labelled episodes are as recorded."""
    offsets: Offsets | None = None
    """What its baseline added to the earlier reference. None where the declared period replaced that."""
    earlier: "Earlier | None" = None
    """Kept while it is growing, so that each retrain judges the declared period from the same start."""


class Earlier(msgspec.Struct, frozen=True):
    """The reference and the model's version that a declared baseline took over from."""

    reference: Reference
    version: str


class _Envelope(msgspec.Struct):
    format: int
    body: bytes


K = TypeVar("K", bound=RetainedData)


def load(bundles: Bundles, kind: type[K]) -> K | None:
    path = bundles.folder / kind.file
    if not path.exists():
        return None
    try:
        envelope = unpack(path.read_bytes(), _Envelope)
        if envelope.format > FORMAT:
            raise UserError(f"{path} is from a newer offnominal. Upgrade this one.")
        return unpack(decompress(envelope.body), kind)
    except msgspec.DecodeError as error:
        raise UserError(f"{path} is damaged ({error}). Restore it from a backup, or delete it.") from None


def save(bundles: Bundles, retained: RetainedData) -> None:
    bundles.make_folder()
    body = pack(_Envelope(FORMAT, compress(pack(retained))))
    write_atomically(bundles.folder / retained.file, body)


class LabelledEpisode(msgspec.Struct, frozen=True):
    """A labelled episode. Its steps begin with those that its first window needs."""

    episode: int
    label: str
    steps: Segment | None = None
    frames: list[Frame] = []

    @classmethod
    def of(cls, episode: int, label: str, segment: Segment) -> "LabelledEpisode":
        return (
            cls(episode, label, frames=segment.frames)
            if segment.values.dtype == object
            else cls(episode, label, segment)
        )

    @property
    def segment(self) -> Segment:
        return Segment.of_frames(self.frames) if self.steps is None else self.steps


class LabelledEpisodes(RetainedData, frozen=True):
    file: ClassVar[str] = "labelled"
    shape: str
    """What the steps are made of. They are of no use to a model of another shape."""
    episodes: list[LabelledEpisode] = msgspec.field(name="lessons")
