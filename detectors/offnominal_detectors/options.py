"""Checks a detector's options against the annotations of a dataclass.

`cuda_check` runs where msgspec is not installed, so it is imported only when options are read.
"""

import os
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

from offnominal_detectors.contract import Options

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

T = TypeVar("T", bound="DataclassInstance")


def read_options(kind: type[T], options: Options) -> T:
    """Raises ValueError, naming the option and what it may be."""
    import msgspec

    types = get_type_hints(kind, localns={"Meta": msgspec.Meta}, include_extras=True)
    known = [field.name for field in fields(kind)]
    if unknown := [name for name in options if name not in known]:
        raise ValueError(f'there is no option "{unknown[0]}". Known: {", ".join(known)}')
    return kind(**{name: _checked(name, value, types[name]) for name, value in options.items()})


def _checked(name: str, value: Any, kind: Any) -> Any:
    import msgspec

    # A grid search gives NumPy's numbers.
    plain = value.item() if isinstance(value, np.generic) else value
    try:
        return msgspec.convert(os.fspath(plain) if isinstance(plain, os.PathLike) else plain, kind)
    except msgspec.ValidationError as error:
        is_choice = get_origin(kind) is Literal
        advice = f"Use one of: {', '.join(map(repr, get_args(kind)))}" if is_choice else error
        raise ValueError(f"{name} cannot be {value!r}. {advice}") from None
