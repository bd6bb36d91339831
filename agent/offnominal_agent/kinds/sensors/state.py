"""What a sensor pipeline keeps in its checkpoint."""

from msgspec import Struct
from msgspec import field as struct_field

from offnominal_agent.core.adaptation.judge import Adaptation
from offnominal_agent.core.backlog import Backlog
from offnominal_agent.core.dedup import Deduplicator
from offnominal_agent.core.episodes.faults import FaultEpisodes
from offnominal_agent.core.episodes.fixed_limits import FixedLimits
from offnominal_agent.core.episodes.machine import MachineEpisodes
from offnominal_agent.core.episodes.new_conditions import NewConditions
from offnominal_agent.core.late_rows import LateRows
from offnominal_agent.core.reorder import Reorder
from offnominal_agent.core.score_buffer import ScoreBuffer
from offnominal_agent.core.steps import StepperState
from offnominal_agent.core.timeline import Timeline


class PipelineState(Struct):
    """All that a pipeline carries from one batch to the next, and over a restart."""

    dedup: Deduplicator = struct_field(default_factory=Deduplicator, name="sequencer")
    machine: MachineEpisodes = struct_field(default_factory=MachineEpisodes, name="excursions")
    faults: FaultEpisodes = struct_field(default_factory=FaultEpisodes, name="conditions")
    shape: str = ""
    """What the steps below are made of. A model of the same shape carries on from them, with no warm-up."""
    steps: StepperState | None = None
    tail: ScoreBuffer | None = None
    words: dict[float, str] = {}
    adaptation: Adaptation | None = None
    new_conditions: NewConditions = struct_field(default_factory=NewConditions)
    fixed_limits: FixedLimits = struct_field(default_factory=FixedLimits)
    backlog: Backlog = struct_field(default_factory=Backlog)
    reorder: Reorder = struct_field(default_factory=Reorder)
    timeline: Timeline = struct_field(default_factory=Timeline)
    late_rows: LateRows = struct_field(default_factory=LateRows)
    late: "PipelineState | None" = None
    """Of the second pipeline, which scores the late rows."""
