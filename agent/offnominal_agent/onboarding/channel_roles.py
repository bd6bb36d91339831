"""Finds the channels that may be conditions, and those that are angles."""

from collections.abc import Iterator, Sequence

from offnominal_agent.core import channel_names
from offnominal_agent.core.angles import is_wrapping_angle, jumps_a_turn
from offnominal_agent.onboarding.draft import Setting
from offnominal_detectors.contract import Floats

_MOST_SETPOINTS = 4


def conditions(channels: Sequence[str]) -> Iterator[Setting]:
    """One channel for each role. It is only ever a suggestion, since it would hide that channel's faults."""
    by_role: dict[str, list[str]] = {}
    for name in channels:
        if role := channel_names.condition_role(name):
            by_role.setdefault(role, []).append(name)
    setpoints = by_role.pop("setpoint", [])[:_MOST_SETPOINTS]
    chosen = {channel_names.plainest(names): role for role, names in by_role.items()}
    chosen |= dict.fromkeys(setpoints, "setpoint")
    if 0 < len(chosen) < len(channels):
        why = (
            f"By name, these may explain the other channels: {', '.join(dict.fromkeys(chosen.values()))}."
            " A condition is never blamed, so keep only those that a fault of the machine would not move:"
        )
        yield Setting("conditions", list(chosen), why, active=False)


def angles(channels: Sequence[str], values: Floats) -> Iterator[Setting]:
    """Set where the name and the readings agree, and suggested where only the readings show it."""
    columns = dict(zip(channels, values.T, strict=True))
    named = [name for name in channels if is_wrapping_angle(name, columns[name])]
    unnamed = [name for name in channels if not channel_names.is_angle(name) and jumps_a_turn(columns[name])]
    if named:
        also = f" These jump a whole turn too, and may belong here: {', '.join(unnamed)}." if unnamed else ""
        yield Setting("angles", named, f"Degrees that wrap, so that 359 lies next to 0.{also}")
    elif unnamed:
        why = "These jump by about 360 at times. If they are degrees that wrap:"
        yield Setting("angles", unnamed, why, active=False)


def angles_by_name(channels: Sequence[str]) -> Iterator[Setting]:
    if named := list(filter(channel_names.is_compass, channels)):
        yield Setting("angles", named, "If these are degrees that wrap:", active=False)
