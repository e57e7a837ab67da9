"""An evaluation's findings, as `train`, `evaluate` and `demo` print them."""

import json
from typing import TYPE_CHECKING, Any

from echokind.cli.terminal import note, say, show_table, warn

if TYPE_CHECKING:
    from echokind.evaluation.findings import Findings


def show(found: "Findings", as_json: bool, already_said: tuple[str, ...] = (), **files: Any) -> None:
    """The verdict and each class on standard output. Warnings, notes and the `files` written on standard error."""
    from echokind.evaluation.verdict import percent

    if as_json:
        print(json.dumps(found.to_json() | {f"{name}_file": path and str(path) for name, path in files.items()}))
    else:
        say(found.verdict + "\n")
        rows = [
            (score.label, score.n_samples, *map(percent, (score.recall, score.precision, score.rejected)))
            for score in found.classes
        ]
        show_table(("class", "samples", "recall", "precision", "called unknown"), rows)
        if found.left_out:
            say("")
            others = [(x.label, f"{x.auc:.2f}", percent(x.detected), percent(x.false_reject)) for x in found.left_out]
            show_table(("left out", "AUC", "called unknown", "known called unknown"), others)
    for warning in found.warnings:
        if warning not in already_said:
            warn(warning)
    for line in found.notes:
        if line not in already_said:
            note(f"note: {line}")
    for name, path in files.items():
        if path:
            note(f"Saved the {name} in {path}")
