"""The `offnominal` command."""

from offnominal_agent.cli import data, forget, logbook, notify, report, review, running, setup, users
from offnominal_agent.cli.shared import command_group


@command_group(
    *(setup.init, setup.sniff, running.run, running.check, running.status, running.demo),
    *(data.replay, data.export, data.backup, data.restore, review.review, forget.forget, users.users),
    *(logbook.logbook, notify.notify, report.report),
)
def main() -> None:
    """Watch a plant's MQTT streams for what is not normal. Models are fitted by offnominal-train."""
