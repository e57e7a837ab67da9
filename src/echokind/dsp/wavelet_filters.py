"""Dual-tree wavelet filters, designed by Selesnick's common-factor method."""

from math import comb

import numpy as np

N_ZEROS = ALLPASS_ORDER = 4  # 16 taps
HILBERT_TAPS = 127


def _half_sample_allpass(order: int) -> np.ndarray:
    """Thiran's denominator D: reversed(D) / D delays by half a sample, most exactly at low frequencies."""
    k = np.arange(order)
    return np.cumprod(np.r_[1, (order - k) * (order - k - 0.5) / ((k + 1) * (k + 1.5))])


def _orthonormal_lowpass(n_zeros: int, factor: np.ndarray) -> np.ndarray:
    """The shortest orthonormal filter that has `factor`, and `n_zeros` zeros at Nyquist; divided by `factor`."""
    zeros = np.array([comb(n_zeros, k) for k in range(n_zeros + 1)], float)
    known = np.convolve(zeros, factor)
    correlation = np.convolve(known, known[::-1])
    n_unknown = len(correlation) - 2
    # Orthonormal means that the whole autocorrelation vanishes at every even lag but zero.
    even_lags = np.array([np.convolve(correlation, unit)[1::2] for unit in np.eye(n_unknown)]).T
    roots = np.roots(np.linalg.solve(even_lags, np.eye(n_unknown)[n_unknown // 2]))
    common = np.convolve(zeros, np.poly(roots[np.abs(roots) < 1]).real)
    return common * np.sqrt(2) / (common.sum() * factor.sum())


def lowpass_filters() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first level's filter, which is Daubechies', and the two trees' for later levels, half a sample apart."""
    allpass = _half_sample_allpass(ALLPASS_ORDER)
    common = _orthonormal_lowpass(N_ZEROS, allpass)
    first = _orthonormal_lowpass(N_ZEROS + ALLPASS_ORDER, np.ones(1))
    return first, np.convolve(common, allpass), np.convolve(common, allpass[::-1])


def _tree(lowpasses: list[np.ndarray], delay: int) -> list[np.ndarray]:
    """One tree's basis functions that start within a block of 2**levels samples, finest first."""
    scaling, block, functions = np.r_[np.zeros(delay), 1], 2 ** len(lowpasses), []
    for level, lowpass in enumerate(lowpasses):
        highpass = lowpass[::-1] * (-1) ** np.arange(len(lowpass))
        spread = np.zeros((2, (len(lowpass) - 1) * 2**level + 1))
        spread[:, :: 2**level] = highpass, lowpass
        wavelet, scaling = (np.convolve(scaling, taps) for taps in spread)
        functions += [np.pad(wavelet, (start, 0)) for start in range(0, block, 2 ** (level + 1))]
    return [*functions, scaling]


def dual_tree_basis(levels: int) -> np.ndarray:
    """(2 trees, 2**levels functions, taps). Shifted by whole blocks, each tree's are an orthonormal basis.

    The first half of the functions are the finest details, the next quarter the next level's, and so on; the last
    is the approximation. From level 2, one tree's wavelets are the Hilbert transforms of the other's.
    """
    first, *later = lowpass_filters()
    trees = [_tree([first] + [lowpass] * (levels - 1), delay) for delay, lowpass in enumerate(later)]
    n_taps = len(trees[1][-1])
    return np.array([[np.pad(function, (0, n_taps - len(function))) for function in tree] for tree in trees])


def hilbert_filter() -> np.ndarray:
    """A windowed FIR that turns a cosine into a sine. An FFT would not export at dynamic lengths."""
    lags = np.arange(HILBERT_TAPS) - HILBERT_TAPS // 2
    return np.divide(2, np.pi * lags, out=np.zeros(HILBERT_TAPS), where=lags % 2 == 1) * np.kaiser(HILBERT_TAPS, 5)
