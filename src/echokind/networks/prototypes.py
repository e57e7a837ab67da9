"""A bank of prototypes, and the kernel classifier that is solved on it in closed form."""

import torch
from torch import Tensor, nn


class Prototypes(nn.Module):
    """Distances from features to a capped bank. Each prototype is a mean over several samples, never a recording.

    The first `len(labels)` prototypes stand for known targets as they were recorded, and the distance to the nearest
    of those measures novelty. The rest cover augmented signals and outliers. With a `reach`, features are a profile,
    and each distance is the least over cyclic shifts of up to that many cells.
    """

    centre: Tensor
    scale: Tensor
    bank: Tensor
    labels: Tensor
    weights: Tensor

    def __init__(self, reach: int = 0) -> None:
        super().__init__()
        self.reach = reach
        for name in ("centre", "scale", "bank", "labels", "weights"):
            self.register_buffer(name, torch.empty(0))  # fitting or loading gives them their sizes

    def variants(self, features: Tensor) -> Tensor:
        """Standardised features (batch, shifts, values), in units where two samples lie about 1 apart."""
        shifted = [features.roll(shift, 1) if shift else features for shift in range(-self.reach, self.reach + 1)]
        return (torch.stack(shifted, 1) - self.centre) / self.scale

    @staticmethod
    def squared_distances(variants: Tensor, points: Tensor) -> Tensor:
        """(batch, shifts, points), as one matrix product."""
        norms, point_norms = variants.square().sum(2, keepdim=True), points.square().sum(1, keepdim=True)
        left = torch.cat([variants, norms, torch.ones_like(norms)], 2)
        return left @ torch.cat([-2 * points, torch.ones_like(point_norms), point_norms], 1).T

    def distances(self, features: Tensor) -> Tensor:
        squared = self.squared_distances(self.variants(features), self.bank)
        # The offset keeps the root smooth at zero, where it would magnify rounding.
        return ((squared.amin(1) if self.reach else squared[:, 0]).relu() + 1e-3).sqrt()

    @staticmethod
    def kernel(distances: Tensor) -> Tensor:
        """Laplace's kernel, which follows near neighbours closely and needs no tuning of its width."""
        return torch.exp(-distances)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Scores (batch, outputs) that approach 1 for the right class, and the log distance to the nearest known."""
        distances = self.distances(features)
        return self.kernel(distances) @ self.weights, distances[:, : self.labels.shape[0]].amin(1).log()
