"""The default model with one ingredient taken away: by reweighing a fitted model's members, or by fitting again."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from unittest.mock import patch

import torch
from accuracy_tasks import Fold
from torch import Tensor

from echokind.estimators import Classifier
from echokind.networks.model import Model

WEIGHTS = ("score_weights", "distance_weights", "none_weights")


@dataclass(frozen=True, eq=False)
class Removal:
    """What to change for a fit, and the folds of each task on which the change can matter."""

    folds: dict[str, tuple[int, ...]] = field(default_factory=dict)
    constants: dict[str, float] = field(default_factory=dict)  # of modules in echokind.training
    options: dict[str, float] = field(default_factory=dict)  # of the estimator

    @contextmanager
    def applied(self) -> Iterator[None]:
        with ExitStack() as stack:
            for name, value in self.constants.items():
                stack.enter_context(patch(f"echokind.training.{name}", value))
            yield


NOTHING = Removal()
REMOVALS = {
    "noise augmentation": Removal(
        {"aircraft_noisy": (0,), "rotor_noisy": (0,)}, {"stages.NOISY_SHARE": 0.0, "members.N_NOISY": 0}
    ),
    "speed_range": Removal({"rotor_speed": (0, 1)}, options={"speed_range": 1.0}),
    "contrast allowance": Removal({"vehicles_few": (0,)}, {"stages.CONTRAST_DB": 0.0}),
    "averaged prototypes": Removal({"vehicles_few": (0,)}, {"closed_form.OWN_SHARE": 1.0}),
}


def blends(model: Model) -> dict[str, Tensor]:
    """Other shares for the members than those that the held-out groups chose."""
    chosen = model.calibration.score_weights + 1e-9  # where one member has all the say, the rest share it without it
    alone = dict(zip(model.members, torch.eye(len(chosen)).to(chosen), strict=True))
    return {
        "equal weights": torch.ones_like(chosen),
        **{f"without {name}": chosen * (1 - only) for name, only in alone.items()},
        **{f"{name} alone": only for name, only in alone.items()},
    }


@contextmanager
def blended(model: Model, shares: Tensor) -> Iterator[None]:
    """Each set of weights keeps its sum, or a member with little say would be drowned by "none of these"."""
    calibration = model.calibration
    chosen = {name: getattr(calibration, name) for name in WEIGHTS}
    try:
        for name, weights in chosen.items():
            setattr(calibration, name, shares / shares.sum() * weights.sum())
        yield
    finally:
        for name, weights in chosen.items():
            setattr(calibration, name, weights)


def reblended_figures(classifier: Classifier, fold: Fold) -> dict[str, float]:
    """The fold's figure under each blend. The threshold is not set again, so the share rejected would say nothing."""
    model, figures, heard = classifier.network_, {}, {}
    ask_members = model.opinions

    def ask_once(stack: Tensor, chosen: object = None) -> tuple[Tensor, Tensor]:
        """Every member answers, since another blend may give any of them a say."""
        if (key := stack.cpu().numpy().tobytes()) not in heard:
            heard[key] = ask_members(stack)
        return heard[key]

    with patch.object(model, "opinions", ask_once):
        for name, shares in blends(model).items():
            with blended(model, shares):
                decisions = classifier.identify(fold.test.signals)
            figures[name] = fold.score(classifier.classes_[decisions.probabilities.argmax(1)], decisions.novelty)
    return figures
