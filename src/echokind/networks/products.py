"""Large matrix products at the processor's full speed."""

import torch
from torch import Tensor, nn

LEAST_ROWS = 32  # for fewer, a convolution costs more to set up than it saves


def linear(values: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Torch's `linear`, but as a 1 by 1 convolution when answering on a CPU.

    Torch gives products to MKL and convolutions to oneDNN, which is twice as fast on AMD's processors.
    """
    n_values = weight.shape[1]
    is_answering = not (torch.compiler.is_exporting() or torch.is_grad_enabled())
    if not (is_answering and values.is_cpu and values.numel() >= LEAST_ROWS * n_values):
        return nn.functional.linear(values, weight, bias)
    image = values.reshape(1, 1, -1, n_values).permute(0, 3, 1, 2)
    products = nn.functional.conv2d(image, weight[:, :, None, None], bias)
    return products.permute(0, 2, 3, 1).reshape(*values.shape[:-1], -1)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)
