"""Vectors are trained as any sensor monitor is."""

from offnominal_training.kinds.sensors import SensorTrainer

TRAINER = SensorTrainer
