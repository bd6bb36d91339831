"""Sizes that a fit checks before it builds them.

On a grid, a history makes a step for each period that it spans, however few rows it has.
"""

import numpy as np

from offnominal_agent.config import Duration, Monitor
from offnominal_agent.core.samples import SECOND, Flag, Samples
from offnominal_agent.errors import UserError
from offnominal_agent.files import memory

MOST_STEPS_MADE = 200_000_000
_LONGEST_GAP = 100_000
_WINDOW_VALUES = 2**16
"""Always allowed: it covers the default window with the most channels."""
_WINDOWS_AT_ONCE = 3000
"""About so many are copied at the peak of a fit."""
_COPIES_OF_PADDING = 3


def count_steps(monitor: Monitor, samples: Samples, period: int, silence: int) -> int:
    """About how many steps these rows make on a grid. An outage makes none."""
    gaps = np.diff(np.maximum.accumulate(samples.times))
    is_alive = samples.flags[:-1] & int(Flag.REPORT_BY_EXCEPTION) != 0
    is_held = is_alive | (gaps <= (monitor.stale_after.micros if monitor.stale_after else silence))
    is_held &= (samples.flags[1:] & int(Flag.BREAK) == 0) & (gaps // period <= _LONGEST_GAP)
    return int(gaps[is_held].sum()) // period


def check_count(steps: int, rows: int, period: int) -> None:
    if steps > MOST_STEPS_MADE:
        raise UserError(
            f"at a period of {Duration(period / SECOND)}, its {rows:,} rows make {steps:,} steps, and the "
            f"limit is {MOST_STEPS_MADE:,}. Set a longer `period`, or fit on a shorter time."
        )


def check_window(window: int, channels: int, padded_starts: int) -> None:
    """A start is padded with a window of its first step, where a monitor does not wait for a whole one."""
    copies = max(_WINDOWS_AT_ONCE, _COPIES_OF_PADDING * padded_starts)
    if copies * window * channels > max(_WINDOWS_AT_ONCE * _WINDOW_VALUES, memory.room() // 8):
        raise UserError(
            f"windows of {window:,} steps and {channels:,} channels need more memory than this machine has. "
            "Shorten `window` under `options`, or watch fewer `channels`."
        )
