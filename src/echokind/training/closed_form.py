"""Fitting a bank of prototypes and its kernel classifier, without gradients."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from echokind.networks.prototypes import Neighbours, Prototypes, Ridge
from echokind.training.examples import class_by_class

OWN_SHARE = 0.6  # of a prototype; its two nearest neighbours make up the rest
N_SPACED = 8
RIDGE = 4e-5
BATCH = 1024

Lot = tuple[Tensor, Tensor]  # prototypes and their labels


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


def fit_head(head: Prototypes, pool: Pool, n_outputs: int, sizes: tuple[int, int]) -> None:
    """Give `head` at most `sizes` typical and other prototypes, and solve its weights."""
    head.centre, head.scale = _standardisation([block[pool.typical] for block in pool.blocks])
    features = torch.cat(pool.blocks, 1)
    _fill(head, _prototypes(head, features, pool, sizes))
    _weigh(head, (features, pool.targets, pool.typical), n_outputs)


def extend_head(head: Prototypes, earlier: Prototypes, pool: Pool, n_outputs: int, sizes: tuple[int, int]) -> None:
    """The same when fine-tuning: the `earlier` prototypes stand in for their recordings, and their scale is kept."""
    head.centre, head.scale = earlier.centre.cpu(), earlier.scale.cpu()
    old_banks = earlier.bank.cpu().tensor_split([len(earlier.labels)])
    old = zip(old_banks, (earlier.labels.cpu(), earlier.other_labels.cpu()), strict=True)
    new = _prototypes(head, torch.cat(pool.blocks, 1), pool, sizes)
    _fill(head, [_mixed(*lots) for lots in zip(new, old, sizes, strict=True)])
    # Old and new must be known alike, or the new would claim all that lies between.
    targets, typical = torch.cat([head.labels, head.other_labels]), torch.arange(len(head.bank)) < len(head.labels)
    _weigh(head, (head.bank_as_features(), targets, typical), n_outputs)


def _prototypes(head: Prototypes, features: Tensor, pool: Pool, sizes: tuple[int, int]) -> list[Lot]:
    """The typical lot, and then the other."""
    eligible = zip((pool.typical, ~pool.typical), sizes, strict=True)
    anchors = [_spread_over_classes(pool.targets, among, most) for among, most in eligible]
    return [(_averaged(head, features, pool, each), pool.targets[each]) for each in anchors]


def _mixed(new: Lot, old: Lot, most: int) -> Lot:
    bank, labels = (torch.cat(parts) for parts in zip(new, old, strict=True))
    order = torch.randperm(len(labels))
    kept = order[class_by_class(labels[order].numpy())[:most]]
    return bank[kept], labels[kept]


def _fill(head: Prototypes, lots: list[Lot]) -> None:
    banks, (head.labels, head.other_labels) = zip(*lots, strict=True)
    head.set_bank(torch.cat(banks))


def _weigh(head: Prototypes, rows: tuple[Tensor, Tensor, Tensor], n_outputs: int) -> None:
    """`rows` are the features that a ridge is solved on, their targets, and which of them are typical."""
    if isinstance(head, Ridge):
        head.weights = _solve(head, *rows, n_outputs)
    elif isinstance(head, Neighbours):
        votes = nn.functional.one_hot(torch.cat([head.labels, head.other_labels]), n_outputs)
        # A class with more prototypes has a nearer one by chance alone.
        votes = votes * (len(votes) / n_outputs / votes.sum(0).clamp_min(1))
        head.weights = torch.cat([votes, _log_spacing(head)[:, None]], 1)


def _standardisation(blocks: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Give each block an equal say. Scaling value by value, or whitening, would magnify what differs between groups."""
    variances = [block.var(0, correction=0).sum().clamp_min(1e-4).expand(block.shape[1]) for block in blocks]
    return torch.cat(blocks, 1).mean(0), (2 * len(blocks) * torch.cat(variances)).sqrt()


def _spread_over_classes(targets: Tensor, eligible: Tensor, most: int) -> Tensor:
    """The first eligible entries of each class, taking the classes in turn. Pools start with unaltered windows."""
    indices = torch.nonzero(eligible)[:, 0]
    return indices[class_by_class(targets[indices].numpy())[:most]]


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
        for part in head.bank_as_features()[:n_known].split(BATCH)
    ]
    spacing = torch.cat(nearest).mean(1).log() / 2
    return torch.cat([spacing, spacing.median().expand(len(head.bank) - n_known)])


def _solve(head: Ridge, features: Tensor, targets: Tensor, typical: Tensor, n_outputs: int) -> Tensor:
    """Kernel ridge regression onto the classes, equally weighed, from sums taken batch by batch."""
    counts = targets.bincount(minlength=n_outputs)
    roots = (counts[targets] * counts.count_nonzero()).double().rsqrt()[:, None]
    bank = head.bank_as_features()
    gram = RIDGE * torch.cat([head.kernel(head.to_bank(part)) for part in bank.split(BATCH)]).double()
    gram = (gram + gram.T) / 2 + 0.02 * RIDGE * torch.eye(len(bank))
    sums = torch.zeros(len(bank), n_outputs, dtype=torch.float64)

    def solved_with(more: Tensor) -> Tensor:
        for rows in torch.nonzero(more)[:, 0].split(BATCH):
            kernel = head.kernel(head.to_bank(features[rows])) * roots[rows]
            gram.addmm_(kernel.T, kernel)
            sums.addmm_(kernel.T, nn.functional.one_hot(targets[rows], n_outputs) * roots[rows])
        return torch.linalg.solve(gram, sums).float()

    # "None of these" is solved first: targets drowned in added noise would teach it that noise is known.
    noisy = ~typical & (targets < n_outputs - 1)
    none = solved_with(~noisy)[:, -1:]
    return torch.cat([solved_with(noisy)[:, :-1], none], 1)
