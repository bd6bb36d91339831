"""Learns a template's plan by watching what the general mapping makes of an example."""

import math
from collections.abc import Callable
from typing import Any

from offnominal_agent.core.samples import SECOND
from offnominal_agent.formats.common.errors import Refusal
from offnominal_agent.formats.common.plan import Label, Plan
from offnominal_agent.formats.common.reader import Reader
from offnominal_agent.formats.common.timestamps import UNSET
from offnominal_agent.formats.json.template import EXAMPLE_TIME, Template


def traced(
    template: Template, label: Label, reader: Reader, read: Callable[[Reader, Any], None]
) -> Plan | None:
    """None unless the example comes out as one row, at its time, with each reading in its place."""
    trial = reader.trial()
    try:
        read(trial, template.example(label))
    except Refusal:
        return None
    if len(trial.contents) != 1:
        return None
    [(asset, content)] = trial.contents.items()
    row = content.lone_row()
    time = EXAMPLE_TIME * SECOND if template.is_timed else UNSET
    if row is None or row.time != time or len(row.values) != template.width:
        return None
    astray = {at: value for at, value in enumerate(row.values.values()) if value != at + 1}
    return Plan(asset, tuple(row.values), tuple(astray)) if all(map(math.isnan, astray.values())) else None
