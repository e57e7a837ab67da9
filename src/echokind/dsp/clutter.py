"""Removing the echo of everything that stands still."""

import torch
from torch import Tensor, nn

from echokind.dsp.profiles import TINY

N_TAPS, STRIDE = 256, 32


class HighPass(nn.Module):
    """IQ (batch, 2, pulses) less its local mean, scaled by the input's peak so that gain plays no part.

    The mean is a Hann window of 256 pulses applied twice, so half the amplitude passes at 0.28% of the PRF and all
    of it from 0.8%. It is taken at every 32nd pulse only, and over the pulses that exist, so the edges do not ring.
    """

    taps: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("taps", torch.hann_window(N_TAPS).view(1, 1, N_TAPS), persistent=False)

    def _smooth(self, rows: Tensor) -> Tensor:
        margin = N_TAPS - STRIDE
        coarse = nn.functional.conv1d(rows, self.taps, stride=STRIDE, padding=margin)
        # Interpolation in polyphase form: each coarse sample's neighbours give the 32 pulses that follow it.
        phases = self.taps.view(-1, STRIDE).flip(0).T[:, None]
        fine = nn.functional.conv1d(nn.functional.pad(coarse, (0, 1)), phases).mT.flatten(1)
        return nn.functional.pad(fine, (0, rows.shape[-1] - fine.shape[-1]))

    def forward(self, iq: Tensor) -> Tensor:
        iq = iq / iq.abs().amax((1, 2), keepdim=True).clamp_min(TINY)
        iq = iq - iq.mean(2, keepdim=True)
        rows = iq.flatten(0, 1)[:, None]
        smooth = self._smooth(torch.cat([torch.ones_like(rows[:1]), rows]))
        return iq - (smooth[1:] / smooth[:1]).view_as(iq)
