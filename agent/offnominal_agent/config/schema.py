"""The settings of offnominal.toml. docs/configuration.md explains each one."""

import re
import socket
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import quote

from msgspec import Meta, Struct, field

from offnominal_agent.config.stream_url import StreamUrl
from offnominal_agent.config.values import Address, Condition, Duration
from offnominal_agent.errors import Missing

Positive = Annotated[float, Meta(gt=0)]
Count = Annotated[int, Meta(ge=1)]
Share = Annotated[float, Meta(gt=0, lt=1)]
Text = Annotated[str, Meta(min_length=1)]
Variable = Annotated[str, Meta(pattern=r"^\w+$")]
EventName = Literal["alarm", "alarm_end", "change", "stopped", "sensor_fault", "review"]


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of the file."""


class Broker(Section, frozen=True, kw_only=True):
    url: str = "mqtt://127.0.0.1:1883"
    protocol: Literal["auto", "3.1.1", "5"] = "auto"
    client_id: Text | None = None
    keepalive: Duration = Duration(30)
    username: str | None = None
    password_file: Path | None = None
    password_env: str | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    publish: bool = True
    prefix: Annotated[str, Meta(pattern=r"^[^+#]+$")] = "offnominal"


class Web(Section, frozen=True, kw_only=True):
    listen: Address = Address("127.0.0.1", 8750)
    hosts: tuple[str, ...] = ()
    public_url: str | None = None
    cert_file: Path | None = None
    key_file: Path | None = None

    def __post_init__(self) -> None:
        if self.public_url is not None and not re.fullmatch(r"https?://[\w.:\[\]-]+/?", self.public_url):
            raise ValueError('public_url is a scheme and a host, as in "https://edge.plant.example:8750"')

    @property
    def url(self) -> str:
        return self._url_of(self.listen)

    @property
    def link(self) -> str:
        """The page's address for people elsewhere. It ends with a slash."""
        if self.public_url:
            return self.public_url.rstrip("/") + "/"
        if self.listen.host in ("0.0.0.0", "::"):
            return self._url_of(Address(socket.gethostname(), self.listen.port))
        return self.url

    def page_of(self, monitor: str) -> str:
        return f"{self.link}monitors/{quote(monitor, safe='')}"

    def _url_of(self, address: Address) -> str:
        return f"{'https' if self.cert_file else 'http'}://{address}/"


class Metrics(Section, frozen=True, kw_only=True):
    listen: Address = Address("127.0.0.1", 9750)


class Retention(Section, frozen=True, kw_only=True):
    age: Duration = Duration(400 * 86_400)
    history_gb: Positive = 10.0
    frames_gb: Positive = 2.0
    evidence_gb: Positive = 2.0


class Receiver(Section, frozen=True, kw_only=True):
    """A [notify.NAME] table."""

    url: Text | None = None
    url_file: Path | None = None
    url_env: Variable | None = None
    monitors: Annotated[tuple[Text, ...], Meta(min_length=1)] = ("*",)
    events: Annotated[tuple[EventName, ...], Meta(min_length=1)] | None = None
    repeat: Duration | None = None
    escalate_after: Duration | None = None
    stopped_after: Duration = Duration(120)

    def wants(self, event: str, monitor: str) -> bool:
        usual = ("alarm", "alarm_end") if self.escalate_after else ("alarm", "alarm_end", "change", "stopped")
        return event in (self.events or usual) and self.covers(monitor)

    def covers(self, monitor: str) -> bool:
        """A monitor stands for its assets too."""
        return matches(monitor, self.monitors) or matches(configured_name(monitor), self.monitors)


class BitField(Section, frozen=True, kw_only=True):
    """One channel in a device's process data. Bits count from the last of its last byte, as in an IODD."""

    field: Text
    bit_offset: Annotated[int, Meta(ge=0, le=4096)] = 0
    bit_length: Annotated[int, Meta(ge=1, le=64)]
    type: Literal["unsigned", "signed", "float"] = "unsigned"
    scale: float = 1.0
    offset: float = 0.0

    def __post_init__(self) -> None:
        if self.type == "float" and self.bit_length != 32:
            raise ValueError("a float has a bit_length of 32")


class Monitor(Section, frozen=True, kw_only=True):
    topic: Text | Annotated[tuple[Text, ...], Meta(min_length=1)] = ()
    """For a stream, loading a config fills in the topic that its frames are journaled under."""
    detector: Text | Annotated[tuple[Text, ...], Meta(min_length=1)]
    kind: str | None = None
    """Loading a config fills this in from the detector."""
    options: dict[str, Any] = {}
    device: Annotated[str, Meta(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"
    detector_timeout: Duration = Duration(30)
    history: Path | None = None

    # Reading payloads and files.
    format: str = "auto"
    channels: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    rename: dict[str, str] = {}
    missing: tuple[float | str, ...] = ()
    encoding: Text | None = None
    separator: Annotated[str, Meta(pattern=r"^[\t -!#-/:-@^|~]$")] | None = None
    header_rows: tuple[Count, ...] | None = None
    time_field: str | None = None
    tag_field: str | None = None
    value_field: str | None = None
    quality_field: str | None = None
    good_quality: tuple[bool | int | str, ...] = ()
    process_data: dict[str, BitField] = {}
    timezone: str = "UTC"
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal[".", ","] | None = None
    asset_field: str | None = None
    max_assets: Count = 1000
    request_rebirth: bool = False
    sample_rate: Positive | None = None

    # From samples to steps.
    period: Duration | None = None
    hold: Duration | None = None
    stale_after: Duration | None = None
    counters: tuple[str, ...] = ()
    ranges: dict[str, tuple[float, float]] = {}
    run_when: Condition | None = None
    settle: Duration | None = None
    mode: str | None = None
    conditions: tuple[str, ...] = ()
    angles: tuple[str, ...] = ()

    # From scores to episodes.
    false_alarms_per_week: Positive = 1.0
    reviews_per_day: Positive = 5.0
    alarm_rate: Share | None = None
    review_rate: Share | None = None
    reject: Literal["review", "normal", "anomaly"] = "review"
    delay: Annotated[int, Meta(ge=1, le=100_000)] | None = None
    clear_after: Count | None = None
    only_high: tuple[str, ...] = ()
    only_low: tuple[str, ...] = ()
    alarm_when: tuple[Condition, ...] = ()
    units: dict[str, str] = {}
    advice: Annotated[str, Meta(max_length=500)] = ""
    publish_verdicts: bool | None = None

    # Cameras.
    feed: Literal["parts", "video"] = "parts"
    roi: tuple[int, int, int, int] | None = None
    image_field: str | None = None
    part_field: str | None = None
    smallest_defect: Annotated[float, Meta(ge=2, le=10_000)] | None = None
    bare_verdicts: bool | None = None
    verdict_deadline: Duration = Duration(2)

    # Cameras that are read directly.
    stream: StreamUrl | None = None
    stream_file: Path | None = None
    stream_env: Variable | None = None
    stream_ca_file: Path | None = None
    frame_rate: Annotated[float, Meta(ge=0.001, le=100)] = 1.0

    @property
    def has_stream(self) -> bool:
        return bool(self.stream or self.stream_file or self.stream_env)

    @property
    def topics(self) -> tuple[str, ...]:
        return (self.topic,) if isinstance(self.topic, str) else self.topic

    @property
    def detectors(self) -> tuple[str, ...]:
        return (self.detector,) if isinstance(self.detector, str) else self.detector

    @property
    def operation(self) -> tuple[str, ...]:
        """The fields that say what the machine is doing."""
        named = (self.run_when.channel if self.run_when else None, self.mode)
        return tuple(dict.fromkeys(name for name in named if name))

    @property
    def context(self) -> tuple[str, ...]:
        """The fields that are kept even if ignored, and may be text."""
        worded = (limit.channel for limit in self.alarm_when if limit.operator in ("==", "!="))
        return tuple(dict.fromkeys((*self.operation, *worded)))

    def options_for(self, detector: str) -> dict[str, Any]:
        """`options` holds a table for each detector, or the settings themselves where there is one."""
        if len(self.detectors) > 1 or isinstance(self.options.get(detector), dict):
            return dict(self.options.get(detector, {}))
        return dict(self.options)

    def watches(self, channel: str) -> bool:
        """Whether a channel, under its name after `rename`, goes to the model."""
        if channel != self.mode and matches(channel, self.conditions):
            return True
        if channel == self.mode or matches(channel, self.ignore):
            return False
        return not self.channels or matches(channel, self.channels)

    def declares_counter(self, channel: str) -> bool:
        return matches(channel, self.counters)

    def unit_of(self, channel: str) -> str:
        """A channel's own name comes before any pattern, and then the first pattern that matches."""
        keys = sorted(self.units, key=lambda key: key.casefold() != channel.casefold())
        return next((self.units[key] for key in keys if matches(channel, (key,))), "")

    def channel_for(self, name: str) -> str | None:
        """The channel that a field or column feeds, or None if it is left out."""
        channel = self.rename.get(name, name)
        has_limit = any(channel.casefold() == limit.channel.casefold() for limit in self.alarm_when)
        return channel if has_limit or channel in self.context or self.watches(channel) else None


class Config(Section, frozen=True, kw_only=True):
    data_dir: Path = Path("data")
    broker: Broker = field(default_factory=Broker)
    web: Web = field(default_factory=Web)
    metrics: Metrics = field(default_factory=Metrics)
    retention: Retention = field(default_factory=Retention)
    monitors: dict[str, Monitor] = {}
    notify: dict[str, Receiver] = {}
    path: Path = Path("offnominal.toml")
    """The file that this came from. It is not a setting."""

    @property
    def has_only_streams(self) -> bool:
        return bool(self.monitors) and all(monitor.has_stream for monitor in self.monitors.values())

    @property
    def uses_broker(self) -> bool:
        return self.broker.publish or not self.has_only_streams

    def monitor(self, name: str) -> Monitor:
        if configured_name(name) not in self.monitors:
            raise Missing(
                f'there is no monitor "{name}". The config has: {", ".join(self.monitors) or "none"}'
            )
        return self.monitors[configured_name(name)]


def configured_name(name: str) -> str:
    """An asset's monitor is called MONITOR.ASSET, and has MONITOR's settings."""
    return name.partition(".")[0]


def asset_name(name: str) -> str:
    """The ASSET of MONITOR.ASSET. Empty for a monitor's own name."""
    return name.partition(".")[2]


def matches(channel: str, patterns: tuple[str, ...]) -> bool:
    # A name such as "Flow [l/min]" is also a pattern, and one that does not match itself.
    name = channel.casefold()
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in map(str.casefold, patterns))
