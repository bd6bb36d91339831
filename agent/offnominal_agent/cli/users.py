"""Who may use the review page."""

COMMANDS = ()
