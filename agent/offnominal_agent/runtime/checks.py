"""What can be known to be wrong with a config and its models before anything connects."""

import ssl

from msgspec import Struct
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from offnominal_agent.config import Config
from offnominal_agent.core.topics import Topics
from offnominal_agent.errors import UserError
from offnominal_agent.queries.models import with_assets
from offnominal_agent.runtime.watchdog import Guard
from offnominal_agent.runtime.workers.model_cache import ModelCache
from offnominal_agent.sources.mqtt.client import secure
from offnominal_agent.web.access import check_exposure


def check_settings(config: Config) -> None:
    if not config.monitors:
        raise UserError(
            "the config has no monitors. Add one under [monitors.NAME], with a topic and a detector."
        )
    for name, monitor in config.monitors.items():
        try:
            Topics(monitor)
        except UserError as error:
            raise UserError(f"[monitors.{name}]: {error}") from None
    secure(Client(CallbackAPIVersion.VERSION2), config.broker)
    if config.web.cert_file:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(
                config.web.cert_file, config.web.key_file, ""
            )
        except OSError as error:
            raise UserError(
                f"[web] cannot use the certificate {config.web.cert_file}: {error.strerror}"
            ) from None
    check_exposure(config)


class ModelCheck(Struct):
    monitor: str
    model: str | None
    problem: str | None


def check_models(config: Config) -> list[ModelCheck]:
    """Loads each current model as the agent would."""
    checks = []
    for name in with_assets(config):
        loaded, problem = ModelCache(config, Guard()).current(name)
        checks.append(ModelCheck(name, loaded.model.version if loaded else None, problem))
    return checks
