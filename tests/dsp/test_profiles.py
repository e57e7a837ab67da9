import numpy as np
import pytest
import torch

from echokind.dsp.profiles import centroid, l2_normalise, normalise_and_centre


@pytest.fixture(params=[64, 51])
def profiles(request):
    return (np.random.default_rng(0).random((5, request.param)) ** 20).astype(np.float32)


@pytest.mark.parametrize("gain", [1, 1e-25, 1e25])
def test_eq_1_at_any_gain(profiles, gain):
    expected = profiles / np.linalg.norm(profiles, axis=1, keepdims=True)
    np.testing.assert_allclose(l2_normalise(torch.tensor(profiles) * gain), expected, atol=1e-6)


def test_eq_2_and_the_cyclic_shift(profiles):
    n_cells = profiles.shape[1]
    for profile in profiles:
        gravity = np.average(np.arange(n_cells), weights=profile)
        expected = np.roll(profile, n_cells // 2 - round(gravity)) / np.linalg.norm(profile)
        assert centroid(torch.tensor(profile)).item() == pytest.approx(gravity, abs=1e-4)
        np.testing.assert_allclose(normalise_and_centre(torch.tensor(profile)), expected, atol=1e-6)


def test_an_empty_profile_stays_empty():
    assert (normalise_and_centre(torch.zeros(2, 1, 16)) == 0).all()
