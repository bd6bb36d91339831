"""The same model under other budgets of false alarms, by the limits that its fit worked out for them."""

from dataclasses import dataclass, replace

from msgspec import structs

from offnominal_agent.config import Monitor
from offnominal_agent.core.model import Model, ModeModel
from offnominal_training.kinds.trainer import Trainer


@dataclass(frozen=True, slots=True)
class Budgets:
    setting: str
    models: dict[float, Model]
    """By the value of the setting. The model as it is comes first."""

    @classmethod
    def of(cls, trainer: Trainer, model: Model, *, compared: bool) -> "Budgets":
        """Each further budget costs a further run, so there are none unless they can be `compared`."""
        monitor, budget = trainer.monitor, trainer.budget(model.layout.period)
        setting = "false_alarms_per_week" if budget.episodes else "alarm_rate"
        current = monitor.false_alarms_per_week if budget.episodes else budget.alarm
        models = {current: model}
        for multiple in _multiples(model) if compared and monitor.reject != "anomaly" else []:
            value = float(f"{current * multiple:.6g}")
            if budget.episodes or value < 1:
                modes = [_under(each, multiple) for each in model.mode_models]
                models[value] = structs.replace(model, mode_models=modes)
        return cls(setting, models)


def why_no_others(monitor: Monitor) -> str:
    if monitor.reject == "anomaly":
        return 'Other budgets are not compared: with reject = "anomaly", the review limit sets off alarms.'
    return "This model holds no limits for other budgets. Fit it again to see what they would have caught."


def _multiples(model: Model) -> list[float]:
    return sorted(set.intersection(*(set(dict(each.other_budgets)) for each in model.mode_models)))


def _under(mode: ModeModel, multiple: float) -> ModeModel:
    alarm = dict(mode.other_budgets)[multiple]
    limits = replace(mode.limits, review=min(mode.limits.review, alarm), alarm=alarm)
    return structs.replace(mode, limits=limits)
