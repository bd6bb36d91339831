"""The networks that name a frame's transform."""

from torch import Tensor, nn
from torch.nn import functional

from offnominal_detectors.geotrans.transforms import TRANSFORMS


def _conv(before: int, width: int, stride: int = 1, kernel: int = 3) -> nn.Conv2d:
    return nn.Conv2d(before, width, kernel, stride, padding=kernel // 2, bias=False)


class SmallNetwork(nn.Module):
    def __init__(self, channels: int, side: int) -> None:
        super().__init__()
        self.conv0, self.norm0 = _conv(channels, 16, 2), nn.BatchNorm2d(16)
        self.conv1, self.norm1 = _conv(16, 32, 2), nn.BatchNorm2d(32)
        self.conv2, self.norm2 = _conv(32, 64), nn.BatchNorm2d(64)
        self.conv3, self.norm3 = _conv(64, 64, 2), nn.BatchNorm2d(64)
        self.hidden, self.norm = nn.Linear(64 * (-(-side // 8)) ** 2, 128), nn.BatchNorm1d(128)
        self.classifier = nn.Linear(128, TRANSFORMS)

    def forward(self, x: Tensor) -> Tensor:
        x = functional.relu(self.norm0(self.conv0(x)))
        x = functional.relu(self.norm1(self.conv1(x)))
        x = functional.relu(self.norm2(self.conv2(x)))
        x = functional.relu(self.norm3(self.conv3(x)))
        logits: Tensor = self.classifier(functional.relu(self.norm(self.hidden(x.flatten(1)))))
        return logits


class _WideBlock(nn.Module):
    def __init__(self, before: int, width: int, stride: int) -> None:
        super().__init__()
        self.norm1, self.conv1 = nn.BatchNorm2d(before), _conv(before, width, stride)
        self.norm2, self.conv2 = nn.BatchNorm2d(width), _conv(width, width)
        self.shortcut = _conv(before, width, stride, kernel=1)

    def forward(self, x: Tensor) -> Tensor:
        x = functional.relu(self.norm1(x))
        result: Tensor = self.shortcut(x) + self.conv2(functional.relu(self.norm2(self.conv1(x))))
        return result


class WideNetwork(nn.Module):
    """Wide ResNet 10-4 (Zagoruyko and Komodakis, 2016)."""

    def __init__(self, channels: int, side: int) -> None:
        super().__init__()
        self.stem = _conv(channels, 16)
        self.block0 = _WideBlock(16, 64, 1)
        self.block1 = _WideBlock(64, 128, 2)
        self.block2 = _WideBlock(128, 256, 2)
        self.norm = nn.BatchNorm2d(256)
        self.classifier = nn.Linear(256, TRANSFORMS)

    def forward(self, x: Tensor) -> Tensor:
        x = self.block2(self.block1(self.block0(self.stem(x))))
        logits: Tensor = self.classifier(functional.relu(self.norm(x)).mean((2, 3)))
        return logits
