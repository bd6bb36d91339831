"""Episodes as the page lists them: found by number or part, counted, and in order of when they started."""

from typing import NamedTuple

from offnominal_agent.store import episodes
from offnominal_agent.store.database import Database


class EpisodeSearch(episodes.Filter, frozen=True, kw_only=True):
    find: str | None = None
    """An episode's number, or some of a part's id."""

    def sql(self) -> tuple[str, list[object]]:
        condition, values = super().sql()
        if self.find is None:
            return condition, values
        by_number_or_part = "(id = ? OR instr(lower(part), lower(?)))"
        return f"{condition} AND {by_number_or_part}", [*values, self.find.removeprefix("#"), self.find]


class EpisodeList(NamedTuple):
    episodes: list[episodes.Record]
    total: int


def latest(database: Database, wanted: EpisodeSearch, skip: int, limit: int) -> EpisodeList:
    """One that came late stands where it happened. Call it inside `reading`."""
    condition, values = wanted.sql()
    is_in_index = not (wanted.kind or wanted.signature or wanted.find)
    source = "episodes INDEXED BY episodes_by_monitor" if is_in_index else "episodes"
    [total] = database.execute(f"SELECT count(*) FROM {source} WHERE {condition}", *values).fetchone()
    query = f"SELECT id FROM {source} WHERE {condition} ORDER BY started DESC, id DESC LIMIT ? OFFSET ?"
    ids = database.execute(query, *values, limit, skip).fetchall()
    return EpisodeList([episodes.get(database, each) for (each,) in ids], total)
