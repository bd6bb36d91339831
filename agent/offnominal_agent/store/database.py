"""The agent's database. History, episodes and the workers' progress share it, so they commit as one."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from offnominal_agent.store.sqlite import SqliteFile

# Times are microseconds since 1970. `received`, `recorded` and `at` are by this box's clock.
# An episode's `revision` says when its kind, verdict or label last changed. `changed` counts its look too.
# The queue and the filters are answered from their indexes alone, which is why those are wide.
_FORMAT_1 = """
CREATE TABLE positions (worker TEXT PRIMARY KEY, batch INTEGER NOT NULL);
CREATE TABLE checkpoints (name TEXT PRIMARY KEY, body BLOB NOT NULL);

CREATE TABLE history (
    id INTEGER PRIMARY KEY, monitor TEXT NOT NULL, first INTEGER NOT NULL, last INTEGER NOT NULL,
    received INTEGER NOT NULL, rows INTEGER NOT NULL, sealed INTEGER NOT NULL, body BLOB NOT NULL
);
CREATE INDEX history_by_monitor ON history (monitor, sealed DESC, id, rows);

CREATE TABLE frames (
    id INTEGER PRIMARY KEY, monitor TEXT NOT NULL, time INTEGER NOT NULL, verdict TEXT NOT NULL,
    part TEXT, body BLOB NOT NULL
);
CREATE INDEX frames_by_monitor ON frames (monitor, time);

CREATE TABLE trend (
    monitor TEXT NOT NULL, minute INTEGER NOT NULL, peak REAL NOT NULL, total REAL NOT NULL,
    steps INTEGER NOT NULL, PRIMARY KEY (monitor, minute)
) WITHOUT ROWID;

CREATE TABLE episodes (
    id INTEGER PRIMARY KEY AUTOINCREMENT, monitor TEXT NOT NULL, kind TEXT NOT NULL, verdict TEXT NOT NULL,
    started INTEGER NOT NULL, ended INTEGER NOT NULL, open INTEGER NOT NULL, steps INTEGER NOT NULL,
    summary TEXT NOT NULL, peak REAL, review_limit REAL, alarm_limit REAL, model TEXT NOT NULL,
    drivers TEXT NOT NULL, look TEXT NOT NULL, part TEXT, recorded INTEGER NOT NULL,
    label TEXT, fault_kind TEXT, note TEXT, labelled_by TEXT, labelled_at INTEGER,
    revision INTEGER NOT NULL DEFAULT 0, changed INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX episodes_by_monitor ON episodes (monitor, started, verdict, label);
CREATE INDEX episodes_in_queue ON episodes (monitor, verdict, look, recorded, started, peak, label)
    WHERE label IS NULL;
CREATE INDEX episodes_labelled ON episodes (monitor, look, label, fault_kind) WHERE label IS NOT NULL;
CREATE INDEX episodes_by_fault_kind ON episodes (fault_kind) WHERE fault_kind IS NOT NULL;
CREATE INDEX episodes_open ON episodes (monitor) WHERE open;
CREATE INDEX episodes_by_change ON episodes (changed);
CREATE TABLE evidence (episode INTEGER PRIMARY KEY, body BLOB NOT NULL);
CREATE TABLE pictures (
    episode INTEGER NOT NULL, name TEXT NOT NULL, body BLOB NOT NULL, PRIMARY KEY (episode, name)
);

CREATE TABLE audit (
    id INTEGER PRIMARY KEY, at INTEGER NOT NULL, who TEXT NOT NULL, action TEXT NOT NULL,
    monitor TEXT NOT NULL, episode INTEGER, before TEXT, after TEXT, revision INTEGER
);
CREATE INDEX audit_by_episode ON audit (episode);
CREATE INDEX audit_by_monitor ON audit (monitor);
CREATE INDEX audit_by_revision ON audit (revision);
CREATE TABLE shelves (
    monitor TEXT PRIMARY KEY, until INTEGER NOT NULL, who TEXT NOT NULL, note TEXT NOT NULL
);
CREATE TABLE facts (monitor TEXT NOT NULL, key TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (monitor, key))
"""
# Format 1 did not keep these two times. An episode's start is the nearest that it has by the source's clock.
_DATE_OLD_EPISODES = """
UPDATE episodes SET raised = started, alarmed = CASE verdict WHEN 'anomaly' THEN started END
WHERE raised IS NULL
"""
_FORMAT_2 = f"""
ALTER TABLE episodes ADD COLUMN raised INTEGER;
ALTER TABLE episodes ADD COLUMN alarmed INTEGER;
ALTER TABLE episodes ADD COLUMN late INTEGER;
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT, destination TEXT NOT NULL, expendable INTEGER NOT NULL,
    total INTEGER NOT NULL, done INTEGER NOT NULL DEFAULT 0, size INTEGER NOT NULL, body BLOB NOT NULL
);
CREATE INDEX outbox_by_destination ON outbox (destination, id, expendable, total, done, size);
{_DATE_OLD_EPISODES}
"""
_FORMAT_3 = """
ALTER TABLE episodes ADD COLUMN alarm_recorded INTEGER;
ALTER TABLE episodes ADD COLUMN acknowledged_at INTEGER;
ALTER TABLE episodes ADD COLUMN acknowledged_by TEXT;
ALTER TABLE episodes ADD COLUMN work_order TEXT;
ALTER TABLE episodes ADD COLUMN first_labelled INTEGER;
UPDATE episodes SET first_labelled = labelled_at WHERE label IS NOT NULL;
CREATE TABLE notified (
    receiver TEXT NOT NULL, monitor TEXT NOT NULL, episode INTEGER NOT NULL, event TEXT NOT NULL,
    held INTEGER NOT NULL, since INTEGER NOT NULL, sent INTEGER, PRIMARY KEY (receiver, monitor, episode)
) WITHOUT ROWID;
CREATE TABLE receivers (name TEXT PRIMARY KEY, checksum INTEGER NOT NULL);
CREATE INDEX episodes_of_faults ON episodes (monitor, started, ended, raised, part, fault_kind, label)
    WHERE label = 'fault';
CREATE INDEX episodes_alarmed ON episodes (
    monitor, alarmed, label, acknowledged_at, first_labelled, alarm_recorded, recorded
) WHERE alarmed IS NOT NULL;
CREATE TABLE logbook (
    id INTEGER PRIMARY KEY AUTOINCREMENT, monitor TEXT NOT NULL, kind TEXT NOT NULL, time INTEGER NOT NULL,
    note TEXT NOT NULL, who TEXT NOT NULL, recorded INTEGER NOT NULL
);
CREATE INDEX logbook_by_monitor ON logbook (monitor, time);
CREATE TABLE channel_days (
    monitor TEXT NOT NULL, channel TEXT NOT NULL, day INTEGER NOT NULL, body BLOB NOT NULL,
    PRIMARY KEY (monitor, channel, day)
) WITHOUT ROWID;
CREATE TABLE monitor_days (
    monitor TEXT NOT NULL, day INTEGER NOT NULL, recorded INTEGER NOT NULL, began INTEGER NOT NULL,
    watched REAL NOT NULL, resting REAL NOT NULL, PRIMARY KEY (monitor, day)
) WITHOUT ROWID;
INSERT INTO logbook (monitor, kind, time, note, who, recorded)
SELECT monitor, 'repair', json_extract(body, '$.since'), json_extract(body, '$.note'),
    json_extract(body, '$.who'), json_extract(body, '$.at') FROM facts WHERE key = 'declared'
"""
_FORMAT_4 = """
ALTER TABLE frames ADD COLUMN mode TEXT;
ALTER TABLE episodes ADD COLUMN mode TEXT
"""


class Database(SqliteFile):
    migrations = (_FORMAT_1, _FORMAT_2, _FORMAT_3, _FORMAT_4)
    backfill = _DATE_OLD_EPISODES

    def __init__(self, data_dir: Path) -> None:
        super().__init__(data_dir / "offnominal.db")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Every query inside it sees the database as it was at one moment."""
        with self.connection:
            self.execute("BEGIN")
            yield

    def revision(self) -> int:
        """A count that grows whenever an episode arrives, or changes its kind, verdict, look or label."""
        in_episodes = self.execute("SELECT max(changed) FROM episodes").fetchone()[0]
        # A salvaged file may have lost episodes that its audit trail still speaks of.
        in_trail = self.execute("SELECT max(revision) FROM audit").fetchone()[0]
        return max(in_episodes or 0, in_trail or 0)


class ReadOnlyDatabase(Database):
    """A scrape must not make, migrate or wait for a file that is being salvaged."""

    def __init__(self, data_dir: Path) -> None:
        self.path = data_dir / "offnominal.db"
        self.connection = sqlite3.connect(f"{self.path.absolute().as_uri()}?mode=ro", uri=True, timeout=1)
        self.inode = self.path.stat().st_ino

    def close(self) -> None:
        self.connection.close()
