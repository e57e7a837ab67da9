"""A closed-form classifier, and the plain descriptions of a signal that the audits give it."""

from collections.abc import Iterable

import numpy as np
from scipy.linalg import solve
from scipy.spatial.distance import pdist, squareform

RIDGE = 0.3
N_BINS = 64
EDGE_SHARE = 1 / 8  # of the cells or bins, at each end
FLOOR_QUANTILE = 0.2
MOST_PULSES = 2**15
TINY = 1e-30


def likeness(features: np.ndarray) -> np.ndarray:
    """A Gaussian kernel between all the rows, as wide as their typical distance."""
    distances = pdist(features / np.maximum(features.std(0), 1e-6), "sqeuclidean")
    return np.exp(-squareform(distances) / max(distances.mean() / 2, 1e-6))


def held_out_predictions(kernel: np.ndarray, targets: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Each row's class, by kernel ridge regression on the other folds with the classes weighed alike."""
    predicted = np.zeros(len(targets), int)
    for fold in np.unique(folds):
        inside = folds == fold
        known, seen = np.unique(targets[~inside], return_inverse=True)
        counts = np.bincount(seen)
        system = kernel[np.ix_(~inside, ~inside)] + np.diag(RIDGE * counts[seen] / counts.mean())
        weights = solve(system, np.eye(len(known))[seen] - 1 / len(known), assume_a="pos")
        predicted[inside] = known[(kernel[np.ix_(inside, ~inside)] @ weights).argmax(1)]
    return predicted


def powers_and_floors(signals: Iterable[np.ndarray], kind: str) -> tuple[np.ndarray, np.ndarray]:
    """Each signal's mean power in each range cell or Doppler bin, and the power of its noise.

    The noise is judged before averaging over time, since blade flashes raise the whole of a mean spectrum.
    """
    grids = (_power_in_time(signal, kind) + TINY for signal in signals)
    powers, floors = zip(*((grid.mean(1), np.quantile(grid, FLOOR_QUANTILE)) for grid in grids), strict=True)
    return np.array(powers), np.array(floors)


def _power_in_time(signal: np.ndarray, kind: str) -> np.ndarray:
    if kind == "profile":
        return np.abs(signal).astype(float)[:, None] ** 2
    if kind == "spectrogram":
        return 10 ** (np.clip(signal, -300, 300).astype(float) / 10)
    iq = signal[:MOST_PULSES].astype(complex)
    frames = np.lib.stride_tricks.sliding_window_view(iq - iq.mean(), min(N_BINS, len(iq)))[:: N_BINS // 2]
    return np.abs(np.fft.fft(frames * np.hanning(frames.shape[1]), N_BINS).T) ** 2


def target_features(powers: np.ndarray, kind: str) -> np.ndarray:
    """What a simple classifier would be given: the spectrum about its strongest line, or a profile's shape."""
    if kind != "profile":
        return np.array([np.log(np.roll(power, -power.argmax()) / np.median(power)) for power in powers])
    roots = (powers / powers.mean(1, keepdims=True)) ** 0.25
    return np.abs(np.fft.rfft(roots))[:, :N_BINS]


def background_features(
    powers: np.ndarray, floors: np.ndarray, lengths: np.ndarray, kind: str
) -> dict[str, np.ndarray]:
    """Descriptions that should say nothing about the class, by name."""
    level = powers.mean(1, keepdims=True)
    features = {"noise floor": np.log(floors[:, None] / level)}
    if kind == "profile":  # a rotor's echo does reach the edges of a spectrum
        n_edge = max(int(EDGE_SHARE * powers.shape[1]), 1)
        edges = np.stack([powers[:, :n_edge], powers[:, -n_edge:]], 1) / level[..., None]
        features["edge cells"] = np.log(np.quantile(edges, [0.1, 0.5, 0.9], axis=2)).transpose(1, 0, 2).reshape(-1, 6)
    features["raw gain"] = np.log(level)
    if kind != "profile":
        features["length"] = np.log(lengths[:, None])
    return features
