"""A whole training: validate fold by fold, calibrate on what was held out, then fit on everything."""

import hashlib
from collections.abc import Callable
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch
from rich.console import Console
from rich.progress import Progress

from echokind.conditioning.signals import fingerprints
from echokind.errors import InputError
from echokind.metrics import mean_recall, recall_interval, recalls
from echokind.networks.baselines import StackedAutoencoder
from echokind.networks.model import Model
from echokind.networks.presets import build
from echokind.runtime.spec import Spec, Validation
from echokind.training import calibration
from echokind.training.augment import Augmentation
from echokind.training.calibration import HeldOut
from echokind.training.checkpoints import Checkpoints, Curves
from echokind.training.hardware import rank_and_world, reseed, training_on
from echokind.training.intake import Intake
from echokind.training.loop import Loop
from echokind.training.members import JITTER, Heads
from echokind.training.settings import Settings, choose_recipe
from echokind.training.splits import Split, split
from echokind.training.transfer import carry_over

MOST_HELD_OUT = 3000  # windows in each fold
NOISY_SHARE = 0.4  # of the default network's batches
HEAD_STEPS = 40  # about as long as solving the heads takes, for the progress bar


@dataclass(frozen=True)
class Fitted:
    model: Model
    spec: Spec


def fit(settings: Settings, intake: Intake, checkpoint: str | Path | None, earlier: Fitted | None) -> Fitted:
    quiet = not settings.verbose
    with training_on(intake.examples.device):
        with Progress(console=Console(stderr=True), disable=quiet or rank_and_world()[0] > 0, transient=True) as bar:
            task = bar.add_task("Training")
            training = Training(settings, intake, checkpoint, earlier, lambda steps: bar.advance(task, steps))
            bar.update(task, total=training.total_steps)
            return training.run()


class Training:
    def __init__(
        self,
        settings: Settings,
        intake: Intake,
        checkpoint: str | Path | None,
        earlier: Fitted | None,
        advance: Callable[[float], None],
    ) -> None:
        self.settings, self.intake, self.earlier, self.advance = settings, intake, earlier, advance
        self.examples, self.design, self.seed = intake.examples, intake.design, int(settings.random_state)
        self.compact, targets = self.design.model == "compact", self.examples.known_targets
        self.recipe = recipe = choose_recipe(settings, self.design, len(targets))
        self.split: Split = split(
            targets,
            intake.groups,
            intake.owners,
            intake.classes,
            5 if recipe.n_folds == 1 else recipe.n_folds,
            self.seed,
        )
        self.folds = [fold for fold in np.unique(self.split.folds) if len(self.split.held_out(fold, targets))]
        self.folds = self.folds[: recipe.n_folds]
        if not self.folds:
            raise InputError("There is one sample of each class, so none can be held out. Give more, or cut dwells.")

        # Without recordings of every old class, the network would forget them, so it is left as it is.
        self.frozen = len(np.unique(targets)) < self.design.n_classes
        if self.frozen and not self.compact:
            raise InputError(
                f"Fine-tuning {self.design.model} needs samples of every class: {intake.classes.tolist()}."
            )
        self.steps = 0 if self.frozen else recipe.steps
        self.fold_steps = int(np.ceil(self.steps * recipe.fold_share))
        self.total_steps = len(self.folds) * (self.fold_steps + HEAD_STEPS) + self.steps + 2 * HEAD_STEPS

        self.asked = augmentation = Augmentation(self.design.kind, settings.speed_range, real=intake.real)
        if self.compact:
            augmentation = replace(self.asked, speed_range=max(settings.speed_range, JITTER), noisy_share=NOISY_SHARE)
        self.fingerprints = fingerprints(self.examples.known)
        job = hashlib.sha256(repr((replace(settings, verbose=False), self.design, self.fingerprints)).encode())
        job.update(self.examples.targets.tobytes() + self.split.folds.tobytes())
        job.update(repr(earlier and earlier.spec.threshold).encode())
        checkpoints = Checkpoints(checkpoint, job.hexdigest())
        self.loop = Loop(self.examples, recipe, augmentation, self.seed, checkpoints, advance)

    def run(self) -> Fitted:
        model = self._new_model(0)
        remembered = deepcopy(model) if self.earlier and self.compact else None
        heads = Heads(self.examples, self.design, self.asked, remembered)
        heads.prepare(model)
        self.advance(HEAD_STEPS)

        answers, curves = [], []
        for stage, fold in enumerate(self.folds, 1):
            model = self._new_model(stage)
            held_out = self.split.held_out(fold, self.examples.known_targets)
            curves.append(self._fit(model, heads, stage, np.flatnonzero(self.split.folds != fold), held_out))
            answers.append(self._answer(model, fold, held_out))
        held = HeldOut(*map(np.concatenate, zip(*answers, strict=True)))
        # The last fold's network goes on to learn from everything, which halves the work that it needs.
        self._fit(model, heads, 0, np.arange(len(self.examples.known)), None)
        return Fitted(model, self._calibrate(model, held, curves[0]))

    def _new_model(self, stage: int) -> Model:
        reseed(self.examples.device, self.seed, stage)
        model = build(self.design).eval()
        if self.earlier:
            places = np.searchsorted(self.intake.classes, self.earlier.spec.classes)
            carry_over(self.earlier.model, model, torch.from_numpy(places))
        return model.to(self.examples.device)

    def _fit(self, model: Model, heads: Heads, stage: int, rows: np.ndarray, held_out: np.ndarray | None) -> Curves:
        examples, network = self.examples, model.learned.body
        if isinstance(network, StackedAutoencoder) and stage and not self.earlier:
            unlabelled = examples.stack(examples.balanced(rows, 20_000), self.design.longest)
            network.pretrain(unlabelled, steps=min(self.fold_steps, 200), seed=self.seed)
        steps = self.fold_steps if stage else self.steps
        curves = self.loop.train(model, stage, steps, examples.with_outliers(rows), held_out if stage == 1 else None)
        reseed(examples.device, self.seed, stage, steps)
        heads.fit(model, rows)
        self.advance(HEAD_STEPS)
        return curves

    def _answer(self, model: Model, fold: int, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        rows = rows[:: -(-len(rows) // MOST_HELD_OUT)]
        scores, distances = self.examples.apply(model.opinions, rows)
        stressed = scores
        if self.compact:
            stress = replace(self.asked, noisy_share=1)
            stressed = self.examples.apply(lambda stack: model.opinions(stress(stack)), rows)[0]
        targets = self.examples.targets[rows]
        return rows, targets, np.full(len(rows), fold), scores.numpy(), distances.numpy(), stressed.numpy()

    def _calibrate(self, model: Model, held: HeldOut, curves: Curves) -> Spec:
        design, intake = self.design, self.intake
        groups = None if self.split.groups is None else self.split.groups[held.rows]
        n_groups = len(held.rows) if groups is None else len(np.unique(groups))
        notes = intake.notes + self.split.notes
        if self.frozen and self.earlier:
            predicted = (model.calibration.score_weights.cpu().numpy() @ held.scores)[:, : design.n_classes].argmax(1)
            typical, correlation = self.earlier.spec.typical_novelty, self.earlier.spec.window_correlation
            notes.append("The estimate covers only the classes in the new data. The earlier threshold was kept.")
        else:
            predicted = calibration.unbiased_predictions(held, design.n_classes, n_groups)
            by_distance = self.compact or design.kind != "profile"
            calibration.calibrate(model.calibration, held, n_groups, by_distance)
            novelty = calibration.novelty_of(model.calibration, held)
            model.calibration.threshold.fill_(np.quantile(novelty, 1 - self.settings.false_reject, method="higher"))
            units = held.targets if groups is None else groups * design.n_classes + held.targets
            typical, correlation = float(np.median(novelty)), calibration.window_correlation(novelty, units)
        if self.earlier:
            notes.append("The estimate holds only if the earlier model was not trained on these groups.")
        if not self.compact:
            notes.append(
                "The estimate and the threshold come from one fold, before the network trained on all the data."
            )

        interval = recall_interval(held.targets, predicted, groups)
        by_class = recalls(held.targets, predicted, np.arange(design.n_classes))
        validation = Validation(
            method=self.split.method,
            mean_recall=mean_recall(held.targets, predicted),
            interval=None if interval is None or "stretches" in self.split.method else list(interval),
            n_groups=0 if groups is None else n_groups,
            n_samples=len(held.rows),
            recalls=[None if np.isnan(recall) else float(recall) for recall in by_class],
            notes=notes,
            curves=curves,
        )
        return Spec(
            kind=design.kind,
            classes=intake.classes.tolist(),
            n_channels=design.n_channels,
            min_length=model.min_length,
            max_length=design.longest,
            prf=None if self.settings.prf is None else float(self.settings.prf),
            real=intake.real,
            threshold=float(model.calibration.threshold),
            typical_novelty=typical,
            window_correlation=correlation,
            architecture=asdict(design),
            settings={name: np.array(value).item() for name, value in asdict(self.settings).items()},
            validation=validation,
            fingerprints=sorted({*self.fingerprints, *(self.earlier.spec.fingerprints if self.earlier else ())}),
        )
