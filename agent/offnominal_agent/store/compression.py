"""Zstandard, with a checksum. It stands apart from `packing` so that intake never imports NumPy."""

import zstandard
from msgspec import DecodeError


def compress(body: bytes) -> bytes:
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(body)


def decompress(body: bytes) -> bytes:
    """Raises DecodeError for damage, as unpacking does."""
    try:
        return zstandard.decompress(body)
    except (zstandard.ZstdError, MemoryError) as error:
        raise DecodeError(str(error)) from error
