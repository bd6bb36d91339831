"""History files that hold samples: a table, or a waveform's bursts."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from offnominal_agent.core.message import Message
from offnominal_agent.core.samples import SECOND, Flag, Samples, join
from offnominal_agent.errors import UserError
from offnominal_agent.files.paths import find_files
from offnominal_agent.files.tables import Chunk, Table
from offnominal_agent.formats.decoder import Decoder


def burst_payloads(path: Path, notes: list[str]) -> Iterator[tuple[str, bytes]]:
    """A waveform's history holds one payload a line, as it was sent. Each comes with its place."""
    for file in find_files(path, notes):
        with file.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                if line.strip():
                    yield f"{file}, line {number}", line


class BurstFile:
    """Bursts as rows of features, by the decoder that reads them live."""

    timed = True

    def __init__(self, path: Path, decoder: Decoder, topic: str) -> None:
        self.notes: list[str] = []
        rows: list[Samples] = []
        for place, payload in burst_payloads(path, self.notes):
            decoded = decoder.decode([Message(topic, payload, len(rows) * SECOND)])
            if decoded.refused:
                problem = next(iter(decoded.examples.values()))
                raise UserError(
                    f"{place} is not a burst. A waveform's history has one JSON payload a line: {problem}"
                )
            rows += decoded.samples.values()
        if not rows:
            raise UserError(f"{path} holds no bursts.")
        read = join(rows)
        self._order = np.argsort(read.times, kind="stable")
        flag = int(read.flags[0] & Flag.UNTIMED)
        self._samples = Samples.of(read.channels, read.times, read.values, flag).take(self._order)
        self.channels = self.columns = read.channels
        self.rows = len(read)

    def chunks(self) -> Iterator[Chunk]:
        yield Chunk(self._samples, self._order)


SampleFile = Table | BurstFile
