"""Decoding a few payloads in one line, and the result in a form that `==` can compare."""

import json
import math
from collections import Counter, defaultdict

import numpy as np

from offnominal_agent import kinds
from offnominal_agent.config.schema import Monitor
from offnominal_agent.core.message import Message
from offnominal_agent.core.samples import ABSENT, SECOND
from offnominal_agent.formats.registry import REASONS

EPOCH = 1_772_438_400
"""2026-03-02T08:00:00Z"""
T = EPOCH * SECOND
RECEIVED = T + 60 * SECOND
TOPIC = "plant/pump"


def decoder(topic=TOPIC, state=b"", **settings):
    return kinds.of(Monitor(topic=topic, detector="rapp", **settings)).decoder(state)


def message(payload, topic=TOPIC, received=RECEIVED, **marks):
    if not isinstance(payload, bytes):
        payload = (payload if isinstance(payload, str) else json.dumps(payload)).encode()
    return Message(topic, payload, received, **marks)


def decode(*payloads, topic=TOPIC, **settings):
    messages = [each if isinstance(each, Message) else message(each) for each in payloads]
    return decoder(topic, **settings).decode(messages)


def readings(decoded, asset=""):
    """A dict for each row, with None for MISSING and without what is ABSENT."""
    samples = decoded.samples[asset]
    return [
        {
            channel: None if math.isnan(value) else value
            for channel, value in zip(samples.channels, row, strict=True)
            if value != ABSENT
        }
        for row in samples.values.tolist()
    ]


def rows(decoded, asset=""):
    return list(zip(decoded.samples[asset].times.tolist(), readings(decoded, asset), strict=True))


def flags(decoded, asset=""):
    return decoded.samples[asset].flags.tolist()


def outcome(parts):
    """All that these decoded batches hold, and what was refused."""
    found, refused = defaultdict(list), Counter()
    for decoded in parts:
        refused += decoded.refused
        for asset, samples in decoded.samples.items():
            assert not (samples.values == -np.inf).any()
            found[asset] += zip(
                rows(decoded, asset), flags(decoded, asset), samples.received.tolist(), strict=True
            )
    assert "unreadable" not in refused, [decoded.examples for decoded in parts]
    assert refused.keys() <= set(REASONS)
    return found, refused
