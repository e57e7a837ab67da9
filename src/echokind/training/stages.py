"""The stages of a training: one model for each validation fold, and then the one that is kept."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from rich.progress import Progress

from echokind.errors import InputError
from echokind.networks.baselines import StackedAutoencoder
from echokind.networks.model import Model
from echokind.networks.presets import build
from echokind.training.augment import Augmentation
from echokind.training.checkpoints import Checkpoints, Curves
from echokind.training.hardware import reseed
from echokind.training.held_out import HeldOut, ask
from echokind.training.intake import Intake
from echokind.training.loop import Loop
from echokind.training.members import Heads
from echokind.training.settings import Settings, choose_recipe
from echokind.training.splits import Split
from echokind.training.transfer import carry_over

NOISY_SHARE = 0.4  # of the default network's batches
# Where no groups show how recordings differ, a target that is a fifth nearer or further should still be known.
CONTRAST_DB = 3.0
HEAD_STEPS = 40  # about as long as solving the heads takes, for the progress bar


class Stages:
    """`model` is the latest stage's. Every stage is seeded by its number, so a checkpoint can stand in for it."""

    def __init__(
        self, settings: Settings, intake: Intake, earlier: Model | None, checkpoints: Checkpoints, bar: Progress
    ) -> None:
        self.intake, self.earlier, self.bar, self.seed = intake, earlier, bar, int(settings.random_state)
        self.examples, self.design, self.compact = intake.examples, intake.design, settings.model == "compact"
        self.recipe = choose_recipe(settings, self.design, len(self.examples.known))
        # Without recordings of every old class the network would forget them, so it is left as it is.
        self.frozen = len(np.unique(self.examples.known_targets)) < self.design.n_classes
        if self.frozen and not self.compact:
            raise InputError(f"Fine-tuning {settings.model} needs samples of every class: {intake.classes.tolist()}.")
        self.steps = 0 if self.frozen else self.recipe.steps
        self.task = bar.add_task("Training", total=self.steps + HEAD_STEPS)

        self.asked = augmentation = Augmentation(self.design.kind, settings.speed_range, real=intake.real)
        if self.compact:
            augmentation = replace(self.asked, noisy_share=NOISY_SHARE)
        self.loop = Loop(self.examples, self.recipe, augmentation, self.seed, checkpoints, self._advance)
        self.stage, self.curves = 0, Curves()
        self.model = self._new_model()
        carried_over = deepcopy(self.model) if earlier and self.compact else None
        self.heads = Heads(self.examples, self.design, self.asked, carried_over, self.frozen)

    def validate(self, split: Split, most_folds: int) -> HeldOut:
        targets = self.examples.known_targets
        folds = [fold for fold in np.unique(split.folds) if len(split.held_out(fold, targets))][:most_folds]
        if not folds:
            raise InputError("There is one sample of each class, so none can be held out. Give more, or cut dwells.")
        steps = int(np.ceil(self.steps * self.recipe.fold_share))
        self.bar.update(self.task, total=(self.bar.tasks[0].total or 0) + len(folds) * (steps + HEAD_STEPS))
        answers, asked = [], self.asked
        if self.compact and self.design.kind == "profile" and split.groups is None:
            asked = replace(asked, contrast_db=CONTRAST_DB)
        for fold in folds:
            self.stage += 1
            self.model, held_out = self._new_model(), split.held_out(fold, targets)
            rows = np.flatnonzero(split.folds != fold)
            if isinstance(network := self.model.learned.body, StackedAutoencoder) and not self.earlier:
                unlabelled = self.examples.stack(self.examples.balanced(rows, 20_000), self.design.longest)
                network.pretrain(unlabelled, steps=min(steps, 200), seed=self.seed)
            self._fit(steps, rows, held_out if self.stage == 1 else None)
            answers.append(ask(self.model, self.examples, fold, held_out, asked, self.compact))
        return HeldOut.joined(answers)

    def finish(self) -> Model:
        """The last fold's network goes on to learn from everything, which saves much of the work."""
        self.stage += 1
        self._fit(self.steps, np.arange(len(self.examples.known)), None)
        return self.model

    def _advance(self, steps: float) -> None:
        self.bar.advance(self.task, steps)

    def _new_model(self) -> Model:
        reseed(self.examples.device, self.seed, self.stage)
        model = build(self.design).eval()
        if self.earlier:
            carry_over(self.earlier, model, torch.from_numpy(self.intake.earlier_places))
        return model.to(self.examples.device)

    def _fit(self, steps: int, rows: np.ndarray, watched: np.ndarray | None) -> None:
        self.curves |= self.loop.train(self.model, self.stage, steps, self.examples.with_outliers(rows), watched)
        reseed(self.examples.device, self.seed, self.stage, steps)
        self.heads.fit(self.model, rows)
        self._advance(HEAD_STEPS)
