"""That somebody is seeing to an alarm. It says nothing of what the alarm was, which is a label's job."""

from typing import Annotated

import msgspec

from offnominal_agent.clock import now
from offnominal_agent.errors import Conflict
from offnominal_agent.store import episodes
from offnominal_agent.store.audit import audit
from offnominal_agent.store.database import Database
from offnominal_agent.store.labels import check_text

WorkOrder = Annotated[str, msgspec.Meta(max_length=100, pattern=r"^[^\x00]*$")]


def acknowledge(database: Database, episode: int, who: str, work_order: str = "") -> episodes.Record:
    """The first acknowledgement stands, and a later one can only add or replace the work order."""
    check_text("work order", work_order, WorkOrder)
    with database.writing():
        before = episodes.get(database, episode)
        if before["alarmed"] is None:
            raise Conflict(f"episode {episode} has not been an alarm, so there is nothing to acknowledge")
        order, is_first = work_order.strip() or before["work_order"], before["acknowledged_at"] is None
        if is_first:
            first = "UPDATE episodes SET acknowledged_at = ?, acknowledged_by = ? WHERE id = ?"
            database.execute(first, now(), who, episode)
        if is_first or order != before["work_order"]:
            database.execute("UPDATE episodes SET work_order = ? WHERE id = ?", order, episode)
            change = {"work_order": before["work_order"]}, {"work_order": order}
            audit(
                database,
                who,
                "acknowledge",
                before["monitor"],
                episode,
                *change,
            )
        return episodes.get(database, episode)
