"""Score echokind's default model beside its peers on measured data, and print Markdown tables.

Run: python benchmarks/accuracy.py [TASK ...] --cache FOLDER. The peers need aeon and huggingface_hub.
A run resumes from FOLDER. Delete FOLDER/echokind after a change to the model, and FOLDER/peers after one to the peers.
"""

import argparse
import json
import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import peers
from ablation import NOTHING, REMOVALS, Removal, reblended_figures
from accuracy_tasks import TASKS, Fold, Part
from speed import hardware, print_table

from echokind import InputError, simulate
from echokind.estimators import CLASSIFIERS, Classifier
from echokind.files import written_whole

SIMULATIONS = {"simulated_rotorcraft": simulate.rotorcraft_flights, "simulated_aircraft": simulate.aircraft_flights}
N_TRAINING_FLIGHTS, N_FRESH_FLIGHTS, DWELLS = 8, 20, (1024, 2048, 3072)
N_NOISE_ONLY = 500
SATURATED = 99.0  # such a peer leaves too little error for a ratio
LEAST_RATIO = 0.25  # in the mean, so that no one task decides it


@cache
def fitted(train: Part, seed: int, speed_range: float = 1.0, removal: Removal = NOTHING) -> tuple[Classifier, float]:
    """The default model, and the seconds that fitting it took."""
    options = {"prf": train.prf, "speed_range": speed_range} if train.kind == "iq" else {}
    classifier, started = CLASSIFIERS[train.kind](random_state=seed, **options | removal.options), time.perf_counter()
    with removal.applied():
        classifier.fit(train.signals, train.labels, train.groups)
    return classifier, time.perf_counter() - started


def noise_only(like: Part, seed: int) -> list[np.ndarray]:
    """Complex white noise, in the shapes and form of these samples."""
    rng = np.random.default_rng([seed, N_NOISE_ONLY])
    form = {"iq": np.complex64, "profile": np.abs, "spectrogram": lambda noise: 20 * np.log10(np.abs(noise))}[like.kind]
    shapes = [like.signals[row].shape for row in rng.integers(len(like), size=N_NOISE_ONLY)]
    return [form(rng.normal(size=(*shape, 2)) @ [1, 1j]) for shape in shapes]


def rejected(classifier: Classifier, signals: list[np.ndarray]) -> float:
    return 100 * float(classifier.identify(signals).unknown.mean())


def measure(fold: Fold, is_first: bool, seed: int, speed_range: float, removal: Removal) -> dict[str, Any]:
    classifier, seconds = fitted(fold.train, seed, speed_range, removal)
    decisions = classifier.identify(fold.test.signals)
    return {
        "figure": fold.score(classifier.classes_[decisions.probabilities.argmax(1)], decisions.novelty),
        "rejected": 100 * float(decisions.unknown[fold.known].mean()),
        "seconds": seconds,
        "noise_rejected": rejected(classifier, noise_only(fold.train, seed)) if is_first else None,
        "blends": reblended_figures(classifier, fold) if removal is NOTHING else {},
    }


def fresh_flights_rejected(name: str, seed: int) -> dict[str, float]:
    flown = SIMULATIONS[name](n_flights=N_TRAINING_FLIGHTS, seed=2 * seed)
    fresh = SIMULATIONS[name](n_flights=N_FRESH_FLIGHTS, seed=2 * seed + 1)
    kind = "iq" if flown[0].samples.ndim == 1 else "profile"
    classifier, _ = fitted(Part(kind, flown[0].radar.prf, *simulate.gather(flown, DWELLS)), seed)
    cuts = {"windows": DWELLS, "whole flights, pooled": None} if kind == "iq" else {"profiles": None}
    return {what: rejected(classifier, simulate.gather(fresh, dwells)[0]) for what, dwells in cuts.items()}


@dataclass(frozen=True)
class Results:
    """Each figure is worked out when it is first asked for, and kept in a JSON file of its own."""

    data: Path
    folder: Path
    seed: int

    def _kept(self, whose: str, key: str, work: Callable[[], Any]) -> Any:
        path = self.folder / whose / f"seed-{self.seed}" / (re.sub(r"\W+", "-", key) + ".json")
        if not path.exists():
            text = json.dumps(work())
            with written_whole(path) as scratch:
                scratch.write_text(text)
        return json.loads(path.read_text())

    def of_peers(self, name: str) -> dict[str, float]:
        """The mean over folds for each peer, best first."""
        task, folds = TASKS[name], TASKS[name].folds(self.data)
        figures = {
            called: np.mean(
                [
                    self._kept("peers", f"{name} {index} {called}", partial(peer.score, task, fold, self.seed))
                    for index, fold in enumerate(folds)
                ]
            )
            for called, peer in peers.entered(task, folds[0]).items()
        }
        return dict(sorted(figures.items(), key=lambda item: -item[1]))

    def of_echokind(self, name: str, only: tuple[int, ...] = (), without: str = "") -> list[dict[str, Any]]:
        """What `measure` gives for each fold, or for `only` some."""
        task, removal = TASKS[name], REMOVALS[without] if without else NOTHING
        return [
            self._kept(
                "echokind",
                f"{name} {index} {f'without {without}' if without else 'default'}",
                partial(measure, fold, index == 0, self.seed, task.speed_range, removal),
            )
            for index, fold in enumerate(task.folds(self.data))
            if not only or index in only
        ]

    def of_simulation(self, name: str) -> dict[str, float]:
        return self._kept("echokind", name, partial(fresh_flights_rejected, name, self.seed))


def mean(runs: list[dict[str, Any]], key: str) -> float:
    return float(np.mean([run[key] for run in runs]))


def peer_rows(results: Results, names: list[str]) -> Iterator[tuple]:
    for name in names:
        (best, figure), *others = results.of_peers(name).items()
        yield name, f"{figure:.1f}", best, "; ".join(f"{other} {theirs:.1f}" for other, theirs in others)


def print_accuracy(results: Results, names: list[str], with_peers: bool) -> None:
    ratios = []

    def beside_best_peer(name: str, ours: float) -> tuple:
        peer, theirs = next(iter(results.of_peers(name).items()))
        if theirs >= SATURATED:
            return f"{theirs:.1f}", peer, "-"
        ratios.append((100 - ours) / (100 - theirs))
        return f"{theirs:.1f}", peer, f"{ratios[-1]:.2f}"

    def row(name: str) -> tuple:
        runs = results.of_echokind(name)
        ours, shares = mean(runs, "figure"), (mean(runs, "rejected"), runs[0]["noise_rejected"])
        compared = beside_best_peer(name, ours) if with_peers else ()
        return name, f"{ours:.1f}", *compared, *(f"{share:.1f}%" for share in shares), f"{mean(runs, 'seconds'):.0f}"

    theirs = ("best peer", "which", "error ratio") * with_peers
    print_table(("task", "echokind", *theirs, "known rejected", "noise rejected", "seconds a fit"), map(row, names))
    if ratios:
        geometric = np.exp(np.log(np.maximum(ratios, LEAST_RATIO)).mean())
        print(
            f"\nError ratios: geometric mean {geometric:.2f} (each taken as at least {LEAST_RATIO}), "
            f"median {np.median(ratios):.2f}. A task whose best peer reaches {SATURATED:g} has none."
        )


def simulation_rows(results: Results, names: list[str]) -> Iterator[tuple]:
    for name in names:
        yield from ((name, what, f"{share:.1f}%") for what, share in results.of_simulation(name).items())


def blend_rows(results: Results, names: list[str]) -> list[tuple]:
    """A column for each task. A blend is blank where that kind of signal has no such member."""
    columns = []
    for runs in map(results.of_echokind, names):
        by_fold = [{"default": run["figure"], **run["blends"]} for run in runs]
        columns.append({blend: f"{mean(by_fold, blend):.1f}" for blend in by_fold[0]})
    blends = dict.fromkeys(blend for column in columns for blend in column)
    in_order = sorted(blends, key=lambda blend: (blend.endswith("alone"), blend.startswith("without")))
    return [(blend, *(column.get(blend, "") for column in columns)) for blend in in_order]


def removal_rows(results: Results, names: list[str]) -> Iterator[tuple]:
    for ingredient, removal in REMOVALS.items():
        for name in filter(names.__contains__, removal.folds):
            only = removal.folds[name]
            pair = results.of_echokind(name, only), results.of_echokind(name, only, ingredient)
            figures = (f"{mean(runs, 'figure'):.1f}" for runs in pair)
            shares = (f"{mean(runs, 'rejected'):.1f}%" for runs in pair)
            folds = f"{', '.join(str(index + 1) for index in only)} of {len(TASKS[name].folds(results.data))}"
            yield ingredient, name, folds, *figures, *shares


def report(results: Results, chosen: list[str], only: str | None) -> None:
    names, simulated = ([name for name in each if name in chosen] for each in (TASKS, SIMULATIONS))
    print(f"{hardware()} Seed {results.seed}. Figures are mean recall, or AUROC for the open tasks, in per cent.")
    if names and only in (None, "peers"):
        print_table(("task", "best peer", "which", "the others"), peer_rows(results, names))
    if names and only in (None, "echokind"):
        print_accuracy(results, names, with_peers=only is None)
    if simulated and only in (None, "echokind"):
        print_table(("fresh flights", "asked about", "rejected"), simulation_rows(results, simulated))
    if names and only in (None, "ablation"):
        print_table(("members", *names), blend_rows(results, names))
        if rows := list(removal_rows(results, names)):
            print_table(("ingredient", "task", "fold", "with", "without", "rejected with", "rejected without"), rows)


def main() -> None:
    every = [*TASKS, *SIMULATIONS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"any of {', '.join(every)} (default: all)")
    parser.add_argument("--cache", type=Path, required=True, metavar="FOLDER", help="where figures are kept")
    parser.add_argument("--data", default=os.environ.get("ECHOKIND_DATA"), help="its folder (default: ECHOKIND_DATA)")
    parser.add_argument("--seed", type=int, default=0, help="of the models and simulations; the splits never change")
    parser.add_argument("--only", choices=("echokind", "peers", "ablation"))
    asked = parser.parse_intermixed_args()
    if strange := set(chosen := asked.tasks or every) - set(every):
        parser.error(f"there is no task called {', '.join(sorted(strange))}. Choose from {', '.join(every)}.")
    if not asked.data and set(chosen) & set(TASKS):
        parser.error("give the folder of measured data with --data, or in ECHOKIND_DATA")
    try:
        report(Results(Path(asked.data or ""), asked.cache, asked.seed), chosen, asked.only)
    except InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
