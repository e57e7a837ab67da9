"""From held-out answers to the members' weights and the unknown threshold."""

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from echokind.networks.model import Calibration
from echokind.training.held_out import HeldOut, Opinions

DISTRUST = 0.005  # of uneven weights, divided by the number of groups that speak for them
NOISY_SAY = 0.15  # little, so that noise decides only between members that do equally well without it
LEAST_SHARE = 0.03  # a member with less changes too few answers to be worth running
USUAL_WEIGHT = 8.0  # turns a closed-form score into a logit
NONE_WEIGHT, NONE_NOVELTY = 12.0, 3.0


def likeliest_weights(parts: list[tuple[np.ndarray, np.ndarray, float]], n_groups: int, start: float) -> np.ndarray:
    """The weights under which the targets are likeliest. A part is scores, their targets and its say."""
    scores, targets = (np.concatenate([part[index] for part in parts]).astype(kind) for index, kind in enumerate("di"))
    importance = np.concatenate([say / np.bincount(own)[own] / len(np.unique(own)) for _, own, say in parts])
    _, n_members, n_classes = scores.shape
    # As in Platt's scaling, no number of right answers shows that the next cannot be wrong.
    doubt = 1 / (min(len(parts[0][1]), 50 * n_groups) + 2)
    wanted = np.eye(n_classes)[targets] * (1 - doubt) + doubt / n_classes
    distrust = DISTRUST / min(n_groups, 10)

    def loss(logs: np.ndarray) -> tuple[float, np.ndarray]:
        weights, uneven = np.exp(logs), logs - logs.mean()
        logits = log_softmax(weights @ scores, axis=1)
        errors = importance[:, None] * (np.exp(logits) - wanted)
        value = -importance @ (wanted * logits).sum(1) + distrust * uneven @ uneven
        return value, weights * np.einsum("nmc,nc->m", scores, errors) + 2 * distrust * uneven

    first = np.full(n_members, np.log(start / n_members))
    return np.exp(minimize(loss, first, jac=True, bounds=[(first[0] - 5, first[0] + 4)] * n_members).x)


def blend(held: HeldOut, n_classes: int, n_groups: int) -> np.ndarray:
    """The members' weights: their ratios from all the held-out answers, their sum from those with no added noise."""
    expected, noisy = ((each.scores[..., :n_classes], each.targets) for each in (held.expected, held.noisy))
    if expected[0].shape[1] == 1:
        return likeliest_weights([(*expected, 1.0)], n_groups, 1.0)
    weights = likeliest_weights([(*expected, 1.0), (*noisy, NOISY_SAY)], n_groups, USUAL_WEIGHT)
    return tempered(weights * (weights > LEAST_SHARE * weights.sum()), [held.expected], n_classes, n_groups)


def tempered(weights: np.ndarray, parts: list[Opinions], n_classes: int, n_groups: int) -> np.ndarray:
    shares = weights / weights.sum()
    blended = [((shares @ part.scores)[:, None, :n_classes], part.targets, 1 / len(parts)) for part in parts]
    return shares * likeliest_weights(blended, n_groups, USUAL_WEIGHT)


def unbiased_probabilities(held: HeldOut, n_classes: int, n_groups: int) -> np.ndarray:
    """For the windows as recorded, each fold blended by weights that the other folds chose."""
    folds, weights = held.recorded.folds, np.ones(held.recorded.scores.shape[:2])
    for fold in np.unique(folds) if np.ptp(folds) else ():
        weights[folds == fold] = blend(held.without(fold), n_classes, n_groups)
    return softmax(np.einsum("nm,nmc->nc", weights, held.recorded.scores[..., :n_classes]), axis=1)


def calibrate(calibration: Calibration, weights: np.ndarray, known: Opinions, false_reject: float, model: str) -> None:
    """Set the weights, and put the threshold under that share of the held-out windows, counting classes alike."""
    calibration.score_weights[:] = torch.from_numpy(weights)
    shares = calibration.score_weights / calibration.score_weights.sum()
    # A member that knows little of the classes knows still less of what is unlike them.
    calibration.distance_weights[:] = shares.square() / shares.square().sum() if model in ("compact", "vit-s-m") else 0
    calibration.none_weights[:] = NONE_WEIGHT * shares if model == "compact" else 1
    calibration.none_novelty.fill_(1.0)
    if model == "compact":
        # Faint targets look like noise too. They get half the rejects at most, or they would push the threshold up.
        floor = np.quantile(calibration.chance_of_none(torch.from_numpy(known.scores)), 1 - false_reject / 2)
        calibration.none_floor.fill_(float(floor))
        calibration.none_novelty.fill_(NONE_NOVELTY / max(1 - floor, 0.05))
    novelty, importance = answers(calibration, known)[1], 1 / np.bincount(known.targets)[known.targets]
    threshold = np.quantile(novelty, 1 - false_reject, method="inverted_cdf", weights=importance)
    calibration.threshold.fill_(float(threshold))


def answers(calibration: Calibration, opinions: Opinions) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities and novelty."""
    probabilities, novelty, _ = calibration(torch.from_numpy(opinions.scores), torch.from_numpy(opinions.distances))
    return probabilities.numpy(), novelty.numpy()


def window_correlation(novelty: np.ndarray, units: np.ndarray) -> float:
    """How alike the novelty of neighbouring windows is. Too low a figure would reject long recordings too often."""
    neighbours = np.flatnonzero(units[1:] == units[:-1])
    if len(neighbours) < 10 or novelty.var() == 0:
        return 1.0
    return float(np.clip(1 - np.diff(novelty)[neighbours].var() / 2 / novelty.var(), 0.5, 1))
