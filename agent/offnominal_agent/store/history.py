"""What each monitor has received, as it came, in chunks of arrays."""

from collections.abc import Iterator, Sequence

from offnominal_agent.core.model import FOREVER
from offnominal_agent.core.samples import Samples, gathered, join
from offnominal_agent.store.compression import compress, decompress
from offnominal_agent.store.database import Database
from offnominal_agent.store.packing import pack, unpack

_LOOSE_CHUNKS = 256
_SEALED_BYTES = 2**20
CHUNK_VALUES = _SEALED_BYTES // 8
_READ_VALUES = 2**20


def append(database: Database, monitor: str, samples: Samples) -> None:
    """Call it inside a transaction. Small chunks are kept loose, and sealed together as they add up."""
    loose = "FROM history WHERE monitor = ? AND sealed = 0"
    count, size = database.execute(f"SELECT count(*), total(length(body)) {loose}", monitor).fetchone()
    if count < _LOOSE_CHUNKS and size + samples.values.nbytes < _SEALED_BYTES:
        _insert(database, monitor, samples, sealed=False)
        return
    bodies = database.execute(f"SELECT body {loose} ORDER BY id", monitor).fetchall()
    database.execute(f"DELETE {loose}", monitor)
    _insert(database, monitor, join([*(unpack(body, Samples) for (body,) in bodies), samples]), sealed=True)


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
        unpack(decompress(body) if sealed else body, Samples)
        for first, last, sealed, body in database.execute(query, monitor, *reach)
        if any(first <= end and last >= start for start, end in spans)
    )
    yield from gathered(chunks, _READ_VALUES)


def rows(database: Database, monitor: str) -> int:
    return int(database.execute("SELECT total(rows) FROM history WHERE monitor = ?", monitor).fetchone()[0])


def monitors(database: Database) -> list[str]:
    """Every monitor that has recorded samples or frames."""
    found = database.execute("SELECT DISTINCT monitor FROM history UNION SELECT DISTINCT monitor FROM frames")
    return [name for (name,) in found]


def _insert(database: Database, monitor: str, samples: Samples, *, sealed: bool) -> None:
    body = compress(pack(samples)) if sealed else pack(samples)
    span = int(samples.times.min()), int(samples.times.max()), int(samples.received[-1])
    database.execute(
        "INSERT INTO history VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", monitor, *span, len(samples), sealed, body
    )


def last_recorded(database: Database, name: str) -> int | None:
    """The time, by the source's clock, of the last sample or frame to arrive."""
    samples = "SELECT last FROM history WHERE id = (SELECT max(id) FROM history WHERE monitor = ?1)"
    frames = "SELECT max(time) FROM frames WHERE monitor = ?1"
    time: int | None = database.execute(f"SELECT coalesce(({samples}), ({frames}))", name).fetchone()[0]
    return time
