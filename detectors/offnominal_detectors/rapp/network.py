"""The autoencoder's forward pass, over operations that NumPy and torch share. Inputs are columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from offnominal_detectors.contract import Floats

Tensor = Any
"""A NumPy array or a torch tensor."""
Layers = Sequence[tuple[Tensor, Tensor]]
BEND = 0.7
"""x + BEND·|x| is a leaky ReLU, up to a factor that the next layer absorbs."""


def activations(layers: Layers, x: Tensor) -> list[Tensor]:
    """What each layer puts out. The last is linear."""
    outputs = []
    for index, (weight, bias) in enumerate(layers, start=1):
        x = weight @ x
        x += bias
        if index < len(layers):
            x = x + BEND * abs(x)
        outputs.append(x)
    return outputs


def pathway(encoder: Layers, decoder: Layers, x: Floats) -> Floats:
    """The paper's d(x): how an input and its reconstruction differ, as they stand and after each layer."""
    hidden = activations(encoder, x)
    rebuilt = activations(decoder, hidden[-1])[-1]
    differences: Floats = np.concatenate([x, *hidden])
    differences -= np.concatenate([rebuilt, *activations(encoder, rebuilt)])
    return differences
