import base64
import json

import pytest

from offnominal_agent.core.message import Message
from offnominal_agent.formats.common.errors import Refusal
from offnominal_agent.formats.image.payload import FrameReader
from tests.support.cameras import camera, encoded, scene

RECEIVED = 1_800_000_000_000_000
JPEG, PNG = encoded(scene(0), "JPEG"), encoded(scene(0))
TEXT = base64.b64encode(JPEG).decode()


def read(payload, topic="line/camera", retained=False, **settings):
    body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    return FrameReader(camera(**settings)).read(Message(topic, body, RECEIVED, retained))


@pytest.mark.parametrize(
    "payload",
    [
        JPEG,
        TEXT.encode(),
        base64.encodebytes(JPEG),
        {"picture": TEXT, "note": "first shift"},
        {"data": {"frame": f"data:image/jpeg;base64,{TEXT}"}},
        {"image": base64.urlsafe_b64encode(JPEG).decode().rstrip("=")},
    ],
    ids=["raw", "base64", "lines", "json", "nested uri", "url-safe"],
)
def test_the_image_is_found_unaided(payload):
    _, frame = read(payload)
    assert (frame.body, frame.time, frame.part) == (JPEG, RECEIVED, None)


@pytest.mark.parametrize("form", ["BMP", "TIFF"])
def test_a_bmp_or_a_tiff_is_found_raw_and_in_json(form):
    body = encoded(scene(0), form)
    assert read(body)[1].body == body
    assert read({"serial": "Qk3-104420", "image": base64.b64encode(body).decode()})[1].body == body


def test_the_part_and_the_time_are_found_unaided():
    _, frame = read({"image": base64.b64encode(PNG).decode(), "partId": 17, "ts": 1_700_000_000})
    assert (frame.body, frame.part, frame.time) == (PNG, "17", 1_700_000_000_000_000)


def test_named_fields_come_first():
    payload = {"a": base64.b64encode(PNG).decode(), "b": TEXT, "part": "x", "job": {"unit": "U1", "at": 5}}
    _, frame = read(payload, image_field="b", part_field="job.unit", time_field="job.at")
    assert (frame.body, frame.part, frame.time) == (JPEG, "U1", 5_000_000)


def test_a_part_with_an_unreadable_time_is_still_inspected():
    assert read({"image": TEXT, "time": "noon"})[1].time == RECEIVED


def test_the_asset_comes_from_the_topic_or_a_field():
    reader = FrameReader(camera(topic="line/+/camera"))
    assert reader.read(Message("line/3/camera", JPEG, RECEIVED))[0] == "3"
    assert read({"image": TEXT, "station": "west"}, asset_field="station")[0] == "west"


@pytest.mark.parametrize(
    ("payload", "settings", "reason", "advice"),
    [
        (b"", {}, "empty", "empty"),
        (b"online", {}, "unreadable", "no JPEG, PNG, BMP or TIFF"),
        (b"BME280,site=a temp=21", {}, "unreadable", "no JPEG"),
        (b'{"image": "/9j/', {}, "bad_json", "JSON"),
        ({"a": TEXT, "b": TEXT}, {}, "unreadable", "set image_field"),
        ({"a": TEXT}, {"image_field": "b"}, "unreadable", "check image_field"),
        ({"a": TEXT}, {"asset_field": "b"}, "no_asset", "check asset_field"),
        ({"a": TEXT}, {"retained": True}, "retained", "any age"),
    ],
)
def test_a_refusal_names_its_cause(payload, settings, reason, advice):
    with pytest.raises(Refusal) as refused:
        read(payload, **settings)
    assert refused.value.reason == reason
    assert advice in refused.value.cause
