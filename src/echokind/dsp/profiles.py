"""Range profiles freed of their gain and position, by eqs. 1-2 of the CNN-BERT paper. Cells lie on the last axis."""

import torch
from torch import Tensor

TINY = torch.finfo(torch.float32).tiny


def l2_normalise(profiles: Tensor) -> Tensor:
    """Eq. 1: scale each profile to unit energy. An empty profile stays empty."""
    scaled = profiles / profiles.abs().amax(-1, keepdim=True).clamp_min(TINY)  # or the squares may leave float32
    return scaled / scaled.square().sum(-1, keepdim=True).clamp_min(1).sqrt()


def centroid(profiles: Tensor) -> Tensor:
    """Eq. 2: the centre of gravity, in cells from 0, kept as an axis of one.

    It is linear, so a noise floor pulls it to the middle, and it is wrong for a target that wraps round the edge.
    """
    cells = torch.arange(profiles.shape[-1], device=profiles.device)
    return (profiles * cells).sum(-1, keepdim=True) / profiles.sum(-1, keepdim=True).clamp_min(TINY)


def centre(profiles: Tensor) -> Tensor:
    """Shift each profile cyclically, by whole cells, so that its centroid lands on cell `n_cells // 2`."""
    n_cells = profiles.shape[-1]
    first = centroid(profiles).round().long() + (n_cells - n_cells // 2)
    return profiles.gather(-1, (first + torch.arange(n_cells, device=profiles.device)) % n_cells)


def normalise_and_centre(profiles: Tensor) -> Tensor:
    """The paper's whole preprocessing. Autocast lowers none of its operations, so it stays in float32."""
    return centre(l2_normalise(profiles))
