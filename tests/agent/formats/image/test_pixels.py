import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageFile

from offnominal_agent.core.frame import CameraFault, FaultyFrame, Frame
from offnominal_agent.formats.image.pixels import decode, measure
from tests.support.cameras import encoded, scene

COLOUR = np.dstack([scene(seed, size=(120, 160)) for seed in range(3)])
STYLES = {
    "baseline": {},
    "optimised": {"optimize": True, "quality": 95},
    "progressive": {"progressive": True},
    "restarts": {"restart_marker_rows": 1},
    "with an end marker in a comment": {"comment": b"\xff\xd8\xff\xd9"},
}


def fault_of(body, roi=None):
    try:
        decode(Frame(body), roi)
    except FaultyFrame as faulty:
        return faulty.fault
    return None


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"])
def test_a_cut_off_jpeg_is_a_fault_with_or_without_an_end_marker(style, ending):
    body = encoded(COLOUR, "JPEG", **STYLES[style])
    cuts = [len(body) * percent // 100 for percent in range(1, 99)]
    assert {fault_of(body[:cut] + ending) for cut in cuts} == {CameraFault.CUT_OFF}


@pytest.mark.parametrize("style", STYLES)
def test_a_whole_jpeg_decodes_whatever_follows_its_data(style):
    body = encoded(COLOUR, "JPEG", **STYLES[style])
    whole = decode(Frame(body), None)
    assert np.abs(whole - COLOUR.astype(int)).mean() < 4
    for variant in (body + bytes(100), body + body, body[:-2]):
        assert np.array_equal(decode(Frame(variant), None), whole)


@given(st.integers(1, 70), st.integers(1, 70), st.integers(1, 100), st.booleans(), st.booleans())
def test_no_whole_jpeg_is_taken_for_a_cut_one(height, width, quality, progressive, grey):
    pixels = np.ascontiguousarray(COLOUR[:height, :width, 0] if grey else COLOUR[:height, :width])
    assert fault_of(encoded(pixels, "JPEG", quality=quality, progressive=progressive)) is None


@given(st.sampled_from(["JPEG", "PNG"]), st.integers(4, 600), st.binary(min_size=1, max_size=8))
def test_damage_gives_pixels_or_a_fault(form, at, damage):
    body = encoded(scene(0), form)
    assert fault_of(body[:at] + damage + body[at + len(damage) :]) in (
        None,
        CameraFault.CUT_OFF,
        CameraFault.OVERSIZED,
    )


@pytest.mark.parametrize("form", ["PNG", "BMP", "TIFF"])
def test_a_lossless_frame_decodes_exactly_and_is_a_fault_if_cut_off(form):
    body = encoded(COLOUR, form)
    assert np.array_equal(decode(Frame(body), None), COLOUR)
    assert fault_of(body[: len(body) * 6 // 10]) == CameraFault.CUT_OFF


def test_an_oversized_frame_is_refused_before_decoding(monkeypatch):
    png, jpeg = encoded(scene(0)), encoded(scene(0), "JPEG")
    header = b"IHDR" + (30_000).to_bytes(4) * 2 + png[24:29]
    size_at = jpeg.index(b"\xff\xc0") + 5
    monkeypatch.setattr(ImageFile.ImageFile, "load_prepare", lambda self: pytest.fail("it was decoded"))
    assert fault_of(png[:12] + header + zlib.crc32(header).to_bytes(4) + png[33:]) == CameraFault.OVERSIZED
    assert fault_of(jpeg[:size_at] + (30_000).to_bytes(2) * 2 + jpeg[size_at + 4 :]) == CameraFault.OVERSIZED


@pytest.mark.parametrize("form", ["JPEG", "PNG", "TIFF"])
def test_the_roi_is_in_the_pixels_of_the_upright_frame(form):
    upright = np.full((2000, 3000), 50, np.uint8)
    upright[400:1200, 1000:2600] = 200
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    body = encoded(np.rot90(upright).copy(), form, exif=exif)
    assert decode(Frame(body), None).shape == (261, 392)
    assert measure(Frame(body), None) == (2000, 3000)
    region = decode(Frame(body), (1000, 400, 1600, 800), (160, 320))
    assert region.shape == (160, 320)
    assert region.min() > 190
    assert fault_of(body, (1000, 400, 2001, 800)) == CameraFault.OUTSIDE_ROI


def test_sixteen_bits_are_kept_and_alpha_is_dropped():
    deep = scene(0).astype(np.uint16) + 30_000
    assert np.array_equal(decode(Frame(encoded(deep)), None), deep)
    assert np.array_equal(decode(Frame(encoded(np.dstack([COLOUR, COLOUR[..., 0]]))), None), COLOUR)


def test_a_tiff_keeps_sixteen_bits_in_either_byte_order_and_one_of_floats_is_a_fault():
    deep = scene(0).astype(np.uint16) + 30_000
    for body in (encoded(deep, "TIFF", compression="tiff_lzw"), encoded(deep.astype(">u2"), "TIFF")):
        assert np.array_equal(decode(Frame(body), None), deep)
    assert fault_of(encoded(deep.astype(np.float32), "TIFF")) == CameraFault.TOO_DEEP
