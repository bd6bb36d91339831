"""The agent's status as Prometheus metrics. docs/metrics.md lists them."""

import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from offnominal_agent.clock import now
from offnominal_agent.core.samples import SECOND
from offnominal_agent.queries.models import current_drift
from offnominal_agent.queries.status import AgentStatus, MonitorStatus
from offnominal_agent.runtime.db_metrics import Disk, Records, read_records

Series = Iterable[tuple[tuple[str, ...], float | None]]
"""Label values and a value. None leaves the series out, so that it is never read as zero."""


def family(name: str, help_text: str, labels: tuple[str, ...], series: Series) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    metric = kind(f"offnominal_{name}", help_text, labels=labels)
    for values, value in series:
        if value is not None:
            metric.add_metric(values, value)
    return metric


class StatusCollector(Collector):
    def __init__(self, status: Callable[[], AgentStatus], data_dir: Path) -> None:
        self._status, self._data_dir = status, data_dir
        self._disk = Disk(data_dir)
        self._started = time.monotonic()

    def collect(self) -> Iterator[Metric]:
        status = self._status()
        yield from _of_monitors(status.monitors)
        yield from _of_agent(status)
        records = read_records(self._data_dir)
        if records:
            yield from _of_queue(status.monitors, records)
            yield from _of_training(status.monitors, records)
        free, total = self._disk.free_and_total()
        for name, text, value in (
            ("uptime_seconds", "Time since the agent started.", time.monotonic() - self._started),
            ("database_readable", "0 while the queue and training's findings cannot be read.", bool(records)),
            ("disk_used_bytes", "The size of the data folder.", self._disk.used()),
            ("disk_free_bytes", "Room left on the disk that holds the data folder.", free),
            ("disk_size_bytes", "The size of that disk.", total),
        ):
            yield family(name, text, (), [((), value)])


def _of_monitors(monitors: list[MonitorStatus]) -> Iterator[Metric]:
    # Until its worker has reported, a monitor's counts are not known, and zeros would read as a reset.
    counted = [monitor for monitor in monitors if monitor.reported]

    def each(name: str, text: str, value: Callable[[MonitorStatus], float | None]) -> Metric:
        return family(name, text, ("monitor",), (((m.name,), value(m)) for m in counted))

    def split(
        name: str, text: str, label: str, values: Callable[[MonitorStatus], dict[str, float] | dict[str, int]]
    ) -> Metric:
        series = (((m.name, key), value) for m in counted for key, value in values(m).items())
        return family(name, text, ("monitor", label), series)

    yield family(
        "monitor_state",
        "1 for the state that a monitor is in.",
        ("monitor", "state"),
        (((m.name, m.state), 1) for m in monitors),
    )
    yield split("samples_total", "Steps and frames, by verdict.", "verdict", lambda m: m.tally.verdicts)
    yield each("score", "The latest score. Absent unless the monitor is giving verdicts.", lambda m: m.score)
    yield each("score_peak", "The highest score of the last minute or two.", lambda m: m.peak)
    yield split(
        "limit",
        "The boundaries on the score.",
        "verdict",
        lambda m: {"review": m.limits.review, "anomaly": m.limits.alarm} if m.limits else {},
    )
    yield each(
        "alarm", "1 while an anomaly episode is open and the monitor is not shelved.", lambda m: m.alarm
    )
    yield each("shelved", "1 while the monitor is shelved.", lambda m: m.shelved_until is not None)
    yield split(
        "episodes_total", "Episodes that reached each verdict.", "verdict", lambda m: m.tally.episodes
    )
    yield split(
        "episodes_open", "Open episodes.", "verdict", lambda m: dict.fromkeys(m.tally.episodes, 0) | m.open
    )
    yield split(
        "channel_fault",
        "1 for each channel that is missing, stuck or out of range.",
        "channel",
        lambda m: dict.fromkeys(m.faulty_channels, 1),
    )
    yield each("messages_received_total", "Messages taken from the journal.", lambda m: m.tally.received)
    yield each("messages_processed_total", "Messages that were read and used.", lambda m: m.tally.processed)
    yield split(
        "messages_refused_total", "Messages that could not be used.", "reason", lambda m: m.tally.refused
    )
    yield each("frames_skipped_total", "Video frames passed over for a newer one.", lambda m: m.tally.skipped)
    yield split(
        "samples_set_aside_total", "Samples that were not scored.", "reason", lambda m: m.tally.set_aside
    )
    yield each(
        "last_sample_timestamp_seconds", "When something new last came.", lambda m: _seconds(m.last_sample)
    )
    yield each("clock_skew_seconds", "How far the source's clock is ahead of the box's.", lambda m: m.skew)
    yield split("model_info", "1 for the model in use.", "version", lambda m: {m.model: 1} if m.model else {})
    yield each(
        "model_created_timestamp_seconds",
        "When the model in use was fitted.",
        lambda m: _seconds(m.model_created),
    )
    yield each(
        "monitor_problem",
        "1 while a model does not load or a detector fails.",
        lambda m: m.problem is not None,
    )


def _of_queue(monitors: list[MonitorStatus], records: Records) -> Iterator[Metric]:
    # Shards share a database, and each speaks only of its own monitors.
    queues = [
        ((monitor.name, verdict), records.queue.get(monitor.name, {}).get(verdict))
        for monitor in monitors
        for verdict in monitor.tally.episodes
    ]
    labels, moment = ("monitor", "verdict"), now()
    sizes = ((key, waiting.episodes if waiting else 0) for key, waiting in queues)
    yield family("queue_episodes", "Episodes that wait for a label.", labels, sizes)
    oldest = ((key, _seconds(moment - waiting.oldest)) for key, waiting in queues if waiting)
    yield family("queue_oldest_age_seconds", "How long the oldest of them has waited.", labels, oldest)
    newest = ((key, _seconds(moment - waiting.newest)) for key, waiting in queues if waiting)
    yield family("queue_newest_age_seconds", "How long the newest of them has waited.", labels, newest)


def _of_training(monitors: list[MonitorStatus], records: Records) -> Iterator[Metric]:
    drifts = [(m.name, drift) for m in monitors if (drift := current_drift(records.drift, m.name, m.model))]
    retrains = [(m.name, retrain) for m in monitors if (retrain := records.retrain.get(m.name))]
    yield family(
        "drift",
        "1 if the last check found that the stream has moved away from the model in use.",
        ("monitor",),
        (((name,), drift.due) for name, drift in drifts),
    )
    yield family(
        "last_drift_check_timestamp_seconds",
        "When that check was made.",
        ("monitor",),
        (((name,), _seconds(drift.at)) for name, drift in drifts),
    )
    yield family(
        "last_retrain_timestamp_seconds",
        "When retraining last ran.",
        ("monitor",),
        (((name,), _seconds(retrain.at)) for name, retrain in retrains),
    )
    yield family(
        "last_retrain_outcome",
        "1 for how it ended.",
        ("monitor", "outcome"),
        (((name, retrain.outcome), 1) for name, retrain in retrains),
    )


def _of_agent(status: AgentStatus) -> Iterator[Metric]:
    broker = status.broker
    for name, text, value in (
        ("healthy", "1 while /healthz finds no problem.", not status.problems()),
        ("config_ok", "0 after a reload that was refused.", status.config_problem is None),
        ("broker_connected", "1 while connected and subscribed.", broker.connected),
        ("broker_connections_total", "Connections made.", broker.connections),
        ("broker_sessions_lost_total", "Times that the broker had lost our queue.", broker.sessions_lost),
        (
            "broker_dropped_messages_total",
            "What the broker has dropped, for any client.",
            broker.dropped_by_broker,
        ),
        ("broker_redelivered_messages_total", "Messages sent again that we already had.", broker.redelivered),
        ("broker_unrouted_messages_total", "Messages that no monitor takes.", broker.unrouted),
    ):
        yield family(name, text, (), [((), value)])
    incidents = (((kind,), count) for kind, count in status.incidents.items())
    yield family("incidents_total", "Passing troubles of the agent's own.", ("kind",), incidents)
    processes = status.processes.items()
    yield family(
        "part_up",
        "1 while this process is working.",
        ("part",),
        (((name,), each.up) for name, each in processes),
    )
    yield family(
        "part_restarts_total",
        "Restarts of this process.",
        ("part",),
        (((name,), each.restarts) for name, each in processes),
    )
    yield family(
        "lag_seconds",
        "How long messages wait to be scored.",
        ("part",),
        (((name,), each.lag) for name, each in processes),
    )


def _seconds(micros: int | None) -> float | None:
    return None if micros is None else micros / SECOND
