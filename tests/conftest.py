import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from echokind.cli.app import main


@pytest.fixture(scope="session")
def measured():
    """The folder of public measured data, which the project does not ship."""
    folder = Path(os.environ.get("ECHOKIND_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the measured data is absent: set ECHOKIND_DATA to its folder")
    return folder


@pytest.fixture
def cli(capsys):
    """Run the command line in this process, and return its status, standard output and standard error."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stopped.value.code, out=out, err=err)

    return run
