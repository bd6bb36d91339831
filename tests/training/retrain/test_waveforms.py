from offnominal_agent.config import Monitor
from offnominal_training.kinds.trainer import Trainer
from tests.support.recording import Recording, running


def test_a_retrained_waveform_keeps_the_budget_in_time_that_its_fit_had(tmp_path, monkeypatch):
    """A burst a second makes the budget in time far tighter than the usual share of inputs."""
    budgets, calibrate = [], Trainer._calibrate

    def noting(self, X, usable, budget, *rest):
        budgets.append(budget)
        return calibrate(self, X, usable, budget, *rest)

    monkeypatch.setattr(Trainer, "_calibrate", noting)
    with Recording(tmp_path, Monitor(topic="a", kind="waveform", detector="svdd")) as motor:
        motor.record(running(600), scored=False)
        motor.fit()
        motor.record(running(1500, 600))
        motor.retrain()

    fitted, by_reference, with_history = budgets
    assert by_reference == fitted
    assert with_history.alarm < fitted.alarm < Trainer.shares[0] / 100
