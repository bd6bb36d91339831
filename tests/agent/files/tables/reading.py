"""A small table, and what is read of a file."""

from datetime import UTC, datetime

import numpy as np

from offnominal_agent.config.schema import Monitor
from offnominal_agent.core.samples import SECOND, join
from offnominal_agent.files.tables import Table, delimited, merge, payload_lines, raw_table, survey

T0, T1, T2 = (f"2025-03-14 10:00:0{second}" for second in range(3))
START = int(datetime(2025, 3, 14, 10, tzinfo=UTC).timestamp())
PLAIN = f"time,amps,bar\n{T0},1.5,-2.25\n{T1},1234.5,3\n{T2},0.5,4\n"
VALUES = [[1.5, -2.25], [1234.5, 3], [0.5, 4]]


class Read:
    def __init__(self, path, **settings):
        self.table = Table(path, Monitor(topic="t", detector="d", **settings))
        self.chunks = list(self.table.chunks())
        self.samples = join([chunk.samples for chunk in self.chunks])
        self.channels = self.table.channels
        self.values = self.samples.values
        self.seconds = (self.samples.times / SECOND - START).tolist()
        self.rows = np.concatenate([chunk.rows for chunk in self.chunks]).tolist()
        self.notes = "\n".join(self.table.notes)

    def is_plain(self):
        return (self.channels, self.seconds, self.values.tolist()) == (("amps", "bar"), [0, 1, 2], VALUES)


def small_blocks(patch):
    patch.setattr(delimited, "BLOCK_BYTES", 40)
    patch.setattr(raw_table, "BLOCK_CELLS", 16)
    patch.setattr(payload_lines, "BLOCK_BYTES", 40)
    patch.setattr(merge, "CHUNK_VALUES", 8)
    patch.setattr(survey, "KEPT_BYTES", 0)
