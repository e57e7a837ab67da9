"""`echokind evaluate`: how a model does on labelled data, and what that figure is worth."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from echokind.cli.options import with_data_options
from echokind.cli.terminal import note, say, show_table, warn
from echokind.conditioning.options import DataOptions
from echokind.errors import InputError
from echokind.files import written_whole

if TYPE_CHECKING:
    from echokind.evaluation.findings import Findings
    from echokind.runtime.spec import Spec

Data = Annotated[Path, Argument(help="A folder for each class, a manifest, a folder with --pattern, or one file.")]
AsJson = Annotated[bool, Option("--json", help="Print the findings as JSON.")]
NoReport = Annotated[bool, Option("--no-report", help="Write no HTML report.")]


@with_data_options
def evaluate(
    model: Annotated[Path, Argument(help="A model (.ek).")],
    data: Data,
    options: DataOptions,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="The HTML report. Default: MODEL-on-DATA.html, or none with --json."),
    ] = None,
    as_json: AsJson = False,
    no_report: NoReport = False,
) -> None:
    """Measure a model on labelled recordings, audit them, and write a report.

    Files are read as the model's training files were. Labels that the model never saw count as unknown targets.
    Example: echokind evaluate model.ek test/ -o report.html
    """
    from echokind.conditioning.dataset import load_dataset
    from echokind.runtime.recordings import options_for

    if output and no_report:
        raise InputError("--output names the report, and --no-report asks for none. Leave one out.")
    if output and output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{output}: the report is a web page. Give a name that ends in .html.")
    spec = spec_of(model)
    if not (as_json or no_report):
        output = output or Path(f"{model.stem}-on-{data.resolve().stem}.html")
    if output:
        check_writable(output)
    dataset = load_dataset(data, options_for(spec, options), prf=spec.prf)

    from echokind.estimators import restore
    from echokind.evaluation.assessment import on_test_data
    from echokind.report.result import Report

    report = Report.of(*on_test_data(restore(model), dataset))
    if output:
        report.save(output, f"{model.name} on {data.resolve().name}")
    show(report, as_json, report=output)


def spec_of(model: Path) -> "Spec":
    from echokind.runtime.archive import GRAPH, read_model

    return read_model(model, GRAPH)[0]


class _TrialOver(Exception):
    pass


def check_writable(path: Path) -> None:
    """Find out before the work, and without touching what is there, whether its result can be written."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder. Give the name of a file.")
    try:
        with written_whole(path) as scratch:
            scratch.touch()
            raise _TrialOver
    except _TrialOver:
        pass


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
