"""Results as CSV or JSON lines, written as they come."""

import csv
import json
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from echokind.cli.terminal import plain

FORMULA_SIGNS = ("=", "+", "-", "@")


def write_csv(stream: TextIO, columns: Sequence[str], records: Iterable[dict[str, Any]]) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_as_text(record[column]) for column in columns] for record in records)


def write_jsonl(stream: TextIO, records: Iterable[dict[str, Any]]) -> None:
    stream.writelines(json.dumps(record) + "\n" for record in records)


def _as_text(cell: Any) -> Any:
    """A spreadsheet computes a cell that starts like a formula, unless an apostrophe comes first."""
    return "'" * cell.lstrip().startswith(FORMULA_SIGNS) + plain(cell) if isinstance(cell, str) else cell
