"""The pretrained networks, cut off after the last layer that is used. Weights keep their published names.

Each takes images (n, 3, h, w), scaled as for ImageNet, and gives features (n, rows, columns, features).
"""

import torch
from torch import Tensor, nn
from torch.nn import functional


class _Block(nn.Module):
    def __init__(self, before: int, width: int) -> None:
        super().__init__()
        stride = width // before
        self.conv1 = nn.Conv2d(before, width, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(width)
        shortcut = [nn.Conv2d(before, width, 1, stride, bias=False), nn.BatchNorm2d(width)]
        self.downsample = nn.Sequential(*shortcut if stride > 1 else [])

    def forward(self, x: Tensor) -> Tensor:
        y = functional.relu(self.bn1(self.conv1(x)))
        return functional.relu(self.downsample(x) + self.bn2(self.conv2(y)))


class ResNet(nn.Module):
    """He et al., CVPR 2016: stages 2 and 3, with a patch for each 8 pixels."""

    def __init__(self, *depths: int) -> None:
        """`depths` are the blocks in each stage."""
        super().__init__()

        def stage(depth: int, before: int, width: int) -> nn.Sequential:
            return nn.Sequential(_Block(before, width), *(_Block(width, width) for _ in range(depth - 1)))

        self.conv1 = nn.Conv2d(3, 64, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = stage(depths[0], 64, 64)
        self.layer2 = stage(depths[1], 64, 128)
        self.layer3 = stage(depths[2], 128, 256)

    def forward(self, images: Tensor) -> Tensor:
        x = functional.max_pool2d(functional.relu(self.bn1(self.conv1(images))), 3, stride=2, padding=1)
        second = self.layer2(self.layer1(x))
        third = functional.interpolate(_smooth(self.layer3(second)), scale_factor=2, mode="bilinear")
        return torch.cat([_smooth(second), third], 1).permute(0, 2, 3, 1)


def _smooth(x: Tensor) -> Tensor:
    """The mean over 3 × 3. Padding counts as zero, which damps the artefacts along the border."""
    return functional.avg_pool2d(x, 3, stride=1, padding=1)


_WIDTH, _HEADS, _CELL, _TRAINED_GRID = 384, 6, 14, 37


def _group(**parts: nn.Module) -> nn.ModuleDict:
    return nn.ModuleDict(parts)


class _Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        projections = {name: nn.Linear(_WIDTH, _WIDTH) for name in ("query", "key", "value")}
        self.norm1, self.norm2 = nn.LayerNorm(_WIDTH, 1e-6), nn.LayerNorm(_WIDTH, 1e-6)
        self.attention = _group(
            attention=_group(**projections), output=_group(dense=nn.Linear(_WIDTH, _WIDTH))
        )
        self.mlp = _group(fc1=nn.Linear(_WIDTH, 4 * _WIDTH), fc2=nn.Linear(4 * _WIDTH, _WIDTH))
        self.layer_scale1 = nn.ParameterDict({"lambda1": torch.ones(_WIDTH)})
        self.layer_scale2 = nn.ParameterDict({"lambda1": torch.ones(_WIDTH)})

    def forward(self, tokens: Tensor) -> Tensor:
        normed = self.norm1(tokens)
        query, key, value = (
            projection(normed).unflatten(2, (_HEADS, -1)).transpose(1, 2)
            for projection in self.attention["attention"].children()
        )
        attended = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        tokens = tokens + self.layer_scale1["lambda1"] * self.get_submodule("attention.output.dense")(
            attended
        )
        hidden = functional.gelu(self.mlp["fc1"](self.norm2(tokens)))
        result: Tensor = tokens + self.layer_scale2["lambda1"] * self.mlp["fc2"](hidden)
        return result


class _Embeddings(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cls_token = nn.Parameter(torch.zeros(1, 1, _WIDTH))
        self.position_embeddings = nn.Parameter(torch.zeros(1, 1 + _TRAINED_GRID**2, _WIDTH))
        self.patch_embeddings = _group(projection=nn.Conv2d(3, _WIDTH, _CELL, _CELL))

    def forward(self, images: Tensor) -> Tensor:
        cells: Tensor = self.patch_embeddings["projection"](images)
        trained = self.position_embeddings[:, 1:].transpose(1, 2).unflatten(2, (_TRAINED_GRID, -1))
        placed = cells + functional.interpolate(trained, cells.shape[2:], mode="bicubic")
        first = (self.cls_token + self.position_embeddings[:, :1]).expand(images.shape[0], -1, -1)
        return torch.cat([first, placed.flatten(2).transpose(1, 2)], 1)


class DinoV2(nn.Module):
    """DINOv2-small (Oquab et al., TMLR 2024): the tokens of these layers, with a patch for each 14 pixels."""

    def __init__(self, *layers: int) -> None:
        super().__init__()
        self._layers, self.embeddings = layers, _Embeddings()
        self.encoder = _group(layer=nn.ModuleList(_Layer() for _ in range(max(layers))))

    def forward(self, images: Tensor) -> Tensor:
        tokens, kept = self.embeddings(images), []
        for number, layer in enumerate(self.encoder["layer"].children(), 1):
            tokens = layer(tokens)
            if number in self._layers:
                kept.append(functional.layer_norm(tokens[:, 1:], [_WIDTH]))
        grid: Tensor = torch.cat(kept, 2).unflatten(1, (images.shape[2] // _CELL, images.shape[3] // _CELL))
        return grid
