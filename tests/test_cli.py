import pytest

from armor_async.cli.app import COMMANDS


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)
def test_no_two_options_share_a_name(command):
    names = [name for parameter in command.params for name in parameter.opts]
    assert len(names) == len(set(names))
