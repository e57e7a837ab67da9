"""A bank of prototypes, and two classifiers on it that need no gradients."""

import torch
from torch import Tensor, nn

from echokind.networks.products import linear


def _lift(points: Tensor) -> Tensor:
    """(points, values + 2): the form in which squared distances to the points are one matrix product."""
    norms = points.square().sum(1, keepdim=True)
    return torch.cat([-2 * points, torch.ones_like(norms), norms], 1)


def _to_lifted(variants: Tensor, lifted: Tensor) -> Tensor:
    norms = variants.square().sum(2, keepdim=True)
    return linear(torch.cat([variants, norms, torch.ones_like(norms)], 2), lifted)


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
    other_labels: Tensor
    weights: Tensor
    lifted: Tensor  # the bank as `_lift` gives it

    def __init__(self, reach: int = 0) -> None:
        super().__init__()
        self.reach = reach
        for name in ("centre", "scale", "bank", "labels", "other_labels", "weights"):
            self.register_buffer(name, torch.empty(0))  # fitting or loading gives them their sizes
        self.register_buffer("lifted", torch.empty(0), persistent=False)

    def set_bank(self, bank: Tensor) -> None:
        self.bank, self.lifted = bank, _lift(bank)

    def variants(self, features: Tensor) -> Tensor:
        """Standardised features (batch, shifts, values), in units where two samples lie about 1 apart."""
        shifted = [features.roll(shift, 1) if shift else features for shift in range(-self.reach, self.reach + 1)]
        return (torch.stack(shifted, 1) - self.centre) / self.scale

    def bank_as_features(self) -> Tensor:
        """The prototypes with their standardisation undone."""
        return self.bank * self.scale + self.centre

    @staticmethod
    def squared_distances(variants: Tensor, points: Tensor) -> Tensor:
        """(batch, shifts, points)."""
        return _to_lifted(variants, _lift(points))

    def to_bank(self, features: Tensor) -> Tensor:
        """Squared distances (batch, prototypes). A small offset keeps rounding from mattering near zero."""
        squared = _to_lifted(self.variants(features), self.lifted)
        return (squared.amin(1) if self.reach else squared[:, 0]) + 2e-3

    def nearest(self, squared: Tensor) -> Tensor:
        """The log distance to the nearest known prototype."""
        return squared[:, : self.labels.shape[0]].amin(1).log() / 2


class Ridge(Prototypes):
    """Kernel ridge regression, with Laplace's kernel, whose width needs no tuning."""

    @staticmethod
    def kernel(squared: Tensor) -> Tensor:
        return torch.exp(-squared.abs().sqrt())

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Scores (batch, outputs), about 1 higher for a sure class, and novelty (batch,) as a log distance."""
        squared = self.to_bank(features)
        return self.kernel(squared) @ self.weights, self.nearest(squared)


class Neighbours(Prototypes):
    """A vote that the nearest few prototypes decide. It suits classes that look different from every aspect.

    A weak echo is far from everything, so novelty sets its distance against two others: the spacing of the prototypes
    round it, which is the last column of `weights`, and its distance to the second class.
    """

    POWER = 28  # votes fall with this power of the distance

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        squared = self.to_bank(features)
        sums = (-self.POWER / 2 * squared.abs().log()).softmax(1) @ self.weights
        log_votes, log_spacing, nearest = sums[:, :-1].clamp_min(1e-8).log(), sums[:, -1], self.nearest(squared)
        second = nearest - log_votes[:, :-1].topk(2).values.diff()[:, 0] / self.POWER
        return log_votes / 10, 1.5 * (nearest - 0.4 * log_spacing - 0.4 * second)
