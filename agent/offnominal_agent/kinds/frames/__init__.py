"""A camera: each frame is a part, or an instant of a video."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from offnominal_agent.config import Monitor
from offnominal_agent.core.episodes.tracker import EpisodeRule
from offnominal_agent.core.message import Message
from offnominal_agent.errors import UserError
from offnominal_agent.formats.common.errors import Refusal
from offnominal_agent.formats.image.payload import FrameReader
from offnominal_agent.kinds.kind import Kind

if TYPE_CHECKING:
    from offnominal_agent.kinds.frames.pipeline import CameraPipeline, CameraState
    from offnominal_agent.kinds.runner import MonitorRunner, WorkerContext
    from offnominal_agent.sinks.mqtt.replay import Sending
    from offnominal_agent.store.database import Database


class Frames(Kind):
    name = "frames"
    takes = ("frames",)
    # A slow frame must never hold up a sensor.
    worker = "cameras"
    is_slow = True
    about = "A camera."
    detector = "patches"
    suggestions = (
        ("feed", "video", "Each frame is taken to be a part. For a camera on a scene:"),
        ("smallest_defect", 16, "Large frames are shrunk. To keep defects of this many pixels across:"),
        (
            "mode",
            "product",
            "For a model for each product, named by this field and by a subfolder of history:",
        ),
    )

    @classmethod
    def recognises(cls, payload: bytes) -> bool:
        try:
            FrameReader(Monitor(topic="probe", detector=cls.detector)).read(Message("probe", payload, 0))
        except Refusal:
            return False
        return True

    @property
    def is_continuous(self) -> bool:
        return self.monitor.feed == "video"

    @property
    def publishes_bare_verdicts(self) -> bool:
        chosen = self.monitor.bare_verdicts
        return self.judges_parts and self.publishes_verdicts if chosen is None else chosen

    def episode_rule(self, period: int) -> EpisodeRule:
        # A spoiled frame says nothing of the scene, whereas a sensor's unknown step may be a stop.
        return super().episode_rule(period)._replace(each_alone=not self.is_continuous, skips_unknown=True)

    def pipeline(self, state: "CameraState | None" = None, *, explains: bool = True) -> "CameraPipeline":
        from offnominal_agent.kinds.frames.pipeline import CameraPipeline

        return CameraPipeline(self, state, explains)

    def runner(self, context: "WorkerContext", name: str) -> "MonitorRunner[Any]":
        from offnominal_agent.kinds.frames.runner import CameraRunner

        return CameraRunner(self, context, name)

    def replay(self, path: Path, asset: str, modes: Sequence[float] = ()) -> Iterator["Sending"]:
        from offnominal_agent.files.image_folders import ImageFolder
        from offnominal_agent.kinds.frames.replay import frame_messages

        return frame_messages(ImageFolder(path, modes), self.monitor, asset)

    def export(self, database: "Database", name: str, out: BinaryIO) -> None:
        raise UserError(f"{name} is a camera, and its history is frames, not a table.")


KIND = Frames
