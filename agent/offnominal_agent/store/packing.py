"""MessagePack for values that hold NumPy arrays."""

import math
from typing import Any, TypeVar

import numpy as np
from msgspec import msgpack

T = TypeVar("T")


def pack(value: object) -> bytes:
    return _ENCODER.encode(value)


def unpack(body: bytes, kind: type[T]) -> T:
    return msgpack.decode(body, type=kind, dec_hook=_to_array)


def _from_array(array: Any) -> tuple[str, tuple[int, ...], bytes]:
    return array.dtype.str, array.shape, array.tobytes()


def _to_array(kind: type, packed: Any) -> Any:
    dtype, shape, body = packed
    return np.frombuffer(body, dtype, math.prod(shape)).reshape(shape).copy()


_ENCODER = msgpack.Encoder(enc_hook=_from_array)
