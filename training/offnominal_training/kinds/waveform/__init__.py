"""Bursts are trained on their features."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from offnominal_agent.core.model import Layout, Model
from offnominal_agent.core.samples import SAMPLE_RATE, Samples
from offnominal_agent.errors import UserError
from offnominal_agent.kinds.histories import History
from offnominal_agent.kinds.waveform import Waveform
from offnominal_training.calibration.calibrate import Budget
from offnominal_training.kinds.sensors import SensorTrainer
from offnominal_training.kinds.sensors.schema_inference import infer_layout
from offnominal_training.kinds.trainer import BacktestFile


class WaveformTrainer(SensorTrainer):
    def budget(self, period: int) -> Budget:
        """Unless the shares are set, bursts also keep within the budgets in time."""
        shares, in_time = super().budget(period), self._budget_in_time(period)
        return replace(
            shares,
            alarm=self.monitor.alarm_rate or min(shares.alarm, in_time.alarm),
            review=self.monitor.review_rate or min(shares.review, in_time.review),
        )

    def open_backtest(self, model: Model, source: History, column: str | None, guess: bool) -> BacktestFile:
        if column:
            raise UserError("--labels needs a table. Use --fault.")
        return super().open_backtest(model, source, None, guess)

    def _infer_layout(self, samples: Samples) -> Layout:
        """The sample rate is no channel. It is kept, so that a burst at another rate is not scored."""
        monitor = structs.replace(self.monitor, ignore=(*self.monitor.ignore, SAMPLE_RATE))
        rates = samples.columns((SAMPLE_RATE,))
        rates = rates[np.isfinite(rates)]
        layout = infer_layout(Waveform(monitor), samples, self.notes)
        return structs.replace(layout, sample_rate=float(np.median(rates)) if len(rates) else None)


TRAINER = WaveformTrainer
