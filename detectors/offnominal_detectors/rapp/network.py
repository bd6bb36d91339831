"""The autoencoder's forward pass, over operations that NumPy and torch share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from offnominal_detectors.contract import Floats

Tensor = Any
"""A NumPy array or a torch tensor."""
Layers = Sequence[tuple[Tensor, Tensor]]
LEAK = 0.2


def activations(layers: Layers, x: Tensor) -> list[Tensor]:
    """What each layer puts out. All but the last end in a leaky ReLU."""
    outputs = []
    for index, (weight, bias) in enumerate(layers, start=1):
        x = x @ weight
        x += bias
        if index < len(layers):
            x = LEAK * x + (1 - LEAK) * x.clip(0)
        outputs.append(x)
    return outputs


def pathway(encoder: Layers, decoder: Layers, x: Floats) -> Floats:
    """The paper's d(x): how an input and its reconstruction differ, as they stand and after each layer."""
    hidden = activations(encoder, x)
    rebuilt = activations(decoder, hidden[-1])[-1]
    differences: Floats = np.concatenate([x, *hidden], axis=1)
    differences -= np.concatenate([rebuilt, *activations(encoder, rebuilt)], axis=1)
    return differences
