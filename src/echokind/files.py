"""Output that appears whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from echokind.errors import InputError


@contextmanager
def written_whole(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path of the same name, which replaces `path` only if the block ends well."""
    path = Path(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as folder:
            scratch = Path(folder) / path.name
            yield scratch
            if scratch.is_file():
                with scratch.open("r+b") as written:
                    os.fsync(written.fileno())
            scratch.replace(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}. Choose another place for it.") from error
