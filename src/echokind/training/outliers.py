"""Signals that are no target at all, which teach a model to say so."""

import numpy as np
from scipy.signal import lfilter


def empty_signals(kind: str, lengths: np.ndarray, n_channels: int, real: bool, seed: int) -> list[np.ndarray]:
    """One signal for each length: mostly noise, and some constants and pure tones."""
    rng = np.random.default_rng(seed)
    makers = (_noise, _noise, _noise, _noise, _tone, _tone, _tone, _constant)
    signals = []
    for index, length in enumerate(lengths):
        maker = makers[index % len(makers)]
        if kind == "spectrogram":
            looks = rng.choice([1, 1, 4, 16])
            spectra = np.fft.fft(
                maker(rng, n_channels * length * looks).reshape(looks, length, -1) * _taper(rng, n_channels)
            )
            signal = 10 * np.log10(np.mean(np.abs(spectra) ** 2, 0).T + 1e-9)
            if maker is _constant or index % 16 == 1:  # as typed, not as a radar gives it: flat, or normal in dB
                signal = rng.normal(scale=rng.uniform(1, 10) * (maker is _noise), size=signal.shape)
        elif kind == "profile":
            signal = maker(rng, length)
            signal = np.abs([signal, signal, signal.real, rng.random(length)][rng.integers(4) * (maker is _noise)])
            if maker is _tone:
                signal = np.abs(np.sin(np.arange(length) * rng.uniform(0.02, 1.5)) + rng.choice([0, 1.1]))
        else:
            signal = maker(rng, length).real if real else maker(rng, length)
        signals.append(signal.astype(np.complex64 if np.iscomplexobj(signal) else np.float32))
    return signals


def _taper(rng: np.random.Generator, size: int) -> np.ndarray:
    return np.hanning(size + 2)[1:-1] ** rng.integers(2)


def _white(rng: np.random.Generator, length: int) -> np.ndarray:
    return rng.normal(size=length) + 1j * rng.normal(size=length)


def _noise(rng: np.random.Generator, length: int) -> np.ndarray:
    """White, or sloping as a receiver's does."""
    return lfilter([1], [1, -max(rng.uniform(-0.5, 0.5), 0)], _white(rng, length))


def _tone(rng: np.random.Generator, length: int) -> np.ndarray:
    cycles = rng.choice([-0.5, 0.5]) * rng.random() ** 2  # most targets lie near zero Doppler
    return np.exp(2j * np.pi * cycles * np.arange(length)) + _white(rng, length) * 10 ** rng.uniform(-5, -0.5)


def _constant(rng: np.random.Generator, length: int) -> np.ndarray:
    return np.full(length, complex(*rng.normal(size=2)))
