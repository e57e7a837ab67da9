from importlib.metadata import version

import pytest

from echokind.cli.app import COMMANDS


def test_version(cli):
    result = cli("--version")
    assert (result.status, result.out) == (0, f"echokind {version('echokind')}\n")


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(cli, command):
    result = cli(command, "--help")
    assert result.status == 0 and f"echokind {command}" in result.out
