"""The errors that commands and pages show as a message, with no traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class UserError(Exception):
    """Something the user can put right. The text names the thing, the cause and the way out."""

    def __init__(self, text: str, setting: str | None = None) -> None:
        super().__init__(text)
        self.setting = setting
        """The monitor's setting that would put it right, where one would."""


class Missing(UserError):
    """What was asked for does not exist."""


class Conflict(UserError):
    """Things are no longer as the person saw them."""


@contextmanager
def as_user_error() -> Iterator[None]:
    """For calls to a detector, whose ValueError is worded for the user."""
    try:
        yield
    except ValueError as error:
        raise UserError(str(error)) from error


def describe_error(error: Exception) -> str:
    """For what a plug-in raises, whose text alone may say nothing."""
    return f"{type(error).__name__}: {error}"
