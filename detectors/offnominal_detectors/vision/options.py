"""Reading a detector's options, which are its estimator's parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Self

from offnominal_detectors.contract import Options


@dataclass(kw_only=True, eq=False, repr=False)
class ImageOptions:
    """The options of every image detector."""

    contamination: float = 0.05
    """The share of unseen normal frames that the estimator's `predict` flags. Monitors set their own."""
    device: str = "auto"
    random_state: int = 0

    @classmethod
    def read(cls, options: Options) -> Self:
        known = sorted(field.name for field in fields(cls))
        for name in options:
            if name not in known:
                raise ValueError(f'there is no option "{name}". Known: {", ".join(known)}')
        result = cls(**options)
        result.check()
        return result

    def check(self) -> None:
        self._check_whole("random_state", 0, 2**32 - 1)
        if not (isinstance(self.contamination, Real) and 0 <= self.contamination <= 0.5):
            raise ValueError(f"contamination must be a number from 0 to 0.5, not {self.contamination!r}")

    def _check_whole(self, name: str, least: int, most: int) -> None:
        value = getattr(self, name)
        if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
            raise ValueError(f"{name} must be a whole number from {least} to {most}, not {value!r}")

    def _check_choice(self, name: str, choices: Sequence[object]) -> None:
        value = getattr(self, name)
        if value not in choices:
            raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
