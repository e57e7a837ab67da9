import pytest
import torch

from echokind.errors import InputError
from echokind.networks.vit import VitSM


@pytest.fixture(scope="module")
def network():
    return VitSM(3, max_length=3072, width=12, depth=2, heads=2).eval().requires_grad_(False)


def test_the_published_size_has_10_2_million_parameters():
    with torch.device("meta"):
        assert round(sum(weights.numel() for weights in VitSM(3, max_length=3072).parameters()), -5) == 10_200_000


def test_padding_changes_no_result(network):
    dwells = [torch.randn(1, 2, n_pulses) for n_pulses in (32, 1000, 2048, 3072)]
    padded, widths = torch.rand(4, 3, 384, 1152), []
    for canvas, dwell in zip(padded, dwells, strict=True):
        (image,) = network.picture(dwell)
        widths.append(image.shape[-1])
        canvas[..., : widths[-1]] = image
    alone = tuple(torch.cat(answers) for answers in zip(*map(network, dwells), strict=True))
    torch.testing.assert_close(network.classify(padded, torch.tensor(widths)), alone, atol=1e-4, rtol=0)
    assert not torch.allclose(network.classify(padded)[1], alone[1], atol=1e-3)


def test_the_longest_published_dwell_has_433_tokens(network):
    maps = network.attention(torch.randn(1, 2, 3072))
    assert maps.shape == (2, 1, 2, 433, 433)
    assert network.patch_grid(maps[..., 0, :]).shape == (2, 1, 2, 12, 36)


def test_the_patch_grid_lies_over_the_image(network):
    images = torch.rand(1, 3, 384, 96)
    per_token = torch.nn.functional.pad(network.picture.to_patches(images).mean(-1), (1, 0))
    expected = torch.nn.functional.avg_pool2d(images, 32).mean(1) - network.picture.background.mean()
    torch.testing.assert_close(network.patch_grid(per_token), expected)


@pytest.mark.parametrize(
    ("max_length", "n_frames", "width"), [(12, 4, 128), (12, 12, 384), (288, 8, 32), (2000, 64, 64)]
)
def test_a_frame_has_a_fixed_width(max_length, n_frames, width):
    network = VitSM(3, spectrogram_bins=61, max_length=max_length, width=6, depth=1)
    assert network.picture(torch.randn(1, 61, n_frames)).shape == (1, 3, 384, width)


@pytest.mark.parametrize("n_pulses", [31, 3073])
def test_a_length_without_positions_is_refused(network, n_pulses):
    with pytest.raises(InputError, match=f"length of {n_pulses}"):
        network(torch.zeros(1, 2, n_pulses))
