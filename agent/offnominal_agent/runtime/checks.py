"""What can be known to be wrong with a config and its models before anything connects."""

import ssl
from collections.abc import Iterator
from urllib.parse import urlsplit

from msgspec import Struct
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from offnominal_agent.config import Config, Monitor, asset_name
from offnominal_agent.config.schema import matches
from offnominal_agent.config.secrets import stream_of
from offnominal_agent.core.topics import Topics
from offnominal_agent.errors import UserError
from offnominal_agent.queries.models import with_assets
from offnominal_agent.runtime.watchdog import Guard
from offnominal_agent.runtime.workers.model_cache import ModelCache
from offnominal_agent.sources.mqtt.client import secure
from offnominal_agent.store import checkpoints, notifications
from offnominal_agent.store.database import Database
from offnominal_agent.web.access import check_exposure


def check_settings(config: Config) -> None:
    if not config.monitors:
        raise UserError(
            "the config has no monitors. Add one under [monitors.NAME], with a topic and a detector."
        )
    for name, monitor in config.monitors.items():
        try:
            Topics(monitor)
            if monitor.has_stream:
                _check_stream(monitor)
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
    for name, receiver in config.notify.items():
        from offnominal_agent.sinks.notify.service import Service

        Service(name, receiver)


def _check_stream(monitor: Monitor) -> None:
    if not stream_of(monitor).is_encrypted and monitor.stream_ca_file:
        raise UserError("stream_ca_file names a certificate, but only rtsps:// is encrypted")
    if monitor.stream_ca_file:
        try:
            ssl.create_default_context(cafile=monitor.stream_ca_file)
        except OSError as error:
            raise UserError(f"stream_ca_file {monitor.stream_ca_file}: {error.strerror}") from None


def notes_on_streams(config: Config) -> Iterator[str]:
    for name, monitor in config.monitors.items():
        if monitor.stream and monitor.stream.has_secret:
            yield f"[monitors.{name}] has a secret in its stream. Move the URL to stream_file or stream_env."
    if not config.uses_broker:
        yield "No broker is used, so no verdict is published. For that, give [broker] its url."


def notes_on_receivers(config: Config) -> Iterator[str]:
    """What is allowed, but may not be meant."""
    assets = list(with_assets(config)) if config.notify else []
    if (config.data_dir / "offnominal.db").exists():
        with Database(config.data_dir) as database:
            assets += [asset for name in config.monitors for asset in checkpoints.names(database, name)]
            for old, new in notifications.departed(database, config.notify).items():
                if not new and (events := notifications.count(database, old)):
                    yield f"[notify.{old}] is gone, so its waiting events will be given up: {events:,}"
    for name, receiver in config.notify.items():
        from offnominal_agent.sinks.notify.service import Service

        if receiver.url and Service(name, receiver).has_secret:
            yield f"[notify.{name}] has a secret in its url. Move the URL to url_file or url_env."
        for pattern in filter(asset_name, receiver.monitors):
            if not any(matches(asset, (pattern,)) for asset in assets):
                yield f'[notify.{name}] names "{pattern}", but no such asset has been seen.'
    if config.notify and urlsplit(config.web.link).hostname in ("127.0.0.1", "localhost", "::1"):
        yield f"Links in messages, to {config.web.link}, open only on this box. Set public_url under [web]."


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
