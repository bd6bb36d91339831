"""RaPP's options."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta


@dataclass(frozen=True, slots=True)
class Settings:
    autoencoder: Literal["plain", "variational", "adversarial"] = "plain"
    scoring: Literal["blend", "nap", "sap", "reconstruction"] = "blend"
    window: Annotated[int, Meta(ge=1, le=1024)] = 32
    width: Annotated[int, Meta(ge=1, le=1024)] | None = None
    """Units in the first layer. None chooses by the number of inputs."""
    depth: Annotated[int, Meta(ge=1, le=16)] = 2
    steps: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None
    """Training steps. None chooses by the amount of data."""
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
