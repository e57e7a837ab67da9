"""Where training runs: the device, its precision, and the other processes under `torchrun`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from torch import Tensor, distributed, nn

from echokind.errors import InputError


def choose_device(name: str) -> torch.device:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    kind, _, index = str(name).partition(":")
    if kind == "auto":
        kind = next(kind for kind in available if available[kind])
    if not available.get(kind) or not (index or "0").isdigit():
        choices = ", ".join(kind for kind in available if available[kind])
        raise InputError(f"device={name!r} is not available here. Choose from auto, {choices}.")
    if kind != "cuda":
        return torch.device(kind)
    if (number := int(index or os.environ.get("LOCAL_RANK", "0"))) >= torch.cuda.device_count():
        raise InputError(f"There is no GPU {number}: this machine has {torch.cuda.device_count()}, counted from 0.")
    return torch.device(kind, number)


def has_bf16(device: torch.device) -> bool:
    """Whether the hardware multiplies in bfloat16 itself. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def reseed(device: torch.device, *keys: int) -> None:
    """Seed torch from the keys alone, so that a step is the same whatever ran before it."""
    seed = int(np.random.SeedSequence(keys).generate_state(1)[0])
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)


@contextmanager
def training_on(device: torch.device) -> Iterator[None]:
    """Join the other processes that `torchrun` started, if any, and leave the caller's random state as it was."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not distributed.is_initialized():
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    devices = [] if device.type == "cpu" else [device.index or 0]
    with (
        torch.cuda.device(device) if device.type == "cuda" else nullcontext(),
        torch.random.fork_rng(devices, device_type=device.type if devices else "cuda"),
        torch.enable_grad(),
    ):
        yield


def rank_and_world() -> tuple[int, int]:
    joined = distributed.is_available() and distributed.is_initialized()
    return (distributed.get_rank(), distributed.get_world_size()) if joined else (0, 1)


class _Summed(torch.autograd.Function):
    """The sum over processes. Its gradient is the sum of theirs."""

    @staticmethod
    def forward(ctx: object, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: object, gradient: Tensor) -> Tensor:
        return _Summed.forward(ctx, gradient)


def _normalise_together(norm: nn.BatchNorm1d | nn.BatchNorm2d, values: Tensor) -> Tensor:
    """Batch normalisation over every process's share. Torch's own refuses CPUs."""
    if not norm.training:
        return type(norm).forward(norm, values)
    assert norm.running_mean is not None and norm.running_var is not None and norm.momentum is not None
    channels_last = values.float().movedim(1, -1)
    rows = channels_last.flatten(0, -2)
    count, total, squares = _Summed.apply(
        torch.stack([torch.ones_like(rows).sum(0), rows.sum(0), rows.square().sum(0)])
    )
    mean = total / count
    variance = (squares / count - mean.square()).clamp_min(0)
    norm.running_mean.lerp_(mean.detach(), norm.momentum)
    norm.running_var.lerp_((variance * count / (count - 1)).detach(), norm.momentum)
    return ((channels_last - mean) * (variance + norm.eps).rsqrt() * norm.weight + norm.bias).movedim(-1, 1)


class _Shared(nn.Module):
    """Runs this process's share of a batch, and returns the whole batch's logits, so that any loss is unchanged."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = nn.parallel.DistributedDataParallel(network)

    def forward(self, batch: Tensor) -> tuple[Tensor]:
        rank, world = rank_and_world()
        own = torch.arange(len(batch), device=batch.device).tensor_split(world)[rank]
        logits = self.network(batch[own])[0].float()
        return (_Summed.apply(logits.new_zeros(len(batch), logits.shape[1]).index_copy(0, own, logits)),)


@contextmanager
def shared(network: nn.Module) -> Iterator[nn.Module]:
    """The network, training as one across all processes."""
    if rank_and_world()[1] == 1:
        yield network
        return
    norms = [module for module in network.modules() if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d)]
    for norm in norms:
        vars(norm)["forward"] = _normalise_together.__get__(norm)
    yield _Shared(network)
    for norm in norms:
        del vars(norm)["forward"]
