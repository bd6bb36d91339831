"""The one exception that commands show as a message, with no traceback."""


class UserError(Exception):
    """Something the user can put right. The text names the thing, the cause and the way out."""
