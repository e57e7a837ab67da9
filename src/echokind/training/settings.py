"""What the user chose, and the training recipe that follows from it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
from typing import Any

import torch
from torch import Tensor, nn

from echokind.errors import InputError
from echokind.networks.presets import MODELS, Architecture
from echokind.runtime.spec import TRANSFORMERS
from echokind.training.losses import rejection_loss

WIDEST_SPEED_RANGE = 4
N_FOLDS = 4
SHORT_RUN_STEPS = 2000  # of 32 samples


@dataclass(frozen=True)
class Settings:
    """An estimator's parameters, checked. The estimators document them."""

    kind: str
    model: str
    epochs: int | None
    false_reject: float
    random_state: int
    device: str
    verbose: bool
    width: int | None
    depth: int | None
    heads: int | None
    prf: float | None = None
    speed_range: float = 1.0
    denoise: bool | None = None
    flashes_only: bool = False
    rejection_weight: float = 2.0

    def __post_init__(self) -> None:
        if self.model not in MODELS[self.kind]:
            raise InputError(f"model={self.model!r} does not take {self.kind} data. Choose from {MODELS[self.kind]}.")
        if self.kind == "iq" and self.prf is None:
            raise InputError("prf is missing. Give the pulse repetition frequency in Hz, as in prf=5000.")
        for name, kind, low, high in (
            ("epochs", Integral, 1, 1e6),
            ("false_reject", Real, 0, 0.5),
            ("random_state", Integral, 0, 2**32 - 1),
            ("width", Integral, 2, 4096),
            ("depth", Integral, 1, 48),
            ("heads", Integral, 1, 64),
            ("prf", Real, 1e-3, 1e12),
            ("speed_range", Real, 1, WIDEST_SPEED_RANGE),
            ("rejection_weight", Real, 0, 1e3),
        ):
            value = getattr(self, name)
            if value is None and name in ("epochs", "width", "depth", "heads", "prf"):
                continue
            if not (isinstance(value, kind) and low <= value <= high):  # type: ignore[operator]
                what = "a whole number" if kind is Integral else "a number"
                raise InputError(f"{name}={value!r} is out of range. Give {what} from {low:g} to {high:g}.")
        if self.sizes and self.model not in TRANSFORMERS:
            raise InputError(f"{' and '.join(self.sizes)} apply to {' and '.join(TRANSFORMERS)}, not to {self.model}.")

    def following(self, earlier: dict[str, Any]) -> "Settings":
        """These settings for fine-tuning a model that had those, whose shape cannot change."""
        fixed = {name: earlier[name] for name in ("kind", "model", "prf", "denoise", "width", "depth", "heads")}
        for name, theirs in fixed.items():
            if (ours := getattr(self, name)) not in (None, theirs):
                raise InputError(
                    f"The earlier model has {name}={theirs!r}, not {ours!r}. Fine-tuning cannot change that."
                )
        return replace(self, **fixed)

    @property
    def sizes(self) -> dict[str, int]:
        return {name: int(size) for name in ("width", "depth", "heads") if (size := getattr(self, name)) is not None}


def warm_cosine(progress: float) -> float:
    return min(progress / 0.15 + 0.02, 0.5 + 0.5 * math.cos(math.pi * max(progress - 0.15, 0) / 0.85))


def halving(progress: float) -> float:
    """The ViT paper's schedule: halved every 12 of 80 epochs, in proportion for another number."""
    return 0.5 ** int(progress * 80 / 12)


@dataclass(frozen=True)
class Recipe:
    steps: int  # on all the data; each validation fold takes `fold_share` of it first
    batch_size: int
    optimiser: Callable[..., torch.optim.Optimizer]
    schedule: Callable[[float], float] = warm_cosine
    loss: Callable[[Tensor, Tensor], Tensor] = nn.functional.cross_entropy
    outlier_share: float = 1.0  # of a batch, beside one class's
    crop: float = 1.0
    n_folds: int = 1
    fold_share: float = 0.5


def choose_recipe(settings: Settings, design: Architecture, n_windows: int) -> Recipe:
    def steps(batch_size: int, epochs: float, fewest: int = 1, most: float = math.inf) -> int:
        per_epoch = math.ceil(n_windows / batch_size)
        return int(settings.epochs * per_epoch if settings.epochs else min(max(epochs * per_epoch, fewest), most))

    if design.model == "vit-s-m":
        adam = partial(torch.optim.Adam, weight_decay=1e-4)
        if steps(32, 80) >= SHORT_RUN_STEPS:
            return Recipe(steps(32, 80), 32, partial(adam, lr=2e-3), halving)
        # The paper takes 27,000 steps. A short run needs more of them from its samples, and gentler ones.
        return Recipe(steps(8, 80), 8, partial(adam, lr=5e-4 * math.sqrt(384 / design.sizes.get("width", 384))))
    if design.model == "cnn-bert":
        rate = 2e-4 * math.sqrt(768 / design.sizes.get("width", 768))
        loss = partial(rejection_loss, weight=settings.rejection_weight)
        batch_size = 32 if steps(32, 10) >= SHORT_RUN_STEPS else 16
        return Recipe(steps(batch_size, 10, 240), batch_size, partial(torch.optim.AdamW, lr=rate), loss=loss)
    if design.model != "compact":
        return Recipe(steps(32, 30, 600), 32, partial(torch.optim.AdamW, lr=1e-3))

    # Small networks learn the person or the set-up if they train for long, so the work is capped, by the signal's size.
    if design.kind == "profile":
        batch_size, most = 64, 1000 * 128 / min(max(design.typical, 128), 512)
    else:
        values = design.typical * (1 if design.kind == "iq" else min(design.n_channels, 128) / 4)
        batch_size, most = 32, min(max(250 * 2048 / values, 100), 600)
    return Recipe(
        steps(batch_size, 30, 150, most * max(n_windows / 20_000, 1) ** 0.5),
        batch_size,
        partial(torch.optim.AdamW, lr=5e-3, weight_decay=0.05),
        loss=partial(nn.functional.cross_entropy, label_smoothing=0.1),
        outlier_share=0.25,
        crop=0.8,
        n_folds=N_FOLDS,
        fold_share=0.4,
    )
