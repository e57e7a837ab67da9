"""Other recordings that the same target could have given, made from the raw signal by its physics."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

OVERSAMPLING = 4
# The SNR that added noise leaves, in dB. Long dwells of IQ gain the most from integration, so they bear the most.
SNR_DB = {"profile": (3.0, 25.0), "iq": (-15.0, 20.0)}


@dataclass(frozen=True)
class Augmentation:
    kind: str
    speed_range: float = 1.0  # targets move up to this many times faster or slower
    noisy_share: float = 0.0  # of the signals, which get more noise
    real: bool = False

    def __call__(self, stack: Tensor) -> Tensor:
        if self.speed_range > 1 and self.kind != "profile":
            speeds = self.speed_range ** _uniform(stack, -1, 1).flatten()
            stack = replay(stack, speeds) if self.kind == "iq" else scale_doppler(stack, speeds)
        if n_noisy := round(self.noisy_share * len(stack) + float(torch.rand(())) - 0.5):
            rows = torch.randperm(len(stack))[:n_noisy]
            stack = stack.clone()
            stack[rows] = add_noise(stack[rows], self.kind)
        return stack * stack.new_tensor([[1.0], [0.0]]) if self.real else stack


def _uniform(stack: Tensor, low: float, high: float) -> Tensor:
    return stack.new_empty(len(stack), 1, 1).uniform_(low, high)


def add_noise(stack: Tensor, kind: str) -> Tensor:
    """Add complex white noise of a random strength, as from a target further away."""
    if kind == "spectrogram":
        amplitudes = 10 ** ((stack - stack.flatten(1).median(1).values[:, None, None]).clamp_max(300) / 20)
        deviation = 10 ** (_uniform(stack, -10, 5) / 20)  # beside the floor that is there
        return 20 * (_with_noise(amplitudes, deviation) + 1e-9).log10()
    stack = stack / stack.abs().amax((1, 2), keepdim=True).clamp_min(torch.finfo(torch.float32).tiny)
    strength = 10 ** (-_uniform(stack, *SNR_DB[kind]) / 20)
    if kind == "profile":
        return _with_noise(stack, strength * (stack.square().mean(2, keepdim=True) / 2).sqrt())
    stack = stack - stack.mean(2, keepdim=True)
    return stack + torch.randn_like(stack) * strength * stack.square().mean((1, 2), keepdim=True).sqrt()


def _with_noise(magnitudes: Tensor, deviation: Tensor) -> Tensor:
    return torch.hypot(magnitudes + deviation * torch.randn_like(magnitudes), deviation * torch.randn_like(magnitudes))


def replay(iq: Tensor, speeds: Tensor) -> Tensor:
    """IQ (batch, 2, pulses) as if each target moved `speeds` times as fast. A dwell that runs out starts again.

    A fast target aliases, as it would. A slow one would leave the top of the band silent, so the recording's own noise
    floor is carried on into it.
    """
    batch, _, length = iq.shape
    iq = iq - iq.mean(2, keepdim=True)
    spectrum = torch.fft.fft(torch.complex(iq[:, 0], iq[:, 1]), norm="forward")
    size, half = OVERSAMPLING * length, length // 2
    wide = spectrum.new_zeros(batch, size)
    wide[:, :half], wide[:, half - length :] = spectrum[:, :half], spectrum[:, half:]
    missing = length * (1 / speeds - 1) / 2
    if (n_filled := min(int(missing.max()), (size - length) // 2)) > 0:
        coarse = spectrum[:, :: max(length // 256, 1)].abs()
        floor = coarse.quantile(0.25, dim=1, keepdim=True) / math.sqrt(-math.log(0.75))  # of a Rayleigh law
        levels = floor * (torch.arange(n_filled, device=iq.device) < missing[:, None])
        above, below = torch.randn(2, batch, n_filled, dtype=wide.dtype, device=iq.device) * levels
        wide[:, half : half + n_filled], wide[:, half - length - n_filled : half - length] = above, below.flip(1)
    fine = torch.fft.ifft(wide, norm="forward")

    slack = (length * (1 - speeds)).clamp_min(0) * torch.rand_like(speeds)
    times = OVERSAMPLING * (slack[:, None] + speeds[:, None] * torch.arange(length, device=iq.device))
    before, part = times.long() % size, times.frac()
    replayed = fine.gather(1, before) * (1 - part) + fine.roll(-1, 1).gather(1, before) * part
    return torch.stack([replayed.real, replayed.imag], 1)


def scale_doppler(decibels: Tensor, speeds: Tensor) -> Tensor:
    """Spectrograms as if each target moved `speeds` times as fast: wider in Doppler, and quicker in time."""
    transforms = decibels.new_zeros(len(decibels), 2, 3)
    transforms[:, 0, 0], transforms[:, 1, 1] = speeds, 1 / speeds
    images = decibels[:, None]
    grid = nn.functional.affine_grid(transforms, list(images.shape), align_corners=False)
    # The nearest cell, since interpolation would smooth the noise.
    return nn.functional.grid_sample(images, grid, "nearest", "reflection", align_corners=False)[:, 0]
