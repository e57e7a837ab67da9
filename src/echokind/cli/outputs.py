"""Checks on where a command will write, made before its work."""

import os
import tempfile
from pathlib import Path

from echokind.errors import InputError

PICTURE_ENDINGS = (".png", ".pdf", ".svg")


def check_writable(path: Path) -> None:
    """Try the nearest folder that exists, so that a command which then fails leaves no new one behind."""
    try:
        if path.is_dir():
            raise InputError(f"{path}: is a folder. Give the name of a file.")
        with tempfile.TemporaryFile(dir=next(filter(os.path.lexists, path.absolute().parents))):
            pass
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}. Choose another place for it.") from error
