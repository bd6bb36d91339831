"""Keeps a bounded number of a camera's frames as its reference period."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from heapq import heappop, heappush
from itertools import chain
from operator import itemgetter

import numpy as np

from offnominal_agent.clock import now
from offnominal_agent.config import Monitor
from offnominal_agent.core.frame import Frame, mode_of
from offnominal_training.data.retained_data import Reference
from offnominal_training.data.subsample import NoHistory
from offnominal_training.data.time_ranges import Selection

MOST_FRAMES = 5000
MOST_FRAME_BYTES = 2**30
"""They are stored as they came."""


def drawn_reference(
    every: Iterable[Frame], selection: Selection, monitor: Monitor, notes: list[str]
) -> Reference:
    """Where there are too many, a seeded draw, in which the product with the most gives way.

    A fixed stride could miss one of two alternating looks.
    """
    by_product: defaultdict[float | None, list[tuple[float, int, Frame]]] = defaultdict(list)
    random, last, total = np.random.default_rng(0), 0, Counter[str]()
    for frame in every:
        if selection.allows(np.array([frame.time]))[0]:
            last = max(last, frame.time)
            total.update(offered=1, kept=1, size=len(frame.body))
            drawn = random.random(), total["offered"], frame
            heappush(by_product[mode_of(frame.mode) if monitor.mode else None], drawn)
            while total["kept"] > MOST_FRAMES or total["size"] > MOST_FRAME_BYTES:
                *_, dropped = heappop(max(by_product.values(), key=len))
                total.subtract({"kept": 1, "size": len(dropped.body)})
    if not total["kept"]:
        raise NoHistory(
            "it has no history. Name an image folder with `history`, or let `offnominal run` record."
        )
    if total["kept"] < total["offered"]:
        notes.append(f"Read {total['kept']:,} of {total['offered']:,} frames, drawn from all of them.")
    in_order = sorted(chain.from_iterable(by_product.values()), key=itemgetter(1))
    return Reference(created=now(), last=last, frames=[frame for *_, frame in in_order])
