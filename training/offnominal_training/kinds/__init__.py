"""Reading, fitting and fault injection for each kind of monitor.

The folder with a kind's name defines `TRAINER`. `trainer` is its interface.
"""

from importlib import import_module

from offnominal_agent import kinds
from offnominal_agent.config import Monitor
from offnominal_training.kinds.trainer import Trainer


def trainer_for(monitor: Monitor, name: str) -> Trainer:
    kind = kinds.of(monitor)
    trainer: Trainer = import_module(f"{__name__}.{kind.name}").TRAINER(kind, name)
    return trainer
