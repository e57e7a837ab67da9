"""A MkDocs hook that fills the command reference from the commands' own help."""

import typer
from typer.cli import get_docs_for_click

from echokind.cli.app import build_app


def on_page_markdown(markdown: str, **_: object) -> str:
    if "<!-- commands -->" not in markdown:
        return markdown
    command = typer.main.get_command(build_app())
    reference = get_docs_for_click(obj=command, ctx=typer.Context(command), name="echokind", indent=1)
    return markdown.replace("<!-- commands -->", reference)
