import numpy as np
import pytest
import torch
from scipy import signal

from echokind.dsp.wavelet_filters import dual_tree_basis, hilbert_filter, lowpass_filters
from echokind.dsp.wavelets import Denoiser, FilterBank
from echokind.errors import InputError
from echokind.simulate import rotorcraft_flights


def as_stack(samples):
    return torch.view_as_real(torch.tensor(np.array(samples))).mT.float()


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("lowpass", lowpass_filters())
def test_the_filters_are_orthonormal(lowpass):
    np.testing.assert_allclose(np.correlate(lowpass, lowpass, "full")[15::2], np.eye(8)[0], atol=1e-9)


@pytest.mark.parametrize("function", [4, 6])
def test_the_trees_make_a_one_sided_wavelet_from_level_two(function):
    real, imaginary = dual_tree_basis(3)[:, function]
    sides = (np.abs(np.fft.fft(real + 1j * imaginary, 2048)) ** 2).reshape(2, -1).sum(1)
    assert sides.min() < 1e-4 * sides.max()


def test_the_hilbert_filter_turns_a_cosine_into_a_sine():
    phase = 0.4 * np.arange(400)
    turned = np.convolve(np.cos(phase), hilbert_filter(), "same")
    np.testing.assert_allclose(turned[64:-64], np.sin(phase)[64:-64], atol=2e-3)


@pytest.mark.parametrize(("levels", "length"), [(1, 33), (3, 32), (3, 1021), (5, 1024)])
def test_round_trip(levels, length):
    bank, iq = FilterBank(dual_tree_basis(levels), 2**levels), noise(3, 2, length)
    torch.testing.assert_close(bank.synthesise(bank.analyse(iq), length), iq, atol=1e-5, rtol=0)


def test_a_huge_threshold_leaves_only_the_approximation():
    phase = 2 * torch.pi * torch.tensor([[0.01], [0.2], [-0.35]]) * torch.arange(1024)
    tones = torch.stack([phase.cos(), phase.sin()], 1)
    expected = tones * torch.tensor([1, 0, 0])[:, None, None]
    denoised = Denoiser(threshold=1e9)(tones + 1e-4 * noise(3, 2, 1024))
    torch.testing.assert_close(denoised[..., 200:-200], expected[..., 200:-200], atol=0.05, rtol=0)


@pytest.mark.parametrize("cycles", [0.1, -0.1, 0.17, -0.17, 0.35, -0.35])
def test_doppler_keeps_its_direction(cycles):
    pulses = np.arange(2000)
    tone = np.exp(2j * np.pi * cycles * pulses)
    burst = 6 * tone * (np.abs(pulses - 1000) < 200)
    in_phase, quadrature = Denoiser()(as_stack([burst]) + noise(1, 2, 2000))[0].numpy()
    right, wrong = (abs(np.vdot(wave, in_phase + 1j * quadrature)) for wave in (tone, tone.conj()))
    assert 0.6 < right / (6 * 400) < 1
    assert wrong < 0.05 * right


@pytest.mark.parametrize("length", [32, 33, 500])
def test_gain_batch_and_autocast_change_nothing(length):
    denoiser, iq = Denoiser(), noise(3, 2, length)
    gains = torch.tensor([1e-25, 1, 1e25])[:, None, None]
    with torch.autocast("cpu", torch.bfloat16):
        together = denoiser(iq * gains) / gains
    torch.testing.assert_close(together, torch.cat([denoiser(dwell[None]) for dwell in iq]))


def test_silence_stays_silent():
    assert (Denoiser()(torch.zeros(1, 2, 64)) == 0).all()


@pytest.mark.parametrize("helicopter", ["helicopter-3-blade", "helicopter-4-blade"])
def test_simulated_helicopters_at_0_db_gain_5_db(helicopter):
    flights = rotorcraft_flights([helicopter], 8, duration_s=0.3, snr_db=(0, 0))
    high_pass = signal.butter(4, 0.02, "highpass", output="sos")
    noisy = as_stack([signal.sosfiltfilt(high_pass, flight.samples) for flight in flights])
    clean = as_stack([signal.sosfiltfilt(high_pass, flight.clean) for flight in flights])
    before, after = ((iq - clean).square().sum((1, 2)) for iq in (noisy, Denoiser()(noisy)))
    assert 10 * (before / after).log10().mean() > 5


def test_bad_input_is_refused():
    with pytest.raises(InputError, match="at least 32"):
        Denoiser()(torch.zeros(1, 2, 31))
    with pytest.raises(InputError, match="levels=0"):
        Denoiser(levels=0)
