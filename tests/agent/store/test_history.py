"""Recording what monitors receive."""

import tracemalloc

import numpy as np

from offnominal_agent.core.samples import ABSENT, Samples
from offnominal_agent.store import history
from offnominal_agent.store.database import Database


def scan(start, tags):
    """Each tag has a time of its own."""
    values = np.where(np.eye(tags), 1.5, ABSENT)
    return Samples.of([f"tag{tag}" for tag in range(tags)], start + np.arange(tags), values)


def test_a_backlog_of_sparse_tables_waits_in_little_memory_and_is_saved_in_order(tmp_path):
    unsaved = history.Unsaved()
    with Database(tmp_path) as database, database.writing():
        history.append(database, "line", scan(0, 10))
        tracemalloc.start()
        for number in range(21):
            unsaved.add(scan(10 + 800 * number, 800))
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        unsaved.save(database, "line")
        unsaved.save(database, "line")
        times = np.concatenate([chunk.times for chunk in history.read(database, "line")])
    assert held < 20e6
    assert times.tolist() == list(range(10 + 21 * 800))
