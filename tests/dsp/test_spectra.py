import numpy as np
import pytest
import torch
from scipy import signal

from echokind.dsp.spectra import MeanSpectrum, PowerSpectrogram, median


@pytest.mark.parametrize(
    ("n_window", "hop", "window", "n_bins"),
    [
        (32, 6, "blackmanharris", None),
        (31, 7, "hann", None),
        (64, 16, "hann", 96),
        (512, 100, "hann", None),
        (300, 50, "hamming", 401),
    ],
)
def test_power_matches_scipy(n_window, hop, window, n_bins):
    iq = np.random.default_rng(0).standard_normal((3, 2, 1000), np.float32) + 1
    *_, expected = signal.spectrogram(
        iq[:, 0] + 1j * iq[:, 1], 1, window, n_window, n_window - hop, n_bins, detrend=False, return_onesided=False
    )
    power = PowerSpectrogram(n_window, hop, window, n_bins)(torch.tensor(iq))
    np.testing.assert_allclose(power, np.fft.fftshift(expected, 1), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(("n_window", "length"), [(32, 32), (64, 201), (512, 1999)])
def test_the_mean_spectrum_is_welchs(n_window, length):
    iq = np.random.default_rng(0).standard_normal((3, 2, length), np.float32) + 1
    expected = signal.welch(iq[:, 0] + 1j * iq[:, 1], 1, "hann", n_window, 3 * n_window // 4, None, False, False)[1]
    spectrum = MeanSpectrum(n_window)(torch.tensor(iq))
    np.testing.assert_allclose(spectrum, np.fft.fftshift(expected, 1), rtol=1e-3, atol=1e-4)


def test_a_short_signal_is_padded_to_the_long_window():
    iq = torch.randn(1, 2, 100)
    np.testing.assert_array_equal(MeanSpectrum(256)(iq), MeanSpectrum(256)(torch.nn.functional.pad(iq, (0, 156))))


@pytest.mark.parametrize("n_window", [64, 512])
def test_an_approaching_target_lies_in_the_upper_bins(n_window):
    phase = 2 * torch.pi * 0.25 * torch.arange(1024)
    power = PowerSpectrogram(n_window, 32)(torch.stack([phase.cos(), phase.sin()])[None])
    assert (power.argmax(1) == 0.75 * n_window).all()


@pytest.mark.parametrize("length", [1, 6, 7])
def test_median_is_the_lower_one(length):
    values = np.random.default_rng(0).random((4, length))
    expected = np.quantile(values, 0.5, axis=1, method="lower", keepdims=True)
    np.testing.assert_array_equal(median(torch.tensor(values)), expected)
