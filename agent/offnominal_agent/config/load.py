"""Reads and checks offnominal.toml."""

import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar, get_args
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

import msgspec
from msgspec.structs import replace

from offnominal_agent import kinds
from offnominal_agent.config import characters
from offnominal_agent.config.schema import (
    Broker,
    Config,
    EventName,
    Metrics,
    Monitor,
    Receiver,
    Retention,
    Section,
    Web,
    configured_name,
    matches,
)
from offnominal_agent.config.stream_url import STREAM_TOPIC, refuse_as_topic
from offnominal_agent.errors import UserError
from offnominal_agent.formats.registry import FORMATS
from offnominal_agent.kinds.frames import Frames
from offnominal_agent.text import listed
from offnominal_detectors import registry

S = TypeVar("S", bound=Section)
MONITOR_NAME = re.compile(r"\w[\w -]{0,63}")
_SECTIONS: dict[str, type[Section]] = {
    "broker": Broker,
    "web": Web,
    "metrics": Metrics,
    "retention": Retention,
}
_STREAM_KEYS = ("stream", "stream_file", "stream_env")
_ONLY_FOR_STREAMS = ("stream_ca_file", "frame_rate")
_ONLY_FOR_CAMERAS = (*_STREAM_KEYS, "smallest_defect", "bare_verdicts", "verdict_deadline")
_FIELD_KEYS = ("mode", "asset_field", "image_field", "part_field", "time_field")


def load_config(path: Path) -> Config:
    """The config, with absolute paths and each monitor's kind filled in."""
    try:
        config = parse_config(config_text(path), path.resolve().parent)
        return replace(config, path=path.resolve())
    except FileNotFoundError:
        raise UserError(
            f"{path} does not exist. Go to its folder, name it with -c, "
            "or write one with: offnominal init HISTORY_FILE"
        ) from None
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def config_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise UserError(f"line {line} is not UTF-8. Save the file with the encoding UTF-8.") from None


def parse_config(text: str, folder: Path) -> Config:
    try:
        return _parsed(text, folder)
    except UserError as error:
        if odd := characters.at_fault(text, str(error)):
            raise UserError(re.sub(r"(?<![.?])\Z", ".", str(error)) + odd) from None
        raise


def _parsed(text: str, folder: Path) -> Config:
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"not valid TOML: {error}") from None
    tables = document.pop("monitors", {})
    if not isinstance(tables, dict):
        raise UserError("write each monitor as a table of its own: [monitors.NAME]")
    receivers = document.pop("notify", {})
    if not isinstance(receivers, dict) or not all(isinstance(each, dict) for each in receivers.values()):
        raise UserError("write each receiver as a table of its own: [notify.NAME]")
    for key, section in _SECTIONS.items():
        _convert(document.get(key, {}), section, f"[{key}]", folder)
    config = _convert({"data_dir": "data", **document}, Config, "top level", folder)
    _check_broker(config.broker)
    config = replace(
        config,
        web=_with_public_host(config.web),
        monitors={name: _monitor(name, table, folder) for name, table in tables.items()},
        notify={name: _receiver(name, table, folder, list(tables)) for name, table in receivers.items()},
    )
    if config.has_only_streams and "broker" not in document:
        return replace(config, broker=Broker(publish=False))
    return config


def _convert(table: Any, section: type[S], where: str, folder: Path) -> S:
    def special(kind: Any, written: Any) -> Any:
        return folder / Path(written).expanduser() if kind is Path else kind.parse(written)

    known = [key for key in section.__struct_fields__ if key != "path"]
    for key in table if isinstance(table, dict) else ():
        if key not in known:
            close = get_close_matches(key.lower(), known, n=1)
            hint = f'Did you mean "{close[0]}"?' if close else f"Known keys: {', '.join(known)}."
            raise UserError(f'{where}: unknown key "{key}". {hint}')
    try:
        return msgspec.convert(table, section, dec_hook=special)
    except msgspec.ValidationError as error:
        problem = str(error).replace("`$.", "`").replace("Object missing required field", "needs")
        raise UserError(f"{where}: {problem}") from None


def _check_broker(broker: Broker) -> None:
    if "@" in broker.url:
        raise UserError("[broker] url must not hold credentials. Use username and password_file.")
    try:
        url = urlsplit(broker.url)
        well_formed = url.scheme in ("mqtt", "mqtts") and url.hostname and url.port != 0
    except ValueError:
        well_formed = False
    if not well_formed:
        raise UserError(f'[broker] url "{broker.url}" is not like mqtt://HOST:1883 or mqtts://HOST:8883')
    if url.scheme == "mqtt" and (broker.ca_file or broker.cert_file):
        raise UserError("[broker] names certificates, but mqtt:// is not encrypted. Use mqtts:// in url.")
    if (broker.password_file or broker.password_env) and not broker.username:
        raise UserError("[broker] has a password, so it needs a username")


def _with_public_host(web: Web) -> Web:
    """Or the page would refuse the very links that the agent sends."""
    if not web.public_url:
        return web
    return replace(web, hosts=(*web.hosts, web.public_url.partition("://")[2].rstrip("/")))


def _check_name(name: str, where: str) -> None:
    if not MONITOR_NAME.fullmatch(name):
        raise UserError(f"{where}: a name has up to 64 letters, digits, spaces, - and _")


def _check_spans(section: Section, where: str, *keys: str) -> None:
    for key in keys:
        if (span := getattr(section, key)) is not None and not span.micros:
            raise UserError(f"{where}: {key} must be more than zero")


def _check_one_url(table: dict[str, Any], key: str, where: str) -> None:
    apart = (f"{key}_file", f"{key}_env")
    if len(table.keys() & {key, *apart}) > 1:
        raise UserError(f"{where}: give only one of {key}, {key}_file and {key}_env")
    if any("://" in str(table.get(each)) for each in apart):
        raise UserError(f"{where}: {key}_file and {key}_env name a file or a variable that holds the URL")


def _receiver(name: str, table: dict[str, Any], folder: Path, monitors: list[str]) -> Receiver:
    """No error quotes a URL, which may hold a secret."""
    where = f"[notify.{name}]"
    _check_name(name, where)
    _check_one_url(table, "url", where)
    events, known = table.get("events"), get_args(EventName)
    if isinstance(events, list) and (unknown := [each for each in events if each not in known]):
        raise UserError(f'{where}: there is no event "{unknown[0]}". Choose from: {", ".join(known)}')
    receiver = _convert(table, Receiver, where, folder)
    if not (receiver.url or receiver.url_file or receiver.url_env):
        raise UserError(f"{where}: needs url, url_file or url_env")
    _check_spans(receiver, where, "repeat", "escalate_after", "stopped_after")
    follows_alarms = receiver.repeat or receiver.escalate_after or "alarm_end" in (receiver.events or ())
    if follows_alarms and receiver.events and "alarm" not in receiver.events:
        raise UserError(f'{where}: repeat, escalate_after and "alarm_end" need "alarm" in events')
    for pattern in receiver.monitors if "monitors" in table else ():
        if not any(matches(monitor, (configured_name(pattern),)) for monitor in monitors):
            raise UserError(
                f'{where}: there is no monitor "{pattern}". The config has: {listed(monitors) or "none"}'
            )
    return receiver


def _monitor(name: str, table: Any, folder: Path) -> Monitor:
    where = f"[monitors.{name}]"
    _check_name(name, where)
    monitor = _with_source(_convert(table, Monitor, where, folder), name, table, where)
    try:
        ZoneInfo(monitor.timezone)
    except (KeyError, ValueError, OSError):
        raise UserError(f'{where}: timezone "{monitor.timezone}" is not like "Europe/Berlin"') from None
    try:
        b"a".decode(monitor.encoding or "ascii", "replace")
    except LookupError:
        raise UserError(f'{where}: encoding "{monitor.encoding}" is not like "cp1252" or "utf-16"') from None
    _check_spans(monitor, where, "period", "hold", "stale_after", "detector_timeout", "verdict_deadline")
    for channel, (low, high) in monitor.ranges.items():
        if not low < high:
            raise UserError(f'{where}: the range of "{channel}" must be [low, high]')
    if monitor.format not in ("auto", *FORMATS):
        raise UserError(
            f'{where}: format = "{monitor.format}" is not known. Use one of: auto, {", ".join(FORMATS)}'
        )
    try:
        monitor = _with_detectors(monitor, folder)
    except ValueError as error:
        raise UserError(f"{where}: {error}") from None
    if monitor.kind != Frames.name and (key := _first_in(table, _ONLY_FOR_CAMERAS)):
        raise UserError(
            f'{where}: {key} is for cameras, and this monitor is of the kind "{monitor.kind}".'
            f' A camera has a detector such as "{Frames.detector}".'
        )
    return monitor


def _with_source(monitor: Monitor, name: str, table: dict[str, Any], where: str) -> Monitor:
    """No error quotes a stream, or a topic that is one."""
    _check_one_url(table, "stream", where)
    if monitor.has_stream:
        if monitor.topics:
            raise UserError(f"{where}: give either topic or stream. A monitor has one source.")
        if key := _first_in(table, _FIELD_KEYS):
            raise UserError(f"{where}: {key} names a field of a message, and a stream has no fields")
        return replace(monitor, topic=STREAM_TOPIC + name, feed=table.get("feed", "video"))
    if not monitor.topics:
        raise UserError(f"{where}: needs `topic`, or `stream` for a camera that is read directly")
    try:
        for topic in monitor.topics:
            refuse_as_topic(topic)
    except UserError as error:
        raise UserError(f"{where}: {error}") from None
    if key := _first_in(table, _ONLY_FOR_STREAMS):
        raise UserError(f"{where}: {key} is for a monitor with `stream`, and this one has a topic")
    return monitor


def _first_in(table: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    return next((key for key in keys if key in table), None)


def _with_detectors(monitor: Monitor, folder: Path) -> Monitor:
    names = tuple(map(registry.spelling, monitor.detectors))
    options = {
        registry.spelling(key) if isinstance(value, dict) else key: value
        for key, value in monitor.options.items()
    }
    tables = {name for name in names if isinstance(options.get(name), dict)}
    if (tables or len(names) > 1) and (stray := options.keys() - tables):
        wanted = " or ".join(f"options.{name}" for name in names)
        raise ValueError(f'option "{min(stray)}" belongs to no detector. Put each under {wanted}.')
    for name in names:
        own = options.get(name, {}) if tables else options
        for key in own.keys() & registry.find(name).folder_options:
            if (folder / str(own[key])).is_dir():
                own[key] = str(folder / own[key])
    monitor = replace(monitor, detector=names if len(names) > 1 else names[0], options=options)
    kind = kinds.of(monitor)
    kind.inputs()
    return replace(monitor, kind=kind.name)
