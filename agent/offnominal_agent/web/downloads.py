"""Answers that are files: CSV exports and pictures."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import Any, Literal

import msgspec
from starlette.responses import Response, StreamingResponse

from offnominal_agent.errors import Missing
from offnominal_agent.store import episodes
from offnominal_agent.store.audit import TIMES, trail
from offnominal_agent.store.database import Database
from offnominal_agent.text import as_text
from offnominal_agent.web.context import Id, RequestContext

_BATCH = 1000
_EPISODE_COLUMNS = (
    *("id", "monitor", "kind", "verdict", "started", "ended", "open", "steps", "summary", "look", "peak"),
    *("review_limit", "alarm_limit", "model", "part", "label", "fault_kind", "note"),
    *("labelled_by", "labelled_at", "raised", "alarmed", "late"),
    *("alarm_recorded", "acknowledged_at", "acknowledged_by", "work_order"),
)
_AUDIT_COLUMNS = ("id", "at", "who", "action", "monitor", "episode", "before", "after")
_TIMES = ("started", "ended", "raised", "alarmed", "alarm_recorded", *TIMES)
_IMAGES = {b"\xff\xd8": "image/jpeg", b"\x89P": "image/png", b"RI": "image/webp", b"BM": "image/bmp"}
_Read = Callable[[Database, int | None], list[dict[str, Any]]]
"""Gives the batch of rows whose ids are below one."""


def episodes_csv(context: RequestContext) -> Response:
    wanted = context.wanted()

    def read(database: Database, before_id: int | None) -> list[episodes.Record]:
        return episodes.search(database, msgspec.structs.replace(wanted, before_id=before_id), _BATCH)

    return _csv(context, "episodes.csv", _EPISODE_COLUMNS, read)


def audit_csv(context: RequestContext) -> Response:
    monitor = context.wanted_monitor()

    def read(database: Database, before_id: int | None) -> list[dict[str, Any]]:
        return trail(database, _BATCH, monitor, before_id=before_id)

    return _csv(context, "audit.csv", _AUDIT_COLUMNS, read)


def picture(context: RequestContext) -> Response:
    episode, name = context.parameter("id", Id), context.parameter("picture")
    body = episodes.picture(context.database, episode, name)
    if body is None:
        raise Missing(f'episode {episode} has no picture "{name}"')
    # A camera chose these bytes, so they are never served as anything that a browser would run.
    return Response(body, media_type=_IMAGES.get(body[:2], "application/octet-stream"))


def _csv(context: RequestContext, name: str, columns: Sequence[str], read: _Read) -> Response:
    is_local = context.parameter("times", Literal["utc", "local"]) == "local"

    def cells(row: dict[str, Any]) -> list[object]:
        shown = _with_local_times(row) if is_local else row
        return [_cell(shown[column]) for column in columns]

    def chunks(batch: list[dict[str, Any]]) -> Iterator[str]:
        # The byte order mark tells Excel that this is UTF-8.
        yield "\ufeff" + ",".join(columns) + "\r\n"
        while batch:
            text = io.StringIO()
            csv.writer(text).writerows(map(cells, batch))
            yield text.getvalue()
            with Database(context.config.data_dir) as database:
                batch = read(database, batch[-1]["id"])

    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(chunks(read(context.database, None)), headers=headers, media_type="text/csv")


def _with_local_times(fields: dict[str, Any]) -> dict[str, Any]:
    """Each keeps its offset, since an hour comes twice when summer time ends."""
    times = {name: _with_offset(fields[name]) for name in _TIMES if fields.get(name)}
    inner = {name: _with_local_times(value) for name, value in fields.items() if isinstance(value, dict)}
    return fields | times | inner


def _with_offset(written: str) -> str:
    return datetime.fromisoformat(written).astimezone().isoformat(" ", "seconds")


def _cell(value: object) -> object:
    if isinstance(value, dict | list):
        return msgspec.json.encode(value).decode()
    return as_text(value) if isinstance(value, str) else value
