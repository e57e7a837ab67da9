import pytest
import torch
from torch import nn

from echokind.networks.products import Linear


@pytest.mark.parametrize("shape", [(1, 130), (300, 130), (40, 7, 130)])
@pytest.mark.parametrize("bias", [True, False])
def test_it_answers_as_torchs_own_layer_does(shape, bias):
    layer = Linear(130, 50, bias)
    values = torch.randn(shape[::-1]).permute(*reversed(range(len(shape))))  # not contiguous
    with torch.inference_mode():
        torch.testing.assert_close(layer(values), nn.functional.linear(values, layer.weight, layer.bias))
