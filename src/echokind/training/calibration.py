"""From held-out answers to the members' weights, the unknown threshold and an honest estimate."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from echokind.networks.model import Calibration

DISTRUST = 0.1  # of uneven weights, divided by the number of groups that speak for them
NONE_WEIGHT = 3.0  # in log distance, for a sure "none of these"


@dataclass(frozen=True)
class HeldOut:
    """Each member's answers for windows that it was not trained on."""

    rows: np.ndarray
    targets: np.ndarray
    folds: np.ndarray
    scores: np.ndarray  # (windows, members, outputs)
    distances: np.ndarray  # (windows, members)
    stressed_scores: np.ndarray  # the same windows with noise added, and at the speeds that the user expects


def blend_weights(scores: np.ndarray, targets: np.ndarray, n_groups: int, start: float) -> np.ndarray:
    """The weights that make the targets likeliest, drawn toward equal where the groups are few."""
    counts, n_members = np.bincount(targets, minlength=scores.shape[2]), scores.shape[1]
    importance = 1 / (counts[targets] * np.count_nonzero(counts))
    # As in Platt's scaling, no number of right answers shows that the next cannot be wrong.
    doubt = 1 / (min(len(targets), 50 * n_groups) + 2)
    wanted = np.eye(scores.shape[2])[targets] * (1 - doubt) + doubt / scores.shape[2]

    def loss(logs: np.ndarray) -> tuple[float, np.ndarray]:
        weights, uneven = np.exp(logs), logs - logs.mean()
        logits = log_softmax(weights @ scores, axis=1)
        errors = importance[:, None] * (np.exp(logits) - wanted)
        distrust = DISTRUST / min(n_groups, 50)
        value = -importance @ (wanted * logits).sum(1) + distrust * uneven @ uneven
        return value, weights * np.einsum("nmc,nc->m", scores, errors) + 2 * distrust * uneven

    first = np.full(n_members, np.log(start / n_members))
    return np.exp(minimize(loss, first, jac=True, bounds=[(first[0] - 4, first[0] + 4)] * n_members).x)


def fit_blend(held: HeldOut, keep: np.ndarray, n_classes: int, n_groups: int) -> np.ndarray:
    scores, targets = held.scores[keep, :, :n_classes], held.targets[keep]
    return blend_weights(scores, targets, n_groups, 1.0 if scores.shape[1] == 1 else 8.0)


def unbiased_predictions(held: HeldOut, n_classes: int, n_groups: int) -> np.ndarray:
    """Each fold's classes, blended by weights that the other folds chose."""
    weights = np.ones(held.scores.shape[:2])
    for fold in np.unique(held.folds):
        if (others := held.folds != fold).any():
            weights[~others] = fit_blend(held, others, n_classes, n_groups)
    return np.einsum("nm,nmc->nc", weights, held.scores[..., :n_classes]).argmax(1)


def calibrate(calibration: Calibration, held: HeldOut, n_groups: int, by_distance: bool) -> None:
    weights = fit_blend(held, np.ones(len(held.rows), bool), calibration.n_classes, n_groups)
    calibration.score_weights[:] = torch.from_numpy(weights)
    calibration.distance_weights[:] = torch.from_numpy(weights / weights.sum() * by_distance)
    calibration.none_weight.fill_(1.0)
    if by_distance:
        # A class that is itself noise or a tone looks half like "none of these", which then says nothing.
        none = softmax(weights @ held.scores, axis=1)[:, -1]
        worst = max(np.median(none[held.targets == target]) for target in np.unique(held.targets))
        calibration.none_weight.fill_(NONE_WEIGHT * np.clip(2 - 10 * worst, 0, 1))


def novelty_of(calibration: Calibration, held: HeldOut) -> np.ndarray:
    device = calibration.threshold.device
    return calibration(*(torch.from_numpy(each).to(device) for each in (held.scores, held.distances)))[1].cpu().numpy()


def window_correlation(novelty: np.ndarray, units: np.ndarray) -> float:
    """How alike the novelty of neighbouring windows is. Too low a figure would reject long recordings too often."""
    neighbours = np.flatnonzero(units[1:] == units[:-1])
    if len(neighbours) < 10 or novelty.var() == 0:
        return 1.0
    return float(np.clip(1 - np.diff(novelty)[neighbours].var() / 2 / novelty.var(), 0.5, 1))
