"""The forms in which the default model's members see a signal. None depends on its gain."""

import math

import torch
from torch import Tensor, nn

from echokind.dsp.profiles import TINY
from echokind.dsp.spectra import MeanSpectrum, PowerSpectrogram

MOST_CELLS, MOST_BINS = 512, 128
# The power that rounding leaves in IQ whose peak was 1. It is a clamp, because the exporter drops sums this small.
SILENCE = 1e-13


class AlignedProfile(nn.Module):
    """Magnitudes (batch, 1, cells) to (batch, cells), over their mean and with the target in the middle.

    The target's centre is a circular mean, weighed by each cell's distance from the mean level: the noise floor does
    not pull it, and a target may wrap round the edge. Profiles of over 512 cells are then averaged down.
    """

    waves: Tensor

    def __init__(self, n_cells: int) -> None:
        super().__init__()
        self.n_cells, self.merged = n_cells, math.ceil(n_cells / MOST_CELLS)
        self.size = n_cells // self.merged
        angles = torch.arange(n_cells) * 2 * math.pi / n_cells
        self.register_buffer("waves", torch.stack([angles.cos(), angles.sin()]), persistent=False)

    def _starting_at(self, profiles: Tensor, first: Tensor) -> Tensor:
        cells = first + torch.arange(self.n_cells, device=profiles.device)
        return torch.cat([profiles, profiles], 1).gather(1, cells)

    def forward(self, signal: Tensor) -> Tensor:
        peak, strongest = signal[:, 0].max(1, keepdim=True)
        # Starting from the peak makes the sums below, and so their rounding, the same under any cyclic shift.
        profiles = self._starting_at(signal[:, 0], strongest) / peak.clamp_min(TINY) + 1e-6
        roots = profiles.sqrt()
        weights = (roots - roots.mean(1, keepdim=True)).square()
        x, y = (weights @ self.waves.T).chunk(2, 1)
        cosine, sine = self.waves[0], self.waves[1]
        # The first term alone is least at the same cell, but so flat there that rounding would often choose another.
        opposite = (x * cosine + y * sine + (x * sine - y * cosine).abs()).argmin(1, keepdim=True)
        profiles = self._starting_at(profiles, opposite)
        if self.merged > 1:
            profiles = nn.functional.avg_pool1d(profiles.square()[:, None], self.merged)[:, 0].sqrt()
        return profiles / profiles.mean(1, keepdim=True)


class ShortSpectra(nn.Module):
    """High-passed IQ to power (batch, bins, frames), with windows that overlap by half."""

    def __init__(self, n_window: int) -> None:
        super().__init__()
        self.spectrogram = PowerSpectrogram(n_window, n_window // 2)

    def forward(self, iq: Tensor) -> Tensor:
        return self.spectrogram(iq).clamp_min(SILENCE)


class LongSpectrum(nn.Module):
    """High-passed IQ to its mean power spectrum (batch, bins), whose long windows lift weak lines out of the noise."""

    def __init__(self, n_window: int) -> None:
        super().__init__()
        self.spectrum = MeanSpectrum(n_window)

    def forward(self, iq: Tensor) -> Tensor:
        return self.spectrum(iq).clamp_min(SILENCE)


class GivenSpectra(nn.Module):
    """Spectrograms in dB to power (batch, bins, frames) with a peak of 1. Over 128 bins are averaged down."""

    def __init__(self, n_bins: int) -> None:
        super().__init__()
        self.merged = math.ceil(n_bins / MOST_BINS)
        self.size = n_bins // self.merged

    def forward(self, decibels: Tensor) -> Tensor:
        power = ((decibels - decibels.amax((1, 2), keepdim=True)) * (math.log(10) / 10)).exp().clamp_min(SILENCE)
        if self.merged > 1:
            power = power[:, : self.size * self.merged].unflatten(1, (self.size, self.merged)).mean(2)
        return power
