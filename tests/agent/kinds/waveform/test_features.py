import numpy as np
import pytest

from offnominal_agent.kinds.waveform.features import FEATURES, features
from tests.support.payloads import EPOCH, T, decode, readings, rows


def named(burst):
    return dict(zip(FEATURES, features(burst), strict=True))


def noise(length, seed=0):
    return np.random.default_rng(seed).normal(size=length)


def test_a_sine_has_its_textbook_features_whatever_its_offset():
    found = named(9.81 + 2 * np.sin(2 * np.pi * 0.0703 * np.arange(4096)))
    expected = {"rms": 2**0.5, "peak": 2, "crest": 2**0.5, "kurtosis": 1.5, "band_10-20%_db": 3.01}
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=0.01)
    assert found["band_50-75%_db"] < -60


def test_features_are_about_the_same_for_any_length():
    short, long = (
        np.mean([features(noise(length, seed)) for seed in range(20)], axis=0) for length in (2003, 16384)
    )
    for name, one, other in zip(FEATURES, short, long, strict=True):
        # The largest of more samples is larger, and the highest of noisier cells higher.
        allowed = {"peak": 0.7, "crest": 0.7, "envelope_tone_db": 3}.get(name, 0.5 if "db" in name else 0.05)
        assert one == pytest.approx(other, abs=allowed), name


def test_the_envelope_finds_regular_impacts_that_hardly_move_the_rms():
    shaft = 10 * np.sin(np.arange(8192) * 0.02) + noise(8192)
    ring = 4 * np.exp(-np.arange(30) / 6) * np.sin(np.arange(30) * 2)
    impacts = np.convolve(np.arange(8192) % 70 == 0, ring, "same")
    healthy, damaged = named(shaft), named(shaft + impacts)
    assert damaged["rms"] == pytest.approx(healthy["rms"], rel=0.01)
    assert damaged["envelope_tone_db"] > healthy["envelope_tone_db"] + 4


@pytest.mark.parametrize(
    "spoilt", [[0.1] * 64, [None, *range(63)], [9999.9999, *range(63)], ["x", *range(63)]]
)
def test_a_stuck_or_gappy_burst_has_missing_features(spoilt):
    assert readings(decode({"value": spoilt}, kind="waveform")) == [dict.fromkeys(FEATURES)]


BURST = noise(128).tolist()


def test_a_burst_becomes_one_row_with_its_rate():
    payload = {"dateTime": "2026-03-02T08:00:00Z", "samplingInterval": 0.00015625, "value": BURST}
    assert rows(decode(payload, kind="waveform")) == [(T, named(np.array(BURST)) | {"sample_rate": 6400})]


@pytest.mark.parametrize(
    ("payload", "axes"),
    [
        (BURST, [""]),
        ({"x": BURST, "y": BURST}, ["x.", "y."]),
        ({"data": {"x": {"values": BURST}}}, ["x."]),
        ([BURST, BURST], ["0.", "1."]),
        ({"samples": [[sample, sample] for sample in BURST]}, ["0.", "1."]),
        ({"samples": [{"x": sample, "y": sample} for sample in BURST]}, ["x.", "y."]),
        ({"ts": [EPOCH + at / 100 for at in range(128)], "x": BURST}, ["x."]),
    ],
)
def test_each_axis_gets_its_features(payload, axes):
    expected = {axis + name: value for axis in axes for name, value in named(np.array(BURST)).items()}
    assert readings(decode(payload, kind="waveform")) == [pytest.approx(expected)]


def test_the_payloads_rate_comes_before_the_setting_and_outlives_a_channel_filter():
    payloads = [{"x": BURST, "rpm": 1}, {"x": BURST, "sample_rate_hz": 200}]
    decoded = decode(*payloads, kind="waveform", sample_rate=100, channels=("x.rms",))
    assert decoded.samples[""].channels == ("x.rms", "sample_rate")
    assert [row["sample_rate"] for row in readings(decoded)] == [100, 200]


@pytest.mark.parametrize("payload", [{"value": BURST[:10]}, {"value": BURST, "samplingInterval": 0}])
def test_a_short_burst_or_an_impossible_rate_is_refused(payload):
    assert decode(payload, kind="waveform").refused == {"bad_waveform": 1}
