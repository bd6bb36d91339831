"""Reads the URLs that a config keeps in a file or a variable. No error quotes one."""

import os
from pathlib import Path

from offnominal_agent.config.schema import Monitor
from offnominal_agent.config.stream_url import StreamUrl
from offnominal_agent.errors import UserError


def kept_apart(key: str, file: Path | None, variable: str | None) -> str:
    """What KEY_file or KEY_env names. Errors start with `key`, which may follow its table's name."""
    if file:
        try:
            return file.read_text(encoding="utf-8-sig").strip()
        except (OSError, UnicodeDecodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
            raise UserError(f"{key}_file {file}: {cause}") from None
    if not (text := os.environ.get(variable or "")):
        raise UserError(f"{key}_env names {variable}, which is not set")
    return text.strip()


def stream_of(monitor: Monitor) -> StreamUrl:
    try:
        return monitor.stream or StreamUrl.parse(
            kept_apart("stream", monitor.stream_file, monitor.stream_env)
        )
    except ValueError as error:
        raise UserError(f"{'stream_file' if monitor.stream_file else 'stream_env'}: {error}") from None
