"""Checks a detector's options against the annotations of a dataclass.

`cuda_check` runs where msgspec is not installed, so it is imported only when options are read.
"""

import os
from dataclasses import fields
from math import inf
from typing import TYPE_CHECKING, Any, TypeVar, get_type_hints

import numpy as np

from offnominal_detectors.contract import Options

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

T = TypeVar("T", bound="DataclassInstance")
_TYPES = {"integer": "a whole number", "number": "a number", "boolean": "true or false", "string": "text"}
_BOUNDS = {"minimum": ">=", "exclusiveMinimum": ">", "maximum": "<=", "exclusiveMaximum": "<"}


def read_options(detector: str, kind: type[T], options: Options) -> T:
    """Raises ValueError, naming the option and what it may be."""
    import msgspec

    types = get_type_hints(kind, localns={"Meta": msgspec.Meta}, include_extras=True)
    known = [field.name for field in fields(kind)]
    if unknown := [name for name in options if name not in known]:
        raise ValueError(f'{detector} has no option "{unknown[0]}". Known: {", ".join(known)}')
    return kind(
        **{name: _checked(f"{detector}'s {name}", value, types[name]) for name, value in options.items()}
    )


def _checked(name: str, value: Any, kind: Any) -> Any:
    import msgspec

    # A grid search gives NumPy's numbers.
    plain = value.item() if isinstance(value, np.generic) else value
    try:
        return msgspec.convert(os.fspath(plain) if isinstance(plain, os.PathLike) else plain, kind)
    except msgspec.ValidationError:
        raise ValueError(f"{name} cannot be {value!r}. Use {_allowed(msgspec.json.schema(kind))}") from None


def _allowed(schema: dict[str, Any]) -> str:
    """A JSON schema in words. An option that may be None is simply left out."""
    schema = schema.get("anyOf", [schema])[0]
    if "enum" in schema:
        return f"one of: {', '.join(map(repr, schema['enum']))}"
    bounds = [f" {sign} {schema[key]}" for key, sign in _BOUNDS.items() if abs(schema.get(key, inf)) < 1e300]
    return _TYPES[schema["type"]] + " and".join(bounds)
