"""Users' arrays, checked, cut into windows and stacked the way every model takes them."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from echokind.errors import InputError
from echokind.io.recording import Recording

UNITS = {"profile": "cells", "iq": "pulses", "spectrogram": "frames"}
SHAPES = {
    "profile": "a 1-D array of range cells",
    "iq": "a 1-D array of pulses, as I + 1j * Q",
    "spectrogram": "a 2-D array of Doppler bins by frames, in dB",
}
SILENCE_DB = 130
MOST_FINGERPRINTS = 20_000
BATCH_VALUES = 2**18  # a stack this large keeps a model's intermediate results in the processor's cache
MOST_IN_BATCH = 128


@dataclass(frozen=True)
class Signals:
    """Signals of one kind, with time or range on the last axis. The arrays are never copied, so they may be mapped."""

    kind: str
    arrays: Sequence[np.ndarray] | np.ndarray
    lengths: np.ndarray
    names: Sequence[str] | None = None

    @classmethod
    def of(cls, samples: Any, kind: str, names: Sequence[str] | None = None) -> "Signals":
        """Check the shapes and types of a list of signals, or of an array with one signal in each row."""
        n_axes = 2 if kind == "spectrogram" else 1
        if any(isinstance(each, Recording) for each in (samples if isinstance(samples, list) else [samples])[:1]):
            raise InputError("A recording was given in place of its signal. Give [recording.samples].")
        if hasattr(samples, "__array__"):
            samples = np.asarray(samples)
        if isinstance(samples, str) or not np.iterable(samples) or not len(samples := _sized(samples)):
            raise InputError(f"There are no samples. Give a list in which each is {SHAPES[kind]}.")
        arrays: Sequence[np.ndarray] | np.ndarray
        distinct: Sequence[np.ndarray] | np.ndarray  # those that may differ in shape or type
        if isinstance(samples, np.ndarray) and samples.dtype != object:
            if samples.ndim == n_axes:
                raise InputError(f"One array of shape {samples.shape} was given. Put it in a list: [signal].")
            arrays, distinct = samples, samples[:1]
        else:
            arrays = distinct = [np.asarray(sample) for sample in samples]
        signals = cls(kind, arrays, np.zeros(len(arrays), int), names)
        for index, array in enumerate(distinct):
            if array.ndim != n_axes or array.dtype.kind not in ("iuf" if n_axes == 2 else "iufc") or not array.size:
                raise signals.fault(index, f"has shape {array.shape} and type {array.dtype}. Give {SHAPES[kind]}.")
            if array.shape[:-1] != distinct[0].shape[:-1]:
                raise signals.fault(
                    index, f"has {len(array)} Doppler bins, and the first has {len(distinct[0])}. Make all alike."
                )
        signals.lengths[:] = [array.shape[-1] for array in distinct]
        return signals

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def n_channels(self) -> int:
        return {"profile": 1, "iq": 2}.get(self.kind) or len(self.arrays[0])

    def fault(self, index: int, problem: str) -> InputError:
        return InputError(f"{f'Sample {index}' if self.names is None else self.names[index]} {problem}")

    def require(self, length: int, n_channels: int, real: bool) -> None:
        """Refuse what does not suit a model. Profiles must have exactly this length, and other signals at least it."""
        wrong = self.lengths != length if self.kind == "profile" else self.lengths < length
        if wrong.any():
            index, unit = int(wrong.argmax()), UNITS[self.kind]
            remedy = f"at least {length} are needed. Give longer dwells"
            if self.kind == "profile":
                remedy = f"{length} are needed. Give every profile the same range window"
            raise self.fault(index, f"has {self.lengths[index]} {unit}, and {remedy}.")
        if self.n_channels != n_channels:
            raise self.fault(0, f"has {self.n_channels} Doppler bins, and {n_channels} are needed, on its first axis.")
        # Real signals have no Doppler sign, so one model cannot serve both them and IQ.
        for index, array in enumerate(self.arrays if self.kind == "iq" else ()):
            if np.iscomplexobj(array) == real:
                if real:
                    raise self.fault(index, "is complex, but the model's recordings are real. Give its real part.")
                raise self.fault(index, "is real, but the model's recordings are complex. Give I + 1j * Q.")

    def require_values(self) -> None:
        for _ in self.stacks():
            pass

    def windowed(self, longest: int) -> tuple["Signals", np.ndarray]:
        """Cover each longer signal with the fewest evenly spaced windows. Also return each window's sample."""
        if self.lengths.max() <= longest:
            return self, np.arange(len(self))
        counts = -(-self.lengths // longest)
        owners = np.repeat(np.arange(len(self)), counts)
        windows = [
            array[..., start : start + longest]
            for array, count in zip(self.arrays, counts, strict=True)
            for start in np.linspace(0, max(array.shape[-1] - longest, 0), count).astype(int)
        ]
        names = [f"Sample {owner}" if self.names is None else self.names[owner] for owner in owners]
        return Signals(self.kind, windows, np.minimum(self.lengths[owners], longest), names), owners

    def stacks(self, most: int = MOST_IN_BATCH) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield indices and their stack, in batches of one length, so that nothing is padded or stretched."""
        for indices in batches_by_length(self.lengths, self.n_channels, most):
            yield indices, self.stack(indices)

    def stack(self, indices: np.ndarray) -> np.ndarray:
        """These signals of one length, with their values checked."""
        rows = self.arrays[indices] if isinstance(self.arrays, np.ndarray) else [self.arrays[i] for i in indices]
        stack = to_stack(rows, self.kind)
        if not np.isfinite(stack).all():
            bad = indices[np.isfinite(stack).all((1, 2)).argmin()]
            raise self.fault(bad, "holds NaN or infinite values. Repair it or leave it out.")
        if self.kind == "profile" and stack.min() < 0:
            bad = indices[stack.min((1, 2)).argmin()]
            raise self.fault(bad, "has negative values. Give linear magnitudes: from dB, take 10 ** (x / 20).")
        return stack


def _sized(samples: Any) -> Any:
    return samples if hasattr(samples, "__len__") else list(samples)


def batches_by_length(lengths: np.ndarray, n_channels: int, most: int = MOST_IN_BATCH) -> Iterator[np.ndarray]:
    order = np.argsort(lengths, kind="stable")
    for alike in np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1):
        size = min(max(BATCH_VALUES // (n_channels * lengths[alike[0]]), 1), most)
        yield from (alike[start : start + size] for start in range(0, len(alike), size))


def to_stack(rows: Sequence[np.ndarray] | np.ndarray, kind: str) -> np.ndarray:
    """Signals of one length as float32 (batch, channels, length): a magnitude, I and Q, or Doppler bins."""
    values = np.asarray(rows)
    if kind == "iq":
        return np.stack([values.real, values.imag], 1, dtype=np.float32)
    if kind == "profile":
        values = (np.abs(values) if np.iscomplexobj(values) else values)[:, None]
    elif np.isneginf(values.min()):  # the logarithm of a notched bin
        values = np.where(np.isneginf(values), values.max((1, 2), keepdims=True) - SILENCE_DB, values)
    return np.ascontiguousarray(values, dtype=np.float32)


def _start(signal: np.ndarray, kind: str) -> np.ndarray:
    return signal[..., : {"iq": 64, "spectrogram": 1}.get(kind)]


def fingerprint(signal: np.ndarray, kind: str) -> str:
    """A digest of a signal's start, by which a model knows its training data without holding any of it."""
    return hashlib.blake2b(to_stack([_start(signal, kind)], kind).tobytes(), digest_size=6).hexdigest()


def fingerprints(signals: Signals) -> list[str]:
    """Of every signal or, where they are very many, of evenly spaced ones. Silence starts many alike, so has none."""
    step = -(-len(signals) // MOST_FINGERPRINTS)
    starts = (_start(signals.arrays[index], signals.kind) for index in range(0, len(signals), step))
    return [fingerprint(start, signals.kind) for start in starts if (start != start.flat[0]).any()]
