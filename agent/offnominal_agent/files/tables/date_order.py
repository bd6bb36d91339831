"""Which of the day, the month and the year comes first in dates such as 01/02/25."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np
import polars as pl

from offnominal_agent.core.date_spellings import ORDERS, has_day_first_by_custom
from offnominal_agent.core.samples import DAY, HOUR
from offnominal_agent.files.tables.datetime_formats import parse


def find_order(files: Sequence[Iterator[pl.Series]], timezone: str) -> tuple[str | None, bool]:
    """The order, and whether it matters. Each file's first dates are tried before more of any is read."""
    if not (heads := [head for file in files for head in islice(file, 1)]):
        return None, False
    every_head, left = pl.concat(heads), list(ORDERS)
    for texts in chain([every_head], (pl.concat([every_head, block]) for block in chain(*files))):
        if len(left := _likeliest(texts.drop_nulls().rle().struct.field("value"), left, timezone)) == 1:
            return left[0], True
        # On a day such as 05/05 the order does not matter.
        matters = not parse(texts, "dmy", "UTC")[0].equals(parse(texts, "mdy", "UTC")[0])
    left = [order for order in left if order != "ymd"]
    if len(left) == 1 or has_day_first_by_custom(every_head[0]):
        return left[0], True
    return (None, True) if matters else ("dmy", False)


def _likeliest(texts: pl.Series, orders: Iterable[str], timezone: str) -> list[str]:
    """Those that give the most real dates, and then run on most smoothly past midnight."""
    times = {order: parse(texts, order, timezone)[0].drop_nulls().to_numpy() for order in orders}
    real = max(map(len, times.values()))
    times = {order: each for order, each in times.items() if len(each) == real}
    if "ymd" in times and len(times) > 1 and real:
        # To take the day for the year, or the year for the day, makes years of days.
        own, other = np.ptp(times["ymd"]), min(np.ptp(times[order]) for order in times if order != "ymd")
        if own != other:
            times = {order: each for order, each in times.items() if (order == "ymd") == (10 * own < other)}
    smooth = {
        order: int(np.sum((np.abs(np.diff(each // DAY)) == 1) & (np.abs(np.diff(each)) <= 6 * HOUR)))
        for order, each in times.items()
    }
    return [order for order in times if smooth[order] == max(smooth.values())]
