"""The default model's small networks. Both pool over the whole signal, so any length gives features of one size."""

import torch
from torch import Tensor, nn


def convolution(n_in: int, n_out: int, kernel: tuple[int, int], stride: tuple[int, int] = (1, 1)) -> nn.Module:
    padding = (kernel[0] // 2, kernel[1] // 2)
    return nn.Sequential(
        nn.Conv2d(n_in, n_out, kernel, stride, padding, bias=False), nn.BatchNorm2d(n_out), nn.ReLU(inplace=True)
    )


class PooledNetwork(nn.Module):
    """Convolutions over an image (batch, channels, rows, columns), then its mean over rows, pooled over columns."""

    def __init__(self, layers: list[nn.Module], width: int, n_outputs: int) -> None:
        super().__init__()
        self.layers, self.head = nn.Sequential(*layers), nn.Linear(2 * width, n_outputs)

    def image(self, view: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, view: Tensor) -> tuple[Tensor, Tensor]:
        image = self.image(view)
        if not torch.compiler.is_exporting():
            image = image.contiguous(memory_format=torch.channels_last)  # twice as fast on a CPU
        maps = self.layers(image)
        columns = (maps.mean(2) if maps.shape[2] > 1 else maps.squeeze(2)).float()
        features = torch.cat([columns.mean(2), columns.amax(2)], 1)
        return self.head(features), features


class ProfileNetwork(PooledNetwork):
    """On an aligned profile, seen both compressed and logarithmic. It strides further over a long one."""

    def __init__(self, n_outputs: int, n_cells: int) -> None:
        sizes = [(2, 32, 2 if n_cells > 192 else 1), (32, 48, 2), (48, 64, 2), (64, 64, 1), (64, 96, 2)]
        super().__init__([convolution(n_in, n_out, (1, 5), (1, step)) for n_in, n_out, step in sizes], 96, n_outputs)

    def image(self, view: Tensor) -> Tensor:
        if self.training:  # no centroid is exact
            view = view.roll(int(torch.randint(-4, 5, ())), 1)
        return torch.stack([(view + 0.05).log(), view.sqrt() - 1], 1)[:, :, None]


class DopplerNetwork(PooledNetwork):
    """On power (batch, bins, frames). It strides further over a larger picture, which bounds its cost."""

    def __init__(self, n_outputs: int, n_bins: int, n_frames: int) -> None:
        across = [2 if n_frames >= least else 1 for least in (48, 24, 12)]
        layers = [
            convolution(3, 16, (3, 3), (2 if n_bins * n_frames > 1024 else 1, across[0])),
            convolution(16, 32, (3, 3), (2, across[1])),
            convolution(32, 32, (3, 3)),
            convolution(32, 64, (3, 3), (2, across[2])),
            convolution(64, 64, (3, 3)),
        ]
        super().__init__(layers, 64, n_outputs)

    def image(self, view: Tensor) -> Tensor:
        shares = view / view.mean(1, keepdim=True)
        level = (shares + 1e-5).log()
        doppler = torch.linspace(-1, 1, view.shape[1], device=view.device)[:, None].expand_as(view)
        return torch.stack([(level - level.mean(1, keepdim=True)) / 2.5, shares.sqrt().sqrt() - 0.5, doppler], 1)
