import numpy as np
import pytest
import torch
from scipy import signal
from scipy.interpolate import RegularGridInterpolator

from echokind.dsp.image import SpectrogramImage


@pytest.mark.parametrize(("n_pulses", "width"), [(32, 32), (1024, 384), (1025, 416), (2048, 768), (3072, 1152)])
def test_sizes(n_pulses, width):
    assert SpectrogramImage()(torch.ones(1, 2, n_pulses)).shape == (1, 3, 384, width)


def test_the_image_is_scipys_spectrogram_coloured_and_enlarged():
    iq = np.random.default_rng(0).standard_normal((2, 512), np.float32)
    iq[:, 100:104] *= 30
    _, centres, power = signal.spectrogram(
        iq[0] + 1j * iq[1], 1, "blackmanharris", 32, 26, detrend=False, return_onesided=False
    )
    decibels = 10 * np.log10(np.fft.fftshift(power, 0))
    knots_db = decibels.mean() + np.array([-20, -12.5, 2.5, 17.5, 32.5, 40])
    ramps = [0, 0, 0, 1, 1, 0.5], [0, 0, 1, 1, 0, 0], [0.5, 1, 1, 0, 0, 0]
    rgb = np.stack([np.interp(decibels, knots_db, ramp) for ramp in ramps], -1)
    bins = np.clip((np.arange(384) + 0.5) / 12 - 0.5, 0, 31)
    pulses = np.clip((np.arange(192) + 0.5) * 1024 / 384 - 0.5, centres[0], centres[-1])
    expected = RegularGridInterpolator((np.arange(32), centres), rgb)((bins[:, None], pulses))
    np.testing.assert_allclose(SpectrogramImage()(torch.tensor(iq)[None])[0].permute(1, 2, 0), expected, atol=1e-3)


@pytest.mark.parametrize("n_pulses", [700, 1024, 3072])
def test_a_flash_lies_at_the_same_pixel_whatever_the_length(n_pulses):
    iq = torch.zeros(1, 2, n_pulses)
    iq[0, 0] = 0.1 * torch.randn(n_pulses, generator=torch.Generator().manual_seed(0))
    iq[0, 0, 640] = 15
    red, _, blue = SpectrogramImage()(iq)[0].mean(1)
    assert np.flatnonzero(red - blue > 0.5).mean() == pytest.approx(640 * 384 / 1024, abs=1)


def test_no_bin_of_a_tall_spectrogram_is_skipped():
    images = SpectrogramImage(1000)(20 * torch.eye(1000)[500:510, :, None])
    assert (images[:, 0].amax((1, 2)) > 0.1).all()


def test_the_front_end_stays_in_float32_under_autocast():
    picture, iq = SpectrogramImage(), torch.randn(2, 2, 200)
    with torch.autocast("cpu", torch.bfloat16):
        lowered = picture.patches(iq)
    assert torch.equal(lowered, picture.patches(iq))
