"""Messages with equal payloads, marked DUP, at the start of a connection."""

import pytest

from offnominal_agent.sources.mqtt.packets import DUP
from offnominal_agent.sources.mqtt.repeats import Repeats


@pytest.mark.parametrize(
    ("version", "before", "after", "repeated"),
    [
        (b"mosquitto version 2.0.11", [1, 2, 3], [1, 2, 3, 4], [1, 2, 3]),
        (b"mosquitto version 2.0.11", [65_534, 65_535, 1], [65_535, 1, 2], [65_535, 1]),
        (b"", [1, 2, 3], [2, 3, 4], [2, 3]),
        (b"", [1, 2, 3], [1, 2, 3, 4], []),
        (b"", [1, 2, 3, 4, 5, 1, 2, 3], [3, 4, 5], [3]),
        (b"", [1, 2, 3, 4], [4, 1, 2, 3], [4]),
    ],
    ids=["mosquitto", "wrapped", "unacknowledged", "counts from 1", "an earlier run", "the lowest free id"],
)
def test_only_what_cannot_be_new_is_taken_for_a_repeat(tmp_path, version, before, after, repeated):
    Repeats(tmp_path).note_version(version)
    repeats = Repeats(tmp_path)
    repeats.expect([(mid, 7) for mid in before], session_present=True)
    assert [mid for mid in after if repeats.is_repeat(DUP, mid, 7)] == repeated
