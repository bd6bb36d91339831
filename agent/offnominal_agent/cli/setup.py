"""Commands that get a user to a working config."""

COMMANDS = ()
