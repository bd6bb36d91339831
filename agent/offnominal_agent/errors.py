"""The one exception that commands show as a message, with no traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class UserError(Exception):
    """Something the user can put right. The text names the thing, the cause and the way out."""


@contextmanager
def as_user_error() -> Iterator[None]:
    """For calls to a detector, whose ValueError is worded for the user."""
    try:
        yield
    except ValueError as error:
        raise UserError(str(error)) from error
