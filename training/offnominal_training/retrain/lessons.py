"""Labelled episodes, as retraining keeps them."""

from typing import ClassVar

import msgspec

from offnominal_agent.core.camera.frame import Frame
from offnominal_training.keepsakes import Keepsake
from offnominal_training.retrain.clips import Clip


class Lesson(msgspec.Struct, frozen=True):
    """A labelled episode. Its steps begin with those that its first window needs."""

    episode: int
    label: str
    steps: Clip | None = None
    frames: list[Frame] = []

    @property
    def clip(self) -> Clip:
        return Clip.of_frames(self.frames) if self.steps is None else self.steps


class Lessons(Keepsake, frozen=True):
    file: ClassVar[str] = "labelled"
    shape: str
    """What the clips' steps are made of. They are of no use to a model of another shape."""
    lessons: list[Lesson]
