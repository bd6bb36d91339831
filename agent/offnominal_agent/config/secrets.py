"""Secrets stay out of the config file: it names a file or a variable that holds each."""

import os

from offnominal_agent.config.schema import Broker
from offnominal_agent.errors import UserError


def broker_password(broker: Broker) -> str | None:
    if broker.password_file:
        try:
            return broker.password_file.read_text(encoding="utf-8-sig").rstrip("\r\n")
        except OSError as error:
            raise UserError(f"[broker] password_file {broker.password_file}: {error.strerror}") from None
    if broker.password_env and broker.password_env not in os.environ:
        raise UserError(f"[broker] password_env names {broker.password_env}, which is not set")
    return os.environ[broker.password_env] if broker.password_env else None
