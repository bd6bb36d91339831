import io
from types import SimpleNamespace

import av
import numpy as np
import pytest
from PIL import Image

from offnominal_agent.sources.stream import sampler as module
from offnominal_agent.sources.stream.sampler import Sampler
from tests.support.cameras import scene

MOVING = [scene(seed, size=(96, 128)) for seed in range(15)]


def video(pictures, codec="libx264", cut=None):
    """Its packets, with a key frame at every fifth. The one numbered `cut` has lost its second half."""
    file = io.BytesIO()
    with av.open(file, "w", format="nut") as container:
        settings = {"x264-params": "keyint=5:scenecut=0:bframes=0:qp=10:threads=1"}
        stream = container.add_stream(codec, 25, settings if codec == "libx264" else {})
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = 128, 96, "yuvj420p"
        frames = [av.VideoFrame.from_ndarray(each, "gray") for each in pictures]
        for number, packet in enumerate(each for frame in [*frames, None] for each in stream.encode(frame)):
            sent = av.Packet(bytes(packet)[: packet.size // 2 if number == cut else None])
            sent.stream, sent.time_base, sent.pts, sent.dts = stream, packet.time_base, packet.pts, packet.dts
            sent.is_keyframe = packet.is_keyframe
            container.mux(sent)
    with av.open(io.BytesIO(file.getvalue())) as container:
        yield from (packet for packet in container.demux() if packet.size)


def taken(packets, waited=lambda number: 1):
    sampler = Sampler()
    return [number for number, packet in packets if sampler.feed(packet, waited(number), True)]


def test_nothing_is_taken_before_the_first_key_frame():
    assert taken(each for each in enumerate(video(MOVING)) if each[0] >= 2) == list(range(5, 15))


@pytest.mark.parametrize(("codec", "spoiled"), [("libx264", {6, 7, 8, 9}), ("mjpeg", {6})])
def test_nothing_is_taken_from_a_damaged_frame_to_the_next_key_frame(codec, spoiled):
    assert set(range(15)) - set(taken(enumerate(video(MOVING, codec, cut=6)))) == spoiled


def test_a_reader_that_cannot_keep_up_starts_again_at_a_live_key_frame(monkeypatch):
    seconds = iter(range(100))
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: next(seconds)))
    assert taken(enumerate(video(MOVING)), waited=lambda number: number >= 7) == [0, 1, 2, *range(10, 15)]


def test_a_still_scene_is_taken_once_for_each_key_frame():
    sampler, still = Sampler(), [np.full((96, 128), 100, np.uint8)] * 15
    bodies = [sampler.encoded(sampler.feed(packet, 1, True)) for packet in video(still)]
    assert [number for number, body in enumerate(bodies) if body] == [0, 5, 10]


def test_a_frame_keeps_its_fine_detail():
    sampler, packets = Sampler(), video(MOVING)
    frame = sampler.feed(next(packets), 1, True)
    kept = np.asarray(Image.open(io.BytesIO(sampler.encoded(frame))), float)
    assert np.abs(kept - frame.to_ndarray(format="rgb24")).mean() < 1.5
