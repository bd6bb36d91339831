"""The agent's database. History, episodes and the workers' progress share it, so they commit as one."""

from pathlib import Path

from offnominal_agent.store.sqlite import SqliteFile

# Times are microseconds since 1970. `received`, `recorded` and `at` are by this box's clock.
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
    label TEXT, fault_kind TEXT, note TEXT, labelled_by TEXT, labelled_at INTEGER
);
CREATE INDEX episodes_by_monitor ON episodes (monitor, started);
CREATE INDEX episodes_in_queue ON episodes (monitor, verdict, look, recorded) WHERE label IS NULL;
CREATE INDEX episodes_open ON episodes (monitor) WHERE open;
CREATE TABLE evidence (episode INTEGER PRIMARY KEY, body BLOB NOT NULL);
CREATE TABLE pictures (
    episode INTEGER NOT NULL, name TEXT NOT NULL, body BLOB NOT NULL, PRIMARY KEY (episode, name)
);

CREATE TABLE audit (
    id INTEGER PRIMARY KEY, at INTEGER NOT NULL, who TEXT NOT NULL, action TEXT NOT NULL,
    monitor TEXT NOT NULL, episode INTEGER, before TEXT, after TEXT
);
CREATE INDEX audit_by_episode ON audit (episode);
CREATE TABLE shelves (
    monitor TEXT PRIMARY KEY, until INTEGER NOT NULL, who TEXT NOT NULL, note TEXT NOT NULL
);
CREATE TABLE facts (monitor TEXT NOT NULL, key TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (monitor, key))
"""


class Database(SqliteFile):
    migrations = (_FORMAT_1,)

    def __init__(self, data_dir: Path) -> None:
        super().__init__(data_dir / "offnominal.db")
