"""Tone-maps HDR frames, so that they look like the same scene filmed in SDR.

The curves are those of BT.2100, and white is BT.2408's. FFmpeg's own mapping builds a table for
seconds before each video.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

PQ, HLG = 16, 18  # FFmpeg's numbers for the transfer curves

_WHITE_NITS, _HLG_PEAK_NITS = 203, 1000
_KNEE = 0.6  # of white; brighter light is squeezed into the rest of the range
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
_CODES = 2**16
_MOST_LIGHT = 8  # whites; the table of output codes ends here


def tone_mapped(rgb: NDArray[np.uint16], transfer: int, *, wide_gamut: bool) -> NDArray[np.uint8]:
    light = _light_of_codes(transfer).take(rgb)
    if wide_gamut:
        light = (light.reshape(-1, 3) @ _BT2020_TO_BT709.T).reshape(rgb.shape)
    return _sdr_codes().take(light.astype(np.int32), mode="clip")


@cache
def _light_of_codes(transfer: int) -> NDArray[np.float32]:
    """In steps of the table of output codes."""
    signal = np.linspace(0, 1, _CODES)
    if transfer == PQ:
        root = signal ** (32 / 2523)
        ratio = (root - 107 / 128).clip(0) / (2413 / 128 - 2392 / 128 * root)
        nits = 10_000 * ratio ** (8192 / 1305)
    else:
        upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        nits = _HLG_PEAK_NITS * np.where(signal > 0.5, upper, signal**2 / 3) ** 1.2
    return (nits / _WHITE_NITS / _MOST_LIGHT * _CODES).astype(np.float32)


@cache
def _sdr_codes() -> NDArray[np.uint8]:
    light = np.linspace(0, _MOST_LIGHT, _CODES)
    excess = (light - _KNEE).clip(0) / (1 - _KNEE)
    squeezed = light.clip(max=_KNEE) + (1 - _KNEE) * excess / (1 + excess)
    return np.rint(255 * squeezed ** (1 / 2.4)).astype(np.uint8)
