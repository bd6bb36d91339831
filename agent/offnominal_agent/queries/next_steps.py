"""What to do after a retrain. The page names its buttons, and a terminal its commands."""

import re
import shlex
from collections.abc import Sequence

from offnominal_agent.store.training_records import NextStep

_WORDS: dict[NextStep, str] = {
    "carry_on": "If the new model does worse than the old one, {roll_back}.",
    "wait": "Nothing needs doing. Go on labelling episodes as they come.",
    "label": "Label the episodes that wait: {queue}. Then {retrain}.",
    "repair": (
        "Look the machine over. If it is sound, label its episodes normal: {queue}. Once it has been"
        " repaired, {repair}. Then {retrain}."
    ),
    "relabel": "To change a label, {relabel}. Then {retrain}.",
    "let_it_run": "Let the machine run for some hours, and best for a day. Then {retrain}.",
    "change_baseline": "To take the baseline back, {withdraw}. To give it another period, {baseline}.",
    "date_repair": "If the machine now runs differently, {baseline}, from when it ran again.",
    "unflagged": (
        "Its readings may not show that kind of failure. Check the time in the logbook, and consider"
        " another sensor or a fixed limit."
    ),
    "check_faults": (
        "Check that the episodes named were faults. If one was not, {relabel}, and then {retrain}."
        " If you accept missing it, {force}."
    ),
    "check_missed": (
        "Check that no episode labelled normal was an early sign of that failure. If one was, {relabel}."
        " If the logbook is wrong, {retract}. Then {retrain}."
    ),
    "check_wear": (
        "Check the machine for slow wear, which the new model would take for normal. If it is sound and"
        " this is how it now runs, {baseline}."
    ),
    "check_normal": (
        "The new model would be slower to notice faults. Check that the episodes lately labelled normal"
        " were so. If one was not, {relabel}. If you accept a less sensitive model, {force}."
    ),
    "label_more": (
        "The new model has seen too little of this way of running. Label more such episodes normal as they"
        " come: {queue}. Then {retrain}."
    ),
    "fit": "The model needs a fresh fit, from a time when the machine was sound: {fit}.",
    "retry": "To retrain that model, {retrain}.",
    "failed": "Put the cause right, and then {retrain}.{help}",
}
_BUTTONS = {
    "retrain": "press “Retrain now”",
    "roll_back": "press “Roll back to this” on the old one",
    "force": "press “Promote anyway” on the refused model",
    "queue": "they are under “Queue”",
    "relabel": "open the episode under “Episodes” and press the right label",
    "repair": "press “Record a repair” on the machine’s page",
    "retract": "press “Retract” on the machine’s page",
    "baseline": "press “Declare a new baseline”",
    "withdraw": "press “Withdraw”",
    "fit": "ask whoever looks after this box for one",
    "help": " If it needs a fresh fit, or fails again, show this to whoever looks after this box.",
}
_COMMANDS = {
    "retrain": "run `offnominal-train retrain {name}`",
    "roll_back": "run `offnominal-train rollback {name}`",
    "force": "run `offnominal-train promote {name} {version} --force`",
    "queue": "see `offnominal review list --waiting`",
    "relabel": "run `offnominal review label ID LABEL`",
    "repair": "run `offnominal logbook repair {name}`",
    "retract": "run `offnominal logbook retract ID`",
    "baseline": "run `offnominal-train baseline {name} --since TIME`",
    "withdraw": "run `offnominal-train baseline {name} --withdraw`",
    "fit": "run `offnominal-train fit {name}`",
    "help": "",
}
_AFTER_FAILING: dict[str, NextStep] = {
    "labelled faults help": "wait",
    "labelled faults": "check_faults",
    "missed failures": "check_missed",
    "unlabelled alarms": "label",
    "wear": "check_wear",
    "injected faults, current model": "check_normal",
    "injected faults, reference model": "check_wear",
    "injected faults": "let_it_run",
    "false alarms": "label_more",
    "reviews": "label_more",
    "labels learned": "label_more",
}
_SENTENCE_END = re.compile(r"(?<=\.)\s+")
_COMMAND = re.compile(r"offnominal-train |`offnominal |pip install ")


def after_failing(check: str) -> NextStep | None:
    return _AFTER_FAILING.get(check)


def on_page(steps: Sequence[NextStep]) -> list[str]:
    return [_WORDS[step].format_map(_BUTTONS) for step in _distinct(steps)]


def in_terminal(steps: Sequence[NextStep], name: str, version: str | None) -> list[str]:
    given = {"name": shlex.quote(name), "version": version or "VERSION"}
    commands = {action: command.format_map(given) for action, command in _COMMANDS.items()}
    return [_WORDS[step].format_map(commands) for step in _distinct(steps)]


def _distinct(steps: Sequence[NextStep]) -> list[NextStep]:
    """Less those that another already covers, or matters more than."""
    covered = {"relabel"} if "check_faults" in steps else set()
    covered |= {"carry_on", "wait"} if len(steps) > 1 else set()
    return [step for step in steps if step not in covered]


def without_commands(error: str) -> str:
    """An error ends with the way out, which is often a command. The page's reader has no terminal."""
    return " ".join(each for each in _SENTENCE_END.split(error) if not _COMMAND.search(each)) or error
