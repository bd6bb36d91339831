"""What the kinds share whose data are rows of readings."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar

from offnominal_agent.core.model import Layout
from offnominal_agent.core.steps import Stepper, StepperState
from offnominal_agent.formats.decoder import Decoder
from offnominal_agent.kinds.kind import Kind
from offnominal_detectors.contract import Inputs

if TYPE_CHECKING:
    from offnominal_agent.files.tables import Table
    from offnominal_agent.kinds.runner import MonitorRunner, WorkerContext
    from offnominal_agent.kinds.sensors.pipeline import SensorPipeline
    from offnominal_agent.kinds.sensors.state import PipelineState
    from offnominal_agent.sinks.mqtt.replay import Sending
    from offnominal_agent.store.database import Database


class Sensors(Kind):
    takes: ClassVar[tuple[Inputs, ...]] = ("vectors",)
    about = "Readings."

    def decoder(self, state: bytes = b"") -> Decoder:
        return Decoder(self.monitor, state)

    def stepper(self, layout: Layout, state: StepperState | None = None) -> Stepper:
        return Stepper(self.monitor, layout, state, is_continuous=self.is_continuous)

    def open(self, path: Path, units: Mapping[str, str] | None = None) -> "Table":
        from offnominal_agent.files.tables import Table

        return Table(path, self.monitor, units)

    def pipeline(self, state: "PipelineState | None" = None, *, explains: bool = True) -> "SensorPipeline":
        from offnominal_agent.kinds.sensors.pipeline import SensorPipeline

        return SensorPipeline(self, state, explains)

    def runner(self, context: "WorkerContext", name: str) -> "MonitorRunner[Any]":
        from offnominal_agent.kinds.sensors.runner import SensorRunner

        return SensorRunner(self, context, name)

    def replay(self, path: Path, asset: str, modes: Sequence[float] = ()) -> Iterator["Sending"]:
        from offnominal_agent.kinds.sensors.replay import file_messages

        return file_messages(self, path, asset)

    def export(self, database: "Database", name: str, out: BinaryIO) -> None:
        from offnominal_agent.files.export import write_history

        write_history(database, name, out)
