"""Backup and restore."""

COMMANDS = ()
