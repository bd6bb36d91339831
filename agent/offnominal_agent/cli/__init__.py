"""The `offnominal` command."""

from offnominal_agent.cli import backup, data, review, running, setup, users
from offnominal_agent.cli.shared import command_group


@command_group
def main() -> None:
    """Watch a plant's MQTT streams for what is not normal. Models are fitted by offnominal-train."""


for module in (setup, running, data, review, users, backup):
    for command in module.COMMANDS:
        main.add_command(command)
