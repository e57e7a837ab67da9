"""Recall, AUC and intervals over groups."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

FEWEST_GROUPS = 5  # for an interval
MOST_WORTH = 20  # independent samples, for each group
BAD_LUCK = 0.1


def recalls(truth: ArrayLike, predicted: ArrayLike, classes: ArrayLike) -> np.ndarray:
    """For each class, the share of its samples that were called by its name. NaN where it has none."""
    truth, right = np.asarray(truth), np.asarray(truth) == np.asarray(predicted)
    return np.array([right[truth == name].mean() if (truth == name).any() else np.nan for name in np.asarray(classes)])


def mean_recall(truth: ArrayLike, predicted: ArrayLike) -> float:
    """Accuracy with every class that occurs weighed alike."""
    return float(recalls(truth, predicted, np.unique(np.asarray(truth))).mean())


def recall_interval(truth: ArrayLike, predicted: ArrayLike, groups: ArrayLike | None) -> tuple[float, float] | None:
    """A 95% interval for the mean recall on new groups, or None where the groups are too few to give one.

    Samples of one group err together. The variance between groups says how many independent samples the data is
    worth, and the interval is Clopper and Pearson's for that many (Korn and Graubard's method).

    Radar classifiers often fail on a whole flight or person at once, and ten good groups say little of the eleventh.
    So the interval also reaches as low as it would be if groups too rare to have been met did half as well.
    """
    right = np.asarray(truth) == np.asarray(predicted)
    targets = np.unique(np.asarray(truth), return_inverse=True)[1]
    units = np.arange(len(right)) if groups is None else np.unique(np.asarray(groups), return_inverse=True)[1]
    counts = np.bincount(targets)
    n_groups, n_classes = units.max() + 1, len(counts)
    groups_of_class = np.bincount(np.unique(units * n_classes + targets) % n_classes)
    if n_groups < FEWEST_GROUPS or groups_of_class.min() < 2:
        return None
    by_class = np.bincount(targets, right) / counts
    recall = by_class.mean()
    leverage = np.sqrt(groups_of_class / (groups_of_class - 1)) / counts / n_classes
    variance = np.square(np.bincount(units, (right - by_class[targets]) * leverage[targets])).sum()
    # The variance of a few groups can be small by luck, so their worth is capped.
    worth = recall * (1 - recall) / variance if variance > 0 else np.inf
    worth = min(worth, n_classes**2 / (1 / counts).sum(), MOST_WORTH * n_groups)
    freedom = min(n_groups - 1, (groups_of_class - 1).sum())
    worth *= (stats.norm.ppf(0.975) / stats.t.ppf(0.975, freedom)) ** 2
    hits, misses = recall * worth, (1 - recall) * worth
    low = stats.beta.ppf(0.025, hits, misses + 1) if hits > 0 else 0.0
    high = stats.beta.ppf(0.975, hits + 1, misses) if misses > 0 else 1.0
    unmet = 1 - BAD_LUCK ** (1 / n_groups)  # a share of all groups that these could well hold none of
    return float(min(low, recall * (1 - unmet / 2))), float(high)


def auc(known_scores: ArrayLike, unknown_scores: ArrayLike) -> float:
    """The chance that an unknown sample scores higher than a known one, ties counting half."""
    known, unknown = np.sort(np.asarray(known_scores)), np.asarray(unknown_scores)
    return float(
        (np.searchsorted(known, unknown, "left") + np.searchsorted(known, unknown, "right")).mean() / 2 / len(known)
    )
