"""Two-sided short-time spectra of IQ."""

import numpy as np
import torch
from scipy.signal import get_window
from torch import Tensor, nn

LONGEST_PRODUCT = 256  # up to this window a matrix product beats ONNX Runtime's FFT


class PowerSpectrogram(nn.Module):
    """IQ (batch, 2, pulses) to power (batch, n_bins, frames), with Doppler rising from -PRF/2 along the bins.

    Only whole windows are taken, and nothing is detrended. Unit white noise gives a mean power of one.
    """

    taper: Tensor
    kernels: Tensor

    def __init__(self, n_window: int, hop: int, window: str = "hann", n_bins: int | None = None) -> None:
        super().__init__()
        self.n_window, self.hop, self.n_bins = n_window, hop, n_bins or n_window
        taper = get_window(window, n_window)
        taper /= np.linalg.norm(taper)
        self.register_buffer("taper", torch.tensor(taper, dtype=torch.float32), persistent=False)
        if n_window <= LONGEST_PRODUCT:
            cycles = np.fft.fftshift(np.fft.fftfreq(self.n_bins))
            waves = taper * np.exp(-2j * np.pi * np.outer(cycles, np.arange(n_window)))
            real, imaginary = np.stack([waves.real, -waves.imag], 1), np.stack([waves.imag, waves.real], 1)
            kernels = torch.tensor(np.concatenate([real, imaginary]), dtype=torch.float32)
            self.register_buffer("kernels", kernels, persistent=False)

    def _transform(self, iq: Tensor) -> Tensor:
        if torch.compiler.is_exporting():  # ONNX Runtime is quicker at the convolution, and torch at the product
            return nn.functional.conv1d(iq, self.kernels, stride=self.hop)
        return self.kernels.flatten(1) @ iq.unfold(-1, self.n_window, self.hop).transpose(1, 2).flatten(2).mT

    def forward(self, iq: Tensor) -> Tensor:
        if self.n_window <= LONGEST_PRODUCT:
            real, imaginary = self._transform(iq).square().chunk(2, dim=1)
            return real + imaginary
        frames = iq.unfold(-1, self.n_window, self.hop) * self.taper
        spectra = torch.fft.fft(torch.view_as_complex(frames.permute(0, 2, 3, 1).contiguous()), n=self.n_bins)
        power = torch.view_as_real(spectra).square().sum(-1)
        return power.roll(self.n_bins // 2, -1).transpose(1, 2)


def median(values: Tensor) -> Tensor:
    """The lower median of the last axis, kept as an axis of one. `torch.median` does not export."""
    return values.topk((values.shape[-1] + 1) // 2, largest=False, sorted=False).values.amax(-1, keepdim=True)
