"""The frames that cameras have sent, as they came, under a budget for the disk."""

from collections.abc import Iterator

from offnominal_agent.config import Config
from offnominal_agent.core.camera.frame import Frame
from offnominal_agent.store.database import Database

_SLACK = 0.05
"""Adding up the table is slow, so it is trimmed to this far under budget, and then left for a while."""
_TRUSTED = """
FROM frames WHERE monitor = ?1 AND coalesce(
    (
        SELECT label IS 'normal' FROM (
            SELECT label, ended FROM episodes
            WHERE monitor = ?1 AND kind = 'machine' AND started <= frames.time ORDER BY started DESC LIMIT 1
        ) WHERE ended >= frames.time
    ),
    verdict IN ('normal', 'unknown')
)
"""


class Recorder:
    """One for each camera monitor in the config."""

    def __init__(self, config: Config) -> None:
        self._budget = config.retention.frames_gb * 1e9
        cameras = sum(monitor.kind == "frames" for monitor in config.monitors.values())
        self._allowance = _SLACK * self._budget / max(cameras, 1)
        self._added = self._allowance

    def add(self, database: Database, monitor: str, frame: Frame, verdict: str) -> None:
        """Call it inside a transaction."""
        row = monitor, frame.time, verdict, frame.part, frame.body
        database.execute("INSERT INTO frames VALUES (NULL, ?, ?, ?, ?, ?)", *row)
        self._added += len(frame.body)
        if self._added >= self._allowance:
            trim(database, (1 - _SLACK) * self._budget)
            self._added = 0


def trim(database: Database, most_bytes: float) -> None:
    """Drops the oldest frames of the cameras that hold the most, so a busy one cannot crowd out the rest."""
    held = database.execute("SELECT monitor, sum(length(body)) FROM frames GROUP BY 1 ORDER BY 2").fetchall()
    for done, (monitor, size) in enumerate(held):
        share = most_bytes / (len(held) - done)
        most_bytes -= min(size, share)
        if size > share:
            newer = (
                "SELECT id, sum(length(body)) OVER (ORDER BY id DESC) AS kept FROM frames WHERE monitor = ?"
            )
            database.execute(
                f"DELETE FROM frames WHERE id IN (SELECT id FROM ({newer}) WHERE kept > ?)", monitor, share
            )


def count(database: Database, monitor: str) -> int:
    return int(database.execute("SELECT count(*) FROM frames WHERE monitor = ?", monitor).fetchone()[0])


def trusted(database: Database, monitor: str) -> Iterator[Frame]:
    """Oldest first. A frame that was flagged, or lies in an episode, counts only once labelled normal."""
    for body, time, part in database.execute(
        f"SELECT body, time, part {_TRUSTED} ORDER BY time, id", monitor
    ):
        yield Frame(body, time, part)
