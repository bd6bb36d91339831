"""Reads many messages of one shape at once, from the lines of a capture."""

import msgspec
import numpy as np

from offnominal_agent.core.message import Message
from offnominal_agent.formats.common.batch import Batch
from offnominal_agent.formats.common.errors import Refusal
from offnominal_agent.formats.common.json_parse import parse
from offnominal_agent.formats.common.timestamps import UNSET
from offnominal_agent.formats.format import Decoding
from offnominal_agent.formats.json.columnar import blocks_of
from offnominal_agent.formats.json.mapping import form_of
from offnominal_agent.formats.json.template import Typed, template_for


def read_lines(lines: Message, decoding: Decoding, batch: Batch) -> bool:
    """False, with nothing read, unless they would give the same one by one: alike, and in order of time."""
    first, reader = lines.payload[: lines.payload.find(b"\n")], decoding.reader(lines)
    version = decoding.fields.version
    try:
        template, form = template_for(parse(first), decoding.fields), form_of(parse(first), decoding.fields)
        if not template or not form or decoding.fields.features:
            return False
        records = msgspec.json.Decoder(template.kind).decode_lines(lines.payload)
        typed = Typed(template, records)
        blocks = len(records) > 1 and blocks_of(
            typed, lambda label: form.plan(label, "", reader), UNSET, reader
        )
        if not blocks or reader.claims or decoding.fields.version != version:
            return False
        for block in blocks.values():
            if (np.diff(block.times) < 0).any() or template.is_timed != block.times.all():
                return False
        batch.add(lines, blocks)
    except (Refusal, msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return False
    return True
