"""What each monitor has received, as it came, in chunks of arrays."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from offnominal_agent.clock import now
from offnominal_agent.core.model import FOREVER
from offnominal_agent.core.samples import Flag, Samples, gathered
from offnominal_agent.store.compression import compress, decompress
from offnominal_agent.store.database import Database
from offnominal_agent.store.packing import pack, unpack

_LOOSE_CHUNKS = 256
_SEALED_BYTES = 2**20
CHUNK_VALUES = _SEALED_BYTES // 8
_READ_VALUES = 2**20
_UNSAVED_VALUES = 2**20
_SET_ASIDE = int(Flag.HISTORICAL)
_LOOSE = "FROM history WHERE monitor = ? AND sealed = 0"


class _Chunk(NamedTuple):
    first: int
    last: int
    received: int
    rows: int
    sealed: bool
    body: bytes


class Unsaved:
    """One monitor's rows since the last save. A backlog of sparse tables is held compressed."""

    def __init__(self) -> None:
        self._chunks: list[_Chunk] = []
        self._parts: list[Samples] = []
        self._values = 0

    def add(self, samples: Samples) -> None:
        self._parts.append(samples)
        self._values += samples.values.size
        if self._values >= _UNSAVED_VALUES:
            self._chunks += [_chunk(each, sealed=True) for each in self._taken()]

    def save(self, database: Database, monitor: str) -> None:
        """Call it inside a transaction."""
        if self._chunks:
            _seal(database, monitor)
        for chunk in self._chunks:
            _insert(database, monitor, chunk)
        self._chunks = []
        for samples in self._taken():
            append(database, monitor, samples)

    def _taken(self) -> Iterator[Samples]:
        parts, self._parts, self._values = self._parts, [], 0
        return gathered(parts, CHUNK_VALUES)


def append(database: Database, monitor: str, samples: Samples) -> None:
    """Call it inside a transaction. Small chunks are kept loose, and sealed together as they add up."""
    count, size = database.execute(f"SELECT count(*), total(length(body)) {_LOOSE}", monitor).fetchone()
    if count < _LOOSE_CHUNKS and size + samples.values.nbytes < _SEALED_BYTES:
        _insert(database, monitor, _chunk(samples, sealed=False))
    else:
        _seal(database, monitor, samples)


def read(
    database: Database, monitor: str, spans: Sequence[tuple[int, int]] | None = None
) -> Iterator[Samples]:
    """Rows in the order received. With `spans`, only the chunks that touch one of those times."""
    spans = [(-FOREVER, FOREVER)] if spans is None else spans
    reach = min((start for start, _ in spans), default=0), max((end for _, end in spans), default=0)
    # One statement is one snapshot, whatever the agent seals meanwhile. Sealed chunks are the older.
    query = (
        "SELECT first, last, sealed, body FROM history WHERE monitor = ? AND last >= ? AND first <= ?"
        " ORDER BY sealed DESC, id"
    )
    chunks = (
        _unpacked(sealed, body)
        for first, last, sealed, body in database.execute(query, monitor, *reach)
        if any(first <= end and last >= start for start, end in spans)
    )
    yield from gathered(chunks, _READ_VALUES)


def read_live(
    database: Database, monitor: str, spans: Sequence[tuple[int, int]] | None = None
) -> Iterator[Samples]:
    """Without the rows that were late, or wrongly dated."""
    return filter(len, (chunk.without(_SET_ASIDE) for chunk in read(database, monitor, spans)))


def rows(database: Database, monitor: str) -> int:
    return int(database.execute("SELECT total(rows) FROM history WHERE monitor = ?", monitor).fetchone()[0])


def monitors(database: Database) -> list[str]:
    """Every monitor that has recorded samples or frames."""
    found = database.execute("SELECT DISTINCT monitor FROM history UNION SELECT DISTINCT monitor FROM frames")
    return [name for (name,) in found]


def _seal(database: Database, monitor: str, *newest: Samples) -> None:
    bodies = database.execute(f"SELECT body {_LOOSE} ORDER BY id", monitor).fetchall()
    database.execute(f"DELETE {_LOOSE}", monitor)
    for samples in gathered([*(unpack(body, Samples) for (body,) in bodies), *newest], CHUNK_VALUES):
        _insert(database, monitor, _chunk(samples, sealed=True))


def _chunk(samples: Samples, *, sealed: bool) -> _Chunk:
    # What the compressor returns keeps the room of its input, and a copy does not.
    body = bytes(memoryview(compress(pack(samples)))) if sealed else pack(samples)
    first, last = int(samples.times.min()), int(samples.times.max())
    return _Chunk(first, last, int(samples.received[-1]), len(samples), sealed, body)


def _insert(database: Database, monitor: str, chunk: _Chunk) -> None:
    database.execute("INSERT INTO history VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", monitor, *chunk)


def _unpacked(sealed: bool, body: bytes) -> Samples:
    return unpack(decompress(body) if sealed else body, Samples)


def last_recorded(database: Database, name: str) -> int | None:
    """The time, by the source's clock, of the last live sample or the last frame to arrive."""
    if live := _last_live(database, name):
        return int(live.times.max())
    time: int | None = database.execute("SELECT max(time) FROM frames WHERE monitor = ?", name).fetchone()[0]
    return time


def source_now(database: Database, name: str) -> int:
    """What the source's clock reads now. It has run on since the last sample, as this box's has."""
    if live := _last_live(database, name):
        return int(live.times.max()) + max(now() - int(live.received.max()), 1)
    # A frame does not keep the time of its arrival.
    return max((last_recorded(database, name) or 0) + 1, now())


def _last_live(database: Database, name: str) -> Samples | None:
    for (chunk,) in database.execute("SELECT id FROM history WHERE monitor = ? ORDER BY id DESC", name):
        row = database.execute("SELECT sealed, body FROM history WHERE id = ?", chunk).fetchone()
        if len(live := _unpacked(*row).without(_SET_ASIDE)):
            return live
    return None
