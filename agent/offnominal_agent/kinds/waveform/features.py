"""Turns a vibration burst into a few features, each about the same for any length of burst.

scipy is imported on first use, so that only an agent with a waveform monitor pays for it.
"""

from functools import lru_cache
from itertools import pairwise

import numpy as np

from offnominal_agent.core.samples import MISSING
from offnominal_agent.formats.common.bursts import MIN_SAMPLES
from offnominal_detectors.contract import Floats

MAX_SAMPLES = 2**20

# Bands are in percent of the highest frequency, half the sample rate, so that no name depends on the rate.
BANDS = (0, 2, 5, 10, 20, 35, 50, 75, 100)
ENVELOPE_BANDS = (0, 2, 5, 10, 20)
RINGING_FROM = 25
"""Impacts ring the structure above this, clear of the shaft's own harmonics."""

FEATURES = (
    "rms",
    "peak",
    "crest",
    "kurtosis",
    *(f"band_{low}-{high}%_db" for low, high in pairwise(BANDS)),
    *(f"envelope_{low}-{high}%_db" for low, high in pairwise(ENVELOPE_BANDS)),
    "envelope_tone_db",
)

_TAPERED = 0.1
"""The share of the burst, at each end, that fades out so that a strong tone stays in its band."""
_FLOOR = 1e-8
"""Below this share of the power, a band holds only rounding noise."""
_BAND_EDGES = np.array(BANDS) / 200
_ENVELOPE_EDGES = np.array(ENVELOPE_BANDS) / 200
_TONE_EDGES = np.linspace(0, _ENVELOPE_EDGES[-1], 41)


def features(burst: Floats) -> Floats:
    """FEATURES of one axis. All are MISSING if a sample is, or if the sensor is stuck at one value."""
    if not MIN_SAMPLES <= len(burst) <= MAX_SAMPLES:
        raise ValueError(f"a burst has {len(burst):,} samples, and needs {MIN_SAMPLES} to {MAX_SAMPLES:,}")
    lowest, highest = burst.min(), burst.max()
    if not 1e-100 < highest - lowest < np.inf:
        return np.full(len(FEATURES), MISSING)
    mean = burst.mean()
    wave = burst - mean
    rms = np.sqrt(wave @ wave / len(wave))
    peak = max(highest - mean, mean - lowest)
    wave /= rms
    squares = wave * wave
    kurtosis = squares @ squares / len(wave)

    spectrum = _spectrum(wave)
    bands = _decibels(_band_powers(spectrum, _BAND_EDGES * len(wave))) + 20 * np.log10(rms)
    return np.concatenate([[rms, peak, peak / rms, kurtosis], bands, _envelope_features(spectrum, len(wave))])


def _envelope_features(spectrum: Floats, length: int) -> Floats:
    """How deeply the ringing is modulated, by rate. A damaged bearing modulates it at one steady rate."""
    from scipy import fft

    ringing = spectrum[length * RINGING_FROM // 200 :]
    points = fft.next_fast_len(len(ringing))
    edge = int(np.ceil(points * _TAPERED))
    envelope = np.abs(fft.ifft(ringing, points, norm="forward"))[edge:-edge]
    level = envelope.mean()
    modulation = _spectrum((envelope - level) / (level + np.sqrt(_FLOOR)))
    duration = length * len(envelope) / points
    bands = _band_powers(modulation, _ENVELOPE_EDGES * duration)
    cells = np.sort(_band_powers(modulation, _TONE_EDGES * duration))
    tone = _decibels(cells[-1:]) - _decibels(cells[len(cells) // 2])
    return np.concatenate([_decibels(bands), tone])


def _spectrum(wave: Floats) -> Floats:
    """Scaled so that its squared magnitudes add up to the wave's mean square."""
    from scipy import fft

    spectrum: Floats = fft.rfft(wave * _taper(len(wave)))
    return spectrum


@lru_cache(maxsize=8)
def _taper(length: int) -> Floats:
    position = (np.arange(length) + 0.5) / length
    rise = np.minimum(np.minimum(position, 1 - position) / _TAPERED, 1)
    taper = np.sin(rise * np.pi / 2) ** 2
    scaled: Floats = taper * np.sqrt(2 / (length * (taper @ taper)))
    return scaled


def _band_powers(spectrum: Floats, edges: Floats) -> Floats:
    """The power between edges that are given in bins. A bin that an edge cuts is shared."""
    running = np.concatenate([[0], np.cumsum(spectrum.real**2 + spectrum.imag**2)])
    at_edges = np.interp(edges + 0.5, np.arange(len(running)), running)
    powers: Floats = at_edges[1:] - at_edges[:-1]
    return powers


def _decibels(power: Floats) -> Floats:
    return 10 * np.log10(power + _FLOOR)


def named_features(burst: Floats) -> dict[str, float]:
    return dict(zip(FEATURES, features(burst).tolist(), strict=True))
