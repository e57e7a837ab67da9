"""The findings in plain words."""

import math
from dataclasses import replace

from echokind.evaluation.audits import listed
from echokind.evaluation.findings import Findings
from echokind.metrics import FEWEST_GROUPS
from echokind.training.splits import STRETCHES

NEW_DATA = "test data"
TOO_MANY_REJECTED = 0.15  # above the aim


def percent(share: float | None) -> str:
    """To a whole per cent, which is all that a few hundred samples can show. Only all or none round to it."""
    if share is None:
        return "–"
    return f"{min(max(share, 0.01), 0.99) if 0 < share < 1 else share:.0%}"


def span(interval: list[float]) -> str:
    """Rounded outward, so that the words never claim more than the figures."""
    return f"{math.floor(100 * interval[0])}% to {math.ceil(100 * interval[1])}%"


def judged(found: Findings) -> Findings:
    """With its verdict, and with the warnings and notes that follow from its figures."""
    warnings, notes, unknowns = list(found.warnings), list(found.notes), found.unknowns
    if found.n_trained_on:
        leak = (
            f"The model was trained on {found.n_trained_on:,} of these samples, so no figure here says how "
            "it does on new recordings. Evaluate it on recordings that played no part in training."
        )
        warnings.insert(0, leak)
    warnings += [audit.warning for audit in found.audits if audit.warning]
    if found.method == NEW_DATA:
        if found.n_samples and not found.n_groups:
            notes.append(
                "No groups were given, so the samples count as independent. If several come from one recording, "
                "the interval is too narrow."
            )
        if found.n_samples and (absent := [score.label for score in found.classes if not score.n_samples]):
            notes.append(f"The data has no samples of {listed(absent)}, so the figures leave that out.")
        if unknowns.labels:
            notes.append(f"The model has no class {listed(unknowns.labels)}: those samples count as unknown targets.")
        if (unknowns.false_reject or 0) > unknowns.false_reject_aim + TOO_MANY_REJECTED:
            warnings.append(
                f"{percent(unknowns.false_reject)} of the known targets are called unknown, where the aim was "
                f"{unknowns.false_reject_aim:.0%}. These recordings differ from the training ones: fine-tune on some "
                "like them, with train --from."
            )
    known = {score.label.strip().casefold() for score in found.classes}
    if misspelt := [label for label in unknowns.labels if label.strip().casefold() in known]:
        warnings.append(f"{listed(misspelt)} differs from a class of the model only by case or spaces. Spell it alike.")
    return replace(found, verdict=_accuracy(found) + _rejection(found), warnings=warnings, notes=notes)


def _accuracy(found: Findings) -> str:
    score = found.mean_recall
    if score is None:
        return "No sample is of a class that the model knows, so its accuracy cannot be measured."
    if found.n_trained_on:
        return f"This is not a fair test: the model was trained on this data. It scores {percent(score)} on it."
    source = "test data" if found.method == NEW_DATA else found.method
    groups = f" in {found.n_groups} group{'s' * (found.n_groups > 1)}" * bool(found.n_groups)
    basis = f"That is the mean recall of the classes on {source}: {found.n_samples:,} samples{groups}."
    if found.interval:
        where = "new recordings like these" if found.n_groups else "new samples, if these are independent of each other"
        return f"Expect about {percent(score)} accuracy on {where} (95% interval: {span(found.interval)}). {basis}"
    rough = f"{min(round(score * 20), 19 + (score == 1)) / 20:.0%}"  # to 5 points, and perfect only if it was
    if found.method == STRETCHES:
        return f"The accuracy on new recordings is not known. On {source} it is roughly {rough}."
    lacking = "groups" if found.n_groups else "samples"
    return (
        f"Accuracy was roughly {rough}, with too few {lacking} for an interval. {basis} New recordings may do much "
        f"better or worse: an interval needs {FEWEST_GROUPS} {lacking}, and each class in two."
    )


def _rejection(found: Findings) -> str:
    unknowns = found.unknowns
    if unknowns.detected is None:
        return ""
    cost = f", and {percent(unknowns.false_reject)} of known ones" * (unknowns.false_reject is not None)
    return f' It calls {percent(unknowns.detected)} of never-seen targets "unknown"{cost}.'
