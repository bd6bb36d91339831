"""RaPP's options."""

from dataclasses import dataclass, fields
from numbers import Integral

from offnominal_detectors.contract import Options

CHOICES = {
    "autoencoder": ("plain", "variational", "adversarial"),
    "scoring": ("blend", "nap", "sap", "reconstruction"),
}
RANGES = {
    "window": (1, 1024),
    "width": (1, 1024),
    "depth": (1, 16),
    "steps": (1, 1_000_000),
    "seed": (0, 2**32 - 1),
}


@dataclass(frozen=True, slots=True)
class Settings:
    autoencoder: str = "plain"
    scoring: str = "blend"
    window: int = 32
    width: int | None = None
    """Units in the first layer. None chooses by the number of inputs."""
    depth: int = 2
    steps: int | None = None
    """Training steps. None chooses by the amount of data."""
    seed: int = 0

    @classmethod
    def read(cls, options: Options) -> "Settings":
        known = [field.name for field in fields(cls)]
        for name, value in options.items():
            if name not in known:
                raise ValueError(f'rapp has no option "{name}". It has: {", ".join(known)}')
            _check(name, value)
        return cls(**options)


def _check(name: str, value: object) -> None:
    if name in CHOICES:
        if value not in CHOICES[name]:
            raise ValueError(f'rapp option "{name}" is {value!r}. Use one of: {", ".join(CHOICES[name])}')
        return
    low, high = RANGES[name]
    if not (isinstance(value, Integral) and low <= int(value) <= high):
        raise ValueError(f'rapp option "{name}" is {value!r}. Use a whole number from {low} to {high}')
