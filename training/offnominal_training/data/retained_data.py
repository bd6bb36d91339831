"""What retraining must not lose to history retention, kept beside a monitor's models.

Each version has the rows or frames of its reference period, where the agent's `store/origins.py` puts them.
models/MONITOR/labelled holds the steps or frames of each episode labelled normal or fault,
and of the lead-up to each missed failure.
"""

from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from offnominal_agent.core.frame import Frame
from offnominal_agent.core.model import Model
from offnominal_agent.core.samples import Samples
from offnominal_agent.errors import UserError
from offnominal_agent.store import origins, training_records, versions
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.compression import compress, decompress
from offnominal_agent.store.database import Database
from offnominal_agent.store.files import write_atomically
from offnominal_agent.store.origins import Origin
from offnominal_agent.store.packing import pack, unpack
from offnominal_agent.store.training_records import Baselines
from offnominal_training.data.segments import Segment
from offnominal_training.data.zeros import Offsets, Rezero

FORMAT = 3
"""An older file lacks only fields that have defaults."""
Unmoved = Literal["later", "as_before", "unrecorded"]
"""The reference is from after the repair; the machine has run as before; too little was recorded to tell."""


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
    rezeros: list[Rezero] = []
    """All since the last `fit`. `samples` are at the latest zeros, and labelled episodes are as recorded."""
    offsets: Offsets | None = None
    """What its baseline added to the earlier reference. None where the declared period replaced that."""
    unmoved: Unmoved | None = None
    """Why a repair in the logbook left the earlier reference as it was."""
    earlier: "Earlier | None" = None
    """Kept while it is growing, so that each retrain judges the declared period from the same start."""


class Earlier(msgspec.Struct, frozen=True):
    """The reference and the model's version that a declared baseline took over from."""

    reference: Reference
    version: str


class LabelledEpisode(msgspec.Struct, frozen=True):
    """A labelled episode. Its steps begin with those that its first window needs.

    The lead-up to a missed failure is kept alike, with the label "missed" and its time for a number.
    """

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


class LabelledEpisodes(msgspec.Struct, frozen=True):
    shape: str
    """What the steps are made of. They are of no use to a model of another shape."""
    episodes: list[LabelledEpisode] = msgspec.field(name="lessons")
    other_shapes: dict[str, list[LabelledEpisode]] = {}
    """For earlier models, to which a rollback may return. The latest is last."""

    @property
    def by_shape(self) -> dict[str, list[LabelledEpisode]]:
        return self.other_shapes | {self.shape: self.episodes}

    def with_episodes(self, shape: str, episodes: list[LabelledEpisode]) -> "LabelledEpisodes":
        others = [(each, kept) for each, kept in self.by_shape.items() if kept and each != shape]
        return LabelledEpisodes(shape, episodes, dict(others[-versions.KEPT :]))


class _Envelope(msgspec.Struct):
    format: int
    body: bytes


K = TypeVar("K", Reference, LabelledEpisodes)


def labelled(bundles: Bundles) -> LabelledEpisodes:
    return _load(bundles.folder / "labelled", LabelledEpisodes) or LabelledEpisodes("", [])


def save_labelled(bundles: Bundles, episodes: LabelledEpisodes) -> None:
    bundles.make_folder()
    write_atomically(bundles.folder / "labelled", _packed(episodes))


def reference_of(database: Database, bundles: Bundles, model: Model) -> Reference | None:
    """None where it is no longer stored."""
    reference = _load(origins.reference_file(bundles, model.version), Reference)
    if reference is None or origins.read(bundles, model.version) or reference.created <= model.created:
        return reference
    # The first release kept only the latest, which is of a later model if any was put to use.
    gates = training_records.gates(database, bundles.name)
    later = [each for each in bundles.versions() if each > model.version and not origins.read(bundles, each)]
    return reference if all(each in gates and not gates[each].passed for each in later) else None


def save_version(
    bundles: Bundles, model: Model, reference: Reference, baselines: Baselines, replaces: str | None = None
) -> Model:
    """Stores a model with what it was made from, and does not make it current."""
    return origins.save(bundles, model, *_origin(reference, baselines, replaces))


def repair_version(bundles: Bundles, version: str, reference: Reference, baselines: Baselines) -> None:
    known = origins.read(bundles, version)
    origins.repair(bundles, version, *_origin(reference, baselines, known.replaces if known else None))


def _origin(reference: Reference, baselines: Baselines, replaces: str | None) -> tuple[Origin, bytes]:
    body = _packed(reference)
    name = origins.reference_name(body)
    return Origin(reference=name, taken=reference.created, baselines=baselines, replaces=replaces), body


def _packed(retained: Reference | LabelledEpisodes) -> bytes:
    return pack(_Envelope(FORMAT, compress(pack(retained))))


def _load(path: Path, kind: type[K]) -> K | None:
    if not path.exists():
        return None
    try:
        envelope = unpack(path.read_bytes(), _Envelope)
        if envelope.format > FORMAT:
            raise UserError(f"{path} is from a newer offnominal. Upgrade this one.")
        return unpack(decompress(envelope.body), kind)
    except msgspec.DecodeError as error:
        raise UserError(f"{path} is damaged ({error}). Restore it from a backup, or delete it.") from None
