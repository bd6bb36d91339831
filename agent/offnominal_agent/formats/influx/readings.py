"""The readings in Influx points: their names, and which of them a flag spoils."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from operator import itemgetter
from typing import Any

from offnominal_agent.formats.common.content import Values
from offnominal_agent.formats.common.errors import Refusal
from offnominal_agent.formats.common.fields import Fields
from offnominal_agent.formats.common.plan import Form, Label, Plan
from offnominal_agent.formats.common.points import flags_among, point_of
from offnominal_agent.formats.common.quality_fields import QualityField
from offnominal_agent.formats.common.reader import Reader
from offnominal_agent.formats.influx.lines import is_line_protocol, read_head, series_in, split_line, untyped

Verdicts = tuple[bool | None, ...]
"""One for each of a line's flags."""
_NO_CHANNEL = ""


def read_lines(text: str, prefix: str, reader: Reader) -> None:
    fields = reader.fields
    for label, (times, written) in series_in(text).items():
        width = len(label) - 1
        cells: list[Any] = written
        for at in range(width):
            cells[at::width] = untyped(cells[at::width])
        flags = flags_among(label[1:], fields)
        plan = _plan(label, (), prefix, reader)
        if not (flags or plan.bad or any(map(fields.process_data.may_be_in, plan.names))):
            reader.add_rows(plan.asset, plan.names, times, cells)
            continue
        plans: dict[Verdicts, Plan] = {}
        for row, time in enumerate(times):
            own = cells[row * width : (row + 1) * width]
            verdicts = _verdicts(flags, label, own, fields)
            plan = plans.get(verdicts) or plans.setdefault(verdicts, _plan(label, verdicts, prefix, reader))
            reader.contents[plan.asset].add(reader.time(time), _row(plan, own, fields))


def one_line(fields: Fields) -> Form:
    """The form of a message with a single point."""
    flags_of = lru_cache(maxsize=8)(lambda label: flags_among(label[1:], fields))

    def parse(payload: bytes) -> tuple[Label, int, list[str]]:
        line = payload.decode().strip()
        if "\n" in line:
            raise ValueError("it has several lines")
        label, time, values = split_line(line)
        cells = untyped(values)
        if not (flags := flags_of(label)):
            return (label, ()), time, cells
        version = fields.version
        verdicts = _verdicts(flags, label, cells, fields)
        if fields.version != version:
            raise ValueError("it has settled what a field is")
        return (label, verdicts), time, cells

    return Form(parse, itemgetter(0), itemgetter(1), itemgetter(2), _plan_of_message)


def _verdicts(flags: Sequence[QualityField], label: Label, cells: Sequence[str], fields: Fields) -> Verdicts:
    return tuple([fields.flags.verdict(flag, cells[label.index(flag.key, 1) - 1]) for flag in flags])


def _row(plan: Plan, cells: list[Any], fields: Fields) -> Values:
    for at in plan.bad:
        cells[at] = None
    row: Values = {}
    for name, cell in zip(plan.names, cells, strict=True):
        if fields.process_data.may_be_in(name) and (found := fields.unpacked(name, cell)):
            row |= found
        elif name != _NO_CHANNEL:
            row[name] = fields.number(name, cell)
    return row


def _plan(label: Label, verdicts: Verdicts, prefix: str, reader: Reader) -> Plan:
    head, keys, fields = label[0], label[1:], reader.fields
    measurement, tags = read_head(head)
    asset = reader.asset(tags.pop(fields.monitor.asset_field or "", None))
    series, plain, is_good = point_of(measurement, tags, keys, prefix, fields)
    names = reader.names(asset, series, plain)
    if is_good and not verdicts:
        return Plan(asset, names)
    judged = list(zip(flags_among(keys, fields), verdicts, strict=False))
    flags = {flag.key for flag, verdict in judged if verdict is not None}
    spoiled = {flag.target for flag, verdict in judged if verdict is False}
    bad = [at for at, key in enumerate(keys) if not is_good or None in spoiled or key in spoiled]
    kept = [
        _NO_CHANNEL if key in flags and name not in fields.expected else name
        for key, name in zip(keys, names, strict=True)
    ]
    return Plan(asset, tuple(kept), tuple(bad))


def _plan_of_message(label: Label, prefix: str, reader: Reader) -> Plan | None:
    line, verdicts = label
    head, key, *_ = line
    if not head[:1].isalnum() or not is_line_protocol(f"{head} {key}="):
        return None
    with suppress(Refusal):
        plan = _plan(line, verdicts, prefix, reader)
        return None if any(map(reader.fields.process_data.may_be_in, plan.names)) else plan
    return None
