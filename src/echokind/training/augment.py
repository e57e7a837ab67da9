"""Other recordings that the same target could have given, made from the raw signal by its physics."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from echokind.dsp.profiles import TINY

OVERSAMPLING = 4
# The SNR that added noise leaves, in dB. Long dwells of IQ gain the most from integration, so they bear the most.
SNR_DB = {"profile": (3.0, 25.0), "iq": (-15.0, 20.0)}


@dataclass(frozen=True)
class Augmentation:
    kind: str
    speed_range: float = 1.0  # targets in IQ move up to this many times faster or slower
    noisy_share: float = 0.0  # of the signals, which get more noise
    real: bool = False
    contrast_db: float = 0.0  # a profile's target stands up to this much more or less above its background

    def __call__(self, stack: Tensor) -> Tensor:
        if self.speed_range > 1:
            stack = replay(stack, self.speed_range ** _uniform(stack, -1, 1).flatten())
            if self.real:
                stack[:, 1] = 0
        if self.contrast_db:
            stack = change_contrast(stack, self.contrast_db * _uniform(stack, -1, 1))
        if n_noisy := round(self.noisy_share * len(stack) + float(torch.rand(())) - 0.5):
            rows = torch.randperm(len(stack))[:n_noisy]
            stack = stack.clone()
            stack[rows] = add_noise(stack[rows], self.kind, real=self.real)
        return stack


def _uniform(stack: Tensor, low: float, high: float) -> Tensor:
    return stack.new_empty(len(stack), 1, 1).uniform_(low, high)


def add_noise(stack: Tensor, kind: str, snr_db: float | None = None, real: bool = False) -> Tensor:
    """Add complex white noise, as from a target further away. By default each signal gets a random amount.

    `snr_db` is the signal's mean power over that of the added noise. IQ is taken without its mean.
    """
    if kind == "spectrogram":
        stack = 10 ** ((stack - stack.amax((1, 2), keepdim=True)) / 20)
    stack = stack / stack.abs().amax((1, 2), keepdim=True).clamp_min(TINY)
    if kind == "iq":
        stack = stack - stack.mean(2, keepdim=True)
    level = stack.square().mean((1, 2), keepdim=True).sqrt()
    if snr_db is not None:
        deviation = level * 10 ** (-snr_db / 20)
    elif kind == "spectrogram":  # one bin of clutter may hold most of the power, so go by the floor
        deviation = stack.flatten(1).median(1).values[:, None, None] * 10 ** (_uniform(stack, -7, 8) / 20)
    else:
        deviation = level * 10 ** (-_uniform(stack, *SNR_DB[kind]) / 20)
    if kind == "iq":
        return stack + deviation * torch.randn_like(stack) * stack.new_tensor([[2**0.5], [0]] if real else 1)
    in_phase, quadrature = deviation / math.sqrt(2) * torch.randn(2, *stack.shape, device=stack.device)
    magnitudes = torch.hypot(stack + in_phase, quadrature)
    return magnitudes if kind == "profile" else 20 * (magnitudes + 1e-12).log10()


def change_contrast(profiles: Tensor, gains_db: Tensor) -> Tensor:
    """Raise or lower each target against its background. The target is where a few cells together stand out."""
    local = nn.functional.avg_pool1d(nn.functional.pad(profiles, (2, 2), "circular"), 5, 1)
    ratio = local / local.median(2, keepdim=True).values.clamp_min(TINY)
    return profiles * 10 ** (gains_db / 20 * (ratio - 1).clamp(0, 1))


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
    droop = torch.fft.fftfreq(size, device=iq.device).sinc().square()  # of the linear interpolation below
    fine = torch.fft.ifft(wide / droop, norm="forward")

    slack = (length * (1 - speeds)).clamp_min(0) * torch.rand_like(speeds)
    times = OVERSAMPLING * (slack[:, None] + speeds[:, None] * torch.arange(length, device=iq.device))
    before, part = times.long() % size, times.frac()
    replayed = fine.gather(1, before) * (1 - part) + fine.roll(-1, 1).gather(1, before) * part
    return torch.stack([replayed.real, replayed.imag], 1)
