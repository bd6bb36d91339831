"""Checks a detector's options against the annotations of a dataclass."""

import os
from collections.abc import Collection
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin, get_type_hints

import msgspec
import numpy as np

from offnominal_detectors.contract import Options

T = TypeVar("T")
Seed = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]


def read_options(kind: type[T], options: Options) -> T:
    """Raises ValueError, naming the option and what it may be."""
    types = get_type_hints(kind, include_extras=True)
    refuse_unknown(options, types)
    return kind(**{name: _checked(name, value, types[name]) for name, value in options.items()})


def refuse_unknown(options: Options, known: Collection[str]) -> None:
    if unknown := [name for name in options if name not in known]:
        raise ValueError(f'there is no option "{unknown[0]}". Known: {", ".join(known)}')


def _checked(name: str, value: Any, kind: Any) -> Any:
    # A grid search gives NumPy's numbers.
    plain = value.item() if isinstance(value, np.generic) else value
    try:
        return msgspec.convert(os.fspath(plain) if isinstance(plain, os.PathLike) else plain, kind)
    except msgspec.ValidationError as error:
        is_choice = get_origin(kind) is Literal
        advice = f"Use one of: {', '.join(map(repr, get_args(kind)))}" if is_choice else error
        raise ValueError(f"{name} cannot be {value!r}. {advice}") from None
