import io
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from scipy.special import softmax

import echokind as ek
from echokind.evaluation.explain import explain
from echokind.report.explanation import draw_saliency, explanation_figure
from echokind.runtime.answers import Answering


class Detector(Answering):
    """A model whose one reason is known: the log odds of "yes" are `evidence(stack)`."""

    def __init__(self, kind, n_channels, length, evidence, real=False):
        self.classes_, self.evidence = np.array(["no", "yes"]), evidence
        sizes = {"n_channels": n_channels, "min_length": length, "max_length": length}
        pooling = {"threshold": 1, "typical_novelty": 0, "window_correlation": 1}
        self.spec_ = SimpleNamespace(
            kind=kind, classes=["no", "yes"], prf=1000, real=real, architecture={"denoise": False}, **sizes, **pooling
        )

    def run(self, stack):
        return softmax(np.outer(self.evidence(stack), [0, 1]), 1), np.zeros(len(stack))


def burst(cycles):
    """Noise, a tone throughout that no detector here cares for, and a burst in the sixth eighth of the time."""
    pulses, noise = np.arange(1024), np.random.default_rng(0).normal(size=(1024, 2)) @ [0.05, 0.05j]
    return noise + np.exp(2j * np.pi * 0.07 * pulses) + np.exp(2j * np.pi * cycles * pulses) * (pulses // 128 == 5)


def tone_detector(cycles, real=False):
    wave = np.exp(-2j * np.pi * cycles * np.arange(1024))
    return Detector("iq", 2, 1024, lambda stack: np.abs((stack[:, 0] + 1j * stack[:, 1]) @ wave) / 30, real)


@pytest.mark.parametrize(("cycles", "real"), [(0.27, False), (-0.27, False), (0.27, True)])
def test_occlusion_finds_the_burst_and_draws_it_at_its_time_and_doppler(cycles, real):
    explanation = explain(tone_detector(cycles, real), burst(cycles).real if real else burst(cycles))
    axes = Figure().subplots()
    draw_saliency(axes, explanation)
    left, right, low, high = axes.images[-1].get_extent()
    opacity = axes.images[-1].get_array()[..., 3]
    row, column = (np.unravel_index(opacity.argmax(), opacity.shape) + np.array(0.5)) / opacity.shape
    doppler_hz = low + row * (high - low)
    assert (abs(doppler_hz) if real else doppler_hz) == pytest.approx(1000 * cycles, abs=25)
    assert left + column * (right - left) == pytest.approx(0.704, abs=0.01)
    assert explanation.saliency[:, 5].sum() > 0.8 * explanation.saliency.sum()


def test_a_long_signal_is_explained_by_its_clearest_window():
    explanation = explain(tone_detector(0.27), np.concatenate([burst(-0.1), burst(-0.1), burst(0.27), burst(-0.1)]))
    assert (explanation.start, len(explanation.signal), explanation.label) == (2048, 1024, "yes")


def test_occlusion_finds_the_peak_that_matters_in_a_profile():
    profile = np.ones(128)
    profile[[30, 90]] = 9, 5
    saliency = explain(Detector("profile", 1, 128, lambda stack: stack[:, 0, 90]), profile).saliency
    assert saliency[90] == pytest.approx(4, abs=0.01)
    assert not saliency[:85].any()


def test_occlusion_finds_the_cell_that_matters_in_a_spectrogram():
    levels = np.zeros((16, 4))
    levels[[3, 11], [0, 2]] = 6
    saliency = explain(Detector("spectrogram", 16, 4, lambda stack: stack[:, 11, 2]), levels).saliency
    assert np.argwhere(saliency).tolist() == [[11, 2]]


@pytest.mark.parametrize("kind", ["profile", "iq", "spectrogram"])
def test_the_default_model_is_explained_by_occlusion(trained, simulated, kind):
    signal = simulated(kind, seed=1)[0][-1]
    explanation = explain(trained(kind), signal)
    assert (explanation.method, explanation.label) == ("occlusion", trained(kind).identify([signal]).label[0])
    assert explanation.saliency.min() >= 0 and explanation.saliency.max() > 0
    assert len(explanation_figure(explanation).axes) == (2 if kind == "spectrogram" else 3)


def test_cnn_berts_attention_follows_the_target_in_the_raw_profile(simulated):
    classifier = ek.ProfileClassifier("cnn-bert", epochs=1, width=8, depth=2, heads=2).fit(*simulated("profile"))
    profile = np.zeros(64)
    profile[10:15] = 1, 4, 2, 1, 3
    here, there = explain(classifier, profile), explain(classifier, np.roll(profile, 30))
    assert here.attention.shape == (2, 2, 64, 64) and here.embeddings.shape == (2, 64, 8)
    np.testing.assert_allclose(np.roll(here.saliency, 30), there.saliency)
    offset = here.processed.argmax() - profile.argmax()
    np.testing.assert_allclose(np.roll(here.saliency, offset), here.attention.mean((0, 1, 2)))
    figure = explanation_figure(here, r"$\broken{.npy", range_cell_m=0.5)
    figure.savefig(io.BytesIO(), dpi=20)
    assert len(figure.axes) == 3 + 3 + 3 * 3
    assert figure.axes[0].get_xlim() == (0, 31.5)


def test_vits_attention_is_the_class_tokens_and_covers_whole_patches(simulated):
    classifier = ek.DopplerClassifier(10_000, "vit-s-m", epochs=1, width=8, depth=2, heads=2).fit(*simulated("iq"))
    iq = simulated("iq")[0][0][:300]
    explanation, model = explain(classifier, iq), classifier.network_
    assert explanation.attention.shape == (2, 2, 12, 4) and explanation.denoised
    assert explanation.n_steps == pytest.approx(4 * 1024 / 12)
    maps = model.learned.body.attention(model.front(torch.tensor(np.stack([iq.real, iq.imag]))[None])).detach()
    assert explanation.saliency[5, 2] == pytest.approx(maps[:, 0, :, 0, 1 + 2 * 12 + 5].mean().item(), rel=1e-4)
    assert len(explanation_figure(explanation).axes) == 3 + 2 * 3
