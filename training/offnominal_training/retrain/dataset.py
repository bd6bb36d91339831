"""All that a retrain needs, in a form that can travel to another machine."""

from dataclasses import dataclass, field

from offnominal_agent.core.model import Model
from offnominal_training.data.segments import Segment
from offnominal_training.kinds.trainer import Trainer


@dataclass(frozen=True, slots=True)
class RetrainData:
    current: Model
    trainer: Trainer
    reference: Segment
    history: Segment
    """Recorded since the reference period, clear of all episodes but those labelled normal."""
    flagged: Segment
    """What episodes with no label hold. It is never learned."""
    normal: dict[int, Segment] = field(default_factory=dict)
    faults: dict[int, Segment] = field(default_factory=dict)
    """Both by episode."""
