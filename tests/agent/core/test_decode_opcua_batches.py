import json

import numpy as np
import pytest

from offnominal_agent.config import Monitor
from offnominal_agent.core.decode import Decoder
from offnominal_agent.core.message import Message


def frame(second):
    time = f"2026-03-02T08:00:{second:02}Z"
    fields = {
        name: {"Value": second + at, "SourceTimestamp": time} for at, name in enumerate(("Zone", "Fan"))
    }
    return {"DataSetWriterId": 7, "SequenceNumber": second, "Payload": fields}


def decoded(batches):
    payloads = (json.dumps({"MessageType": "ua-data", "Messages": batch}).encode() for batch in batches)
    decoder = Decoder(Monitor(topic="t", detector="rapp", kind="series"))
    return decoder.decode([Message("t", payload, 1) for payload in payloads]).samples[""]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda frame: None,
        lambda frame: frame["Payload"]["Fan"].update(Status={"Code": 2**31}),
        lambda frame: frame["Payload"]["Fan"].update(Value=None),
        lambda frame: frame["Payload"]["Fan"].update(SourceTimestamp="2026-03-02T08:00:05.5Z"),
        lambda frame: frame["Payload"].pop("Zone"),
        lambda frame: frame.update(DataSetWriterId=8),
    ],
)
def test_a_batch_of_frames_reads_as_its_frames_do_one_by_one(spoil):
    frames = [frame(second) for second in range(12)]
    spoil(frames[5])
    together, apart = decoded([frames]), decoded([each] for each in frames)
    assert together.channels == apart.channels
    np.testing.assert_array_equal(together.times, apart.times)
    np.testing.assert_array_equal(together.values, apart.values)
