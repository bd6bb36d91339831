"""Zstandard, with a checksum. It stands apart from `packing` so that intake never imports NumPy."""

import zstandard
from msgspec import DecodeError

_ARRAYS = zstandard.ZstdCompressionParameters.from_level(1, write_checksum=True)
PAYLOADS = zstandard.ZstdCompressionParameters.from_level(1, write_checksum=True, hash_log=9, min_match=7)
"""Payloads repeat long keys, close together, and a small table finds those soonest."""


def compress(body: bytes, tuning: zstandard.ZstdCompressionParameters = _ARRAYS) -> bytes:
    return zstandard.ZstdCompressor(compression_params=tuning).compress(body)


def decompress(body: bytes) -> bytes:
    """Raises DecodeError for damage, as unpacking does."""
    try:
        return zstandard.decompress(body)
    except (zstandard.ZstdError, MemoryError) as error:
        raise DecodeError(str(error)) from error
