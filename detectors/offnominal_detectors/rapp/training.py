"""Trains the autoencoder. The only part of RaPP that imports torch."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np
import torch
from torch.nn.functional import softplus
from torch.optim.adam import adam

from offnominal_detectors.contract import Floats, Progress
from offnominal_detectors.rapp.network import Layers, activations
from offnominal_detectors.rapp.settings import Settings

BATCH = 128
LEARNING_RATE = 0.01
ADAM: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.99,
    "eps": 1e-8,
    "weight_decay": 0,
    "amsgrad": False,
    "maximize": False,
}
PRIOR_WEIGHT = 0.1
"""How hard the variational and adversarial kinds pull their codes towards a standard normal."""


def train(columns: Floats, settings: Settings, progress: Progress) -> tuple[Layers, Layers]:
    """The encoder and the decoder, as NumPy arrays."""
    random = torch.Generator().manual_seed(int(settings.seed))
    inputs = torch.tensor(columns.T, dtype=torch.float32)
    model = _Autoencoder(len(columns), settings, random)
    steps = settings.steps or int(np.clip(len(inputs) // 3, 120, 1000))
    weights = list(chain(*model.encoder, *model.decoder, *model.spread, *model.critic))
    # The class torch.optim.Adam imports the compiler, which takes longer than a whole fit. This does not.
    descend: Callable[..., None] = partial(
        adam,
        weights,
        exp_avgs=[torch.zeros_like(weight) for weight in weights],
        exp_avg_sqs=[torch.zeros_like(weight) for weight in weights],
        max_exp_avg_sqs=[],
        state_steps=[torch.zeros(()) for _ in weights],
        fused=True,
        **ADAM,
    )
    with torch.enable_grad():
        for step in range(steps):
            batch = inputs[torch.randint(len(inputs), (BATCH,), generator=random)].T
            gradients = torch.autograd.grad(model.loss(batch), weights)
            with torch.no_grad():
                descend(
                    grads=[each.contiguous() for each in gradients], lr=LEARNING_RATE * (1 - step / steps)
                )
            if step % 50 == 0:
                progress(step / steps)
    return _exported(model.encoder), _exported(model.decoder)


class _Autoencoder:
    def __init__(self, features: int, settings: Settings, random: torch.Generator) -> None:
        width = settings.width or int(np.clip(2 * features, 16, 128))
        code = max(1, min(features, width) // 2)
        hidden = np.linspace(width, code, settings.depth).round().astype(int).tolist()[:-1]
        sizes = [features, *hidden, code]
        self._random = random
        self.encoder = self._layers(sizes)
        self.decoder = self._layers(sizes[::-1])
        self.spread = self._layers(sizes[-2:]) if settings.autoencoder == "variational" else []
        self.critic = self._layers([code, 32, 1]) if settings.autoencoder == "adversarial" else []

    def loss(self, batch: torch.Tensor) -> torch.Tensor:
        *_, before_code, code = batch, *activations(self.encoder, batch)
        penalty = torch.zeros(())
        if self.spread:
            log_variance = activations(self.spread, before_code)[-1].clip(-12, 4)
            penalty = (code.square() + log_variance.exp() - log_variance - 1).sum(dim=0).mean() / 2
            code = code + (log_variance / 2).exp() * self._noise(code)
        if self.critic:
            penalty = self._contest(code)
        rebuilt = activations(self.decoder, code)[-1]
        loss: torch.Tensor = (rebuilt - batch).square().sum(dim=0).mean() + PRIOR_WEIGHT * penalty
        return loss

    def _contest(self, code: torch.Tensor) -> torch.Tensor:
        """Both players' losses in one sum: each term reaches only its own player's weights."""
        on_prior = activations(self.critic, self._noise(code))[-1]
        on_code = activations(self.critic, code.detach())[-1]
        frozen = [(weight.detach(), bias.detach()) for weight, bias in self.critic]
        fooled = activations(frozen, code)[-1]
        return (softplus(-on_prior) + softplus(on_code) + softplus(-fooled)).mean()

    def _noise(self, like: torch.Tensor) -> torch.Tensor:
        return torch.randn(like.shape, generator=self._random)

    def _layers(self, sizes: Sequence[int]) -> Layers:
        layers = []
        for before, after in pairwise(sizes):
            weight = torch.randn(after, before, generator=self._random) / (2 * before) ** 0.5
            bias = torch.randn(after, 1, generator=self._random) / 3
            layers.append((weight.requires_grad_(), bias.requires_grad_()))
        return layers


def _exported(layers: Layers) -> Layers:
    return [(weight.detach().double().numpy(), bias.detach().double().numpy()) for weight, bias in layers]
