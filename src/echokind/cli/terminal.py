"""Printing. Results go to standard output, everything else to standard error, and users' text stays text."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text


def plain(value: object) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(value))


def say(message: str) -> None:
    Console(soft_wrap=True).print(Text(plain(message)))


def note(message: str, style: str = "") -> None:
    Console(stderr=True, soft_wrap=True).print(Text(plain(message), style=style))


def warn(message: str) -> None:
    note(f"warning: {message}", "yellow")


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False)
    for name in header:
        table.add_column(Text(plain(name)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = 10_000  # a pipe gets one line for each row
    console.print(table)
