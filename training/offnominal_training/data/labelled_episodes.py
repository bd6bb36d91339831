"""Labelled episodes, as retraining keeps them."""

from typing import ClassVar

import msgspec

from offnominal_agent.core.frame import Frame
from offnominal_training.data.retained_data import RetainedData
from offnominal_training.data.segments import Segment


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
