"""Fitting a bank of prototypes and its kernel classifier, without gradients."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from echokind.networks.prototypes import Neighbours, Prototypes, Ridge

OWN_SHARE = 0.6  # of a prototype; its two nearest neighbours make up the rest
N_SPACED = 8
RIDGE = 4e-5
BATCH = 1024


@dataclass(frozen=True)
class Pool:
    """One member's features of training windows, as recorded and augmented."""

    blocks: list[Tensor]
    targets: Tensor
    rows: np.ndarray  # the window that each comes from
    typical: Tensor  # of a known target, and with no noise added

    def where(self, keep: np.ndarray) -> "Pool":
        mask = torch.from_numpy(keep)
        return Pool([block[mask] for block in self.blocks], self.targets[mask], self.rows[keep], self.typical[mask])


def fit_head(head: Prototypes, pool: Pool, n_outputs: int, sizes: tuple[int, int], earlier: Prototypes | None) -> None:
    """Give `head` at most `sizes` typical and other prototypes, and solve its weights.

    An `earlier` head's prototypes stand in for the recordings that it was trained on, and its scale is kept.
    """
    features, targets, typical = torch.cat(pool.blocks, 1), pool.targets, pool.typical
    if earlier is None:
        head.centre, head.scale = _standardisation([block[typical] for block in pool.blocks])
    else:
        head.centre, head.scale = earlier.centre.cpu(), earlier.scale.cpu()
    anchors = _spread_over_classes(targets, typical, sizes[0])
    others = torch.nonzero(~typical)[:, 0]
    others = others[torch.randperm(len(others))[: sizes[1]]]
    banks = [_averaged(head, features, pool, chosen) for chosen in (anchors, others) if len(chosen)]
    head.labels = targets[anchors]
    if earlier is not None:
        kept = torch.randperm(len(earlier.labels))[: sizes[0]]
        remembered, labels = earlier.bank.cpu()[kept], earlier.labels.cpu()[kept]
        banks.insert(0, remembered)
        head.labels = torch.cat([labels, head.labels])
        features, targets = torch.cat([remembered * head.scale + head.centre, features]), torch.cat([labels, targets])
    head.bank = torch.cat(banks)
    if isinstance(head, Ridge):
        head.weights = _solve(head, features, targets, n_outputs)
    elif isinstance(head, Neighbours):
        votes = nn.functional.one_hot(torch.cat([head.labels, pool.targets[others]]), n_outputs)
        head.weights = torch.cat([votes, _log_spacing(head)[:, None]], 1)


def _standardisation(blocks: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Give each block an equal say. Scaling value by value, or whitening, would magnify what differs between groups."""
    variances = [block.var(0, correction=0).sum().clamp_min(1e-4).expand(block.shape[1]) for block in blocks]
    return torch.cat(blocks, 1).mean(0), (2 * len(blocks) * torch.cat(variances)).sqrt()


def _spread_over_classes(targets: Tensor, eligible: Tensor, most: int) -> Tensor:
    """The first eligible entries of each class, taking the classes in turn. Pools start with unaltered windows."""
    indices = torch.nonzero(eligible)[:, 0]
    place_in_class = nn.functional.one_hot(targets[indices]).cumsum(0).gather(1, targets[indices, None])[:, 0]
    return indices[place_in_class.argsort(stable=True)[:most]]


def _averaged(head: Prototypes, features: Tensor, pool: Pool, anchors: Tensor) -> Tensor:
    """Each anchor's mean with its nearest neighbours of the same class, from other windows, shifted to match it."""
    rows, prototypes = torch.from_numpy(pool.rows), torch.empty(len(anchors), features.shape[1])
    for target in pool.targets[anchors].unique():
        places = torch.nonzero(pool.targets[anchors] == target)[:, 0]
        candidates = torch.nonzero((pool.targets == target) & (pool.typical == pool.typical[anchors[0]]))[:, 0]
        variants = head.variants(features[candidates])
        for part in places.split(256):
            own = head.variants(features[anchors[part]])[:, head.reach]
            squared, shifts = head.squared_distances(variants, own).min(1)
            squared += 1e3 * (rows[candidates, None] == rows[anchors[part]])
            nearest = squared.topk(min(2, len(candidates)), dim=0, largest=False).indices
            prototypes[part] = variants[nearest, shifts.gather(0, nearest)].mean(0).lerp(own, OWN_SHARE)
    return prototypes


def _log_spacing(head: Prototypes) -> Tensor:
    """How far each known prototype lies from its nearest few. The others are given the usual figure."""
    n_known = len(head.labels)
    nearest = [
        head.to_bank(part)[:, :n_known].topk(min(N_SPACED + 1, n_known), largest=False).values[:, 1:]
        for part in (head.bank[:n_known] * head.scale + head.centre).split(BATCH)
    ]
    spacing = torch.cat(nearest).mean(1).log() / 2
    return torch.cat([spacing, spacing.median().expand(len(head.bank) - n_known)])


def _solve(head: Ridge, features: Tensor, targets: Tensor, n_outputs: int) -> Tensor:
    """Kernel ridge regression onto the classes, equally weighed, from sums taken batch by batch."""
    counts = targets.bincount(minlength=n_outputs)
    roots = (counts[targets] * counts.count_nonzero()).double().rsqrt()[:, None]
    bank = head.bank * head.scale + head.centre
    gram = RIDGE * torch.cat([head.kernel(head.to_bank(part)) for part in bank.split(BATCH)]).double()
    gram = (gram + gram.T) / 2 + 0.02 * RIDGE * torch.eye(len(bank))
    sums = torch.zeros(len(bank), n_outputs, dtype=torch.float64)
    for part, part_targets, part_roots in zip(*(each.split(BATCH) for each in (features, targets, roots)), strict=True):
        kernel = head.kernel(head.to_bank(part)) * part_roots
        gram.addmm_(kernel.T, kernel)
        sums.addmm_(kernel.T, nn.functional.one_hot(part_targets, n_outputs) * part_roots)
    return torch.linalg.solve(gram, sums).float()
