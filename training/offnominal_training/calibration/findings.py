"""What a person should know about a calibration, in words."""

from offnominal_agent.config import Duration
from offnominal_agent.core.samples import DAY, SECOND, Times
from offnominal_agent.core.timestamps import iso_seconds
from offnominal_agent.text import listed
from offnominal_training.calibration.calibrate import Budget, Calibration


def findings(
    title: str, calibration: Calibration, budget: Budget, period: int, times: Times | None
) -> list[str]:
    """What a person should know about a calibration. `times` are those of its inputs."""
    limits = calibration.limits
    lines = [
        f"{title}Review above {limits.review:.4g} and alarm above {limits.alarm:.4g},"
        f" set on {calibration.held_out:,} held-out scores."
    ]
    if not budget.episodes and times is not None:
        a_day = DAY / period
        lines.append(
            f"At this pace, normal running gives about {budget.alarm * a_day:.3g} alarms and"
            f" {budget.review * a_day:,.0f} reviews a day. `alarm_rate` and `review_rate` set them."
        )
    if calibration.supported > budget.alarm:
        if budget.episodes:
            shown, asked = (
                f"one false alarm in {Duration(period / rate / SECOND)}"
                for rate in (calibration.supported, budget.alarm)
            )
        else:
            shown, asked = (
                f"{100 * rate:.2g}% false alarms" for rate in (calibration.supported, budget.alarm)
            )
        lines.append(f"This history can show no better than {shown}. The limit for {asked} is extrapolated.")
    if calibration.suspect and times is not None:
        named = [
            f"{iso_seconds(times[first])} to {iso_seconds(times[last])}"
            for first, last in calibration.suspect
        ]
        lines.append(
            f"These stretches do not look normal, and were left out, so the like will be flagged:"
            f" {listed(named, 5)}."
        )
    return lines
