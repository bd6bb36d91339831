"""The agent's status as Prometheus metrics. docs/metrics.md lists them."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from offnominal_agent.clock import now
from offnominal_agent.config.schema import Web
from offnominal_agent.core.limits import Limits
from offnominal_agent.core.samples import SECOND
from offnominal_agent.queries.broker_status import BrokerStatus
from offnominal_agent.queries.models import current_drift
from offnominal_agent.queries.status import AgentStatus, Lead, MonitorStatus, ProcessStatus, ReceiverStatus
from offnominal_agent.runtime.db_metrics import Disk, Records, read_records
from offnominal_agent.store.episodes import Waiting
from offnominal_agent.store.training_records import Drift, Retrain

S = TypeVar("S")
Row = tuple[str, str, Callable[[S], Any]] | tuple[str, str, Callable[[S], Any], str]
"""A metric's name and help, and its value for a subject. With a label, the values are in a dict.

None leaves a series out, so that it is never read as zero.
"""

_MONITOR: list[Row[MonitorStatus]] = [
    ("samples_total", "Steps and frames, by verdict.", lambda m: m.tally.verdicts, "verdict"),
    ("score", "The latest score. Absent unless the monitor is giving verdicts.", lambda m: m.score),
    ("score_peak", "The highest score of the last minute or two.", lambda m: m.peak),
    ("limit", "The boundaries on the score.", lambda m: _by_verdict(m.limits), "verdict"),
    ("alarm", "1 while an anomaly episode is open and the monitor is not shelved.", lambda m: m.alarm),
    ("changed", "1 while a lasting change is open, whatever the state.", lambda m: bool(m.changes)),
    ("change_departure", "A changed channel's level less its reference.", lambda m: m.departures, "channel"),
    ("attention", "How much a machine needs a person, from 0 to 100.", lambda m: m.attention),
    ("shelved", "1 while the monitor is shelved.", lambda m: m.shelved_until is not None),
    ("episodes_total", "Episodes that reached each verdict.", lambda m: m.tally.episodes, "verdict"),
    ("episodes_open", "Open episodes.", lambda m: dict.fromkeys(m.tally.episodes, 0) | m.open, "verdict"),
    ("channel_fault", "1 if missing, stuck or out of range.", lambda m: _ones(m.faulty_channels), "channel"),
    ("messages_received_total", "Messages taken from the journal.", lambda m: m.tally.received),
    ("messages_processed_total", "Messages that were read and used.", lambda m: m.tally.processed),
    ("messages_refused_total", "Messages that could not be used.", lambda m: m.tally.refused, "reason"),
    ("frames_skipped_total", "Video frames passed over for a newer one.", lambda m: m.tally.skipped),
    ("samples_set_aside_total", "Samples not scored as live.", lambda m: m.tally.set_aside, "reason"),
    ("last_sample_timestamp_seconds", "When something new last came.", lambda m: _seconds(m.last_sample)),
    ("clock_skew_seconds", "How far the source's clock is ahead of the box's.", lambda m: m.skew),
    ("model_info", "1 for the model in use.", lambda m: _ones([m.model]), "version"),
    ("model_created_timestamp_seconds", "When the model was fitted.", lambda m: _seconds(m.model_created)),
    ("monitor_problem", "1 while a model does not load or a detector fails.", lambda m: bool(m.problem)),
]
_STATE: list[Row[MonitorStatus]] = [
    ("monitor_state", "1 for the state that a monitor is in.", lambda m: {m.state: 1}, "state")
]
_LEAD: list[Row[Lead]] = [
    (
        "leading_channel_timestamp_seconds",
        "When this channel led an alarm or a change.",
        lambda e: _seconds(e.at),
    )
]
_RECEIVER: list[Row[ReceiverStatus]] = [
    ("notify_waiting_events", "Events that a receiver has not taken yet.", lambda r: r.waiting),
    ("notify_messages_total", "Messages that a receiver has taken.", lambda r: r.sent),
    ("notify_failing", "1 while a receiver does not take its messages.", lambda r: bool(r.problem)),
]
_QUEUE: list[Row[Waiting | None]] = [
    ("queue_episodes", "Episodes that wait for a label.", lambda w: w.episodes if w else 0),
    (
        "queue_oldest_age_seconds",
        "How long the oldest episode with no label has waited.",
        lambda w: w and _seconds(now() - w.oldest),
    ),
    (
        "queue_newest_age_seconds",
        "How long the newest episode with no label has waited.",
        lambda w: w and _seconds(now() - w.newest),
    ),
]
_DRIFT: list[Row[Drift]] = [
    (
        "drift",
        "1 if the last check found that the stream has moved away from the model in use.",
        lambda d: d.due,
    ),
    ("last_drift_check_timestamp_seconds", "When drift was last checked.", lambda d: _seconds(d.at)),
]
_RETRAIN: list[Row[Retrain]] = [
    ("last_retrain_timestamp_seconds", "When retraining last ran.", lambda r: _seconds(r.at)),
    ("last_retrain_outcome", "1 for how the last retraining ended.", lambda r: {r.outcome: 1}, "outcome"),
]
_PROCESS: list[Row[ProcessStatus]] = [
    ("part_up", "1 while this process is working.", lambda p: p.up),
    ("part_restarts_total", "Restarts of this process.", lambda p: p.restarts),
    ("lag_seconds", "How long messages wait to be scored.", lambda p: p.lag),
]
_AGENT: list[Row[AgentStatus]] = [
    ("healthy", "1 while /healthz finds no problem.", lambda a: not a.problems()),
    ("config_ok", "0 after a reload that was refused.", lambda a: a.config_problem is None),
    ("incidents_total", "Passing troubles of the agent's own.", lambda a: a.incidents, "kind"),
]
_BROKER: list[Row[BrokerStatus]] = [
    ("broker_connected", "1 while connected and subscribed.", lambda b: b.connected if b.is_used else None),
    ("broker_connections_total", "Connections made.", lambda b: b.connections),
    ("broker_sessions_lost_total", "Times that the broker had lost our queue.", lambda b: b.sessions_lost),
    (
        "broker_dropped_messages_total",
        "Messages that the broker has dropped, for any client.",
        lambda b: b.dropped_by_broker,
    ),
    ("broker_redelivered_messages_total", "Messages sent again that we had.", lambda b: b.redelivered),
    ("broker_unrouted_messages_total", "Messages that no monitor takes.", lambda b: b.unrouted),
    ("broker_session_expiry_seconds", "How long the broker queues for us.", lambda b: b.session_expiry),
    ("outbox_publications", "Publications that the broker has not confirmed.", lambda b: b.outbox.waiting),
    ("outbox_dropped_total", "Publications that were given up.", lambda b: b.outbox.given_up, "reason"),
]


class StatusCollector(Collector):
    def __init__(self, status: Callable[[], AgentStatus], data_dir: Path, web: Web | None = None) -> None:
        self._web = web or Web()
        self._status, self._data_dir = status, data_dir
        self._disk = Disk(data_dir)
        self._started = time.monotonic()

    def collect(self) -> Iterator[Metric]:
        status = self._status()
        monitors = {(each.name,): each for each in status.monitors}
        yield from _families(_STATE, monitors, "monitor")
        # Until its worker has reported, a monitor's counts are not known, and zeros would read as a reset.
        yield from _families(
            _MONITOR, {key: each for key, each in monitors.items() if each.reported}, "monitor"
        )
        leads = {
            (each.name, event, lead.channel, self._web.page_of(each.name)): lead
            for each in status.monitors
            for event, lead in each.leads.items()
        }
        yield from _families(_LEAD, leads, "monitor", "event", "channel", "page")
        yield from _families(
            _RECEIVER, {(name,): each for name, each in status.receivers.items()}, "receiver"
        )
        yield from _families(_AGENT, {(): status})
        yield from _families(_BROKER, {(): status.broker})
        yield from _families(_PROCESS, {(name,): each for name, each in status.processes.items()}, "part")
        if records := read_records(self._data_dir):
            yield from _of_records(status.monitors, records)
        free, total = self._disk.free_and_total()
        for name, text, value in (
            ("uptime_seconds", "Time since the agent started.", time.monotonic() - self._started),
            ("database_readable", "0 while the queue and training's findings cannot be read.", bool(records)),
            ("disk_used_bytes", "The size of the data folder.", self._disk.used()),
            ("disk_free_bytes", "Room left on the disk that holds the data folder.", free),
            ("disk_size_bytes", "The size of the disk that holds the data folder.", total),
        ):
            yield GaugeMetricFamily(f"offnominal_{name}", text, value)


def _of_records(monitors: list[MonitorStatus], records: Records) -> Iterator[Metric]:
    """Shards share a database, and each speaks only of its own monitors."""
    queues = {
        (m.name, key): records.queue.get(m.name, {}).get(key) for m in monitors for key in m.tally.episodes
    }
    drifts = {(m.name,): drift for m in monitors if (drift := current_drift(records.drift, m.name, m.model))}
    retrains = {(m.name,): records.retrain[m.name] for m in monitors if m.name in records.retrain}
    yield from _families(_QUEUE, queues, "monitor", "verdict")
    yield from _families(_DRIFT, drifts, "monitor")
    yield from _families(_RETRAIN, retrains, "monitor")


def _families(rows: list[Row[S]], subjects: Mapping[Any, S], *labels: str) -> Iterator[Metric]:
    """`subjects` are keyed by their values of `labels`."""
    for name, text, read, *own_label in rows:
        kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        metric = kind(f"offnominal_{name}", text, labels=[*labels, *own_label])
        for key, subject in subjects.items():
            if own_label:
                for label, value in read(subject).items():
                    metric.add_metric((*key, label), value)
            elif (value := read(subject)) is not None:
                metric.add_metric(key, value)
        yield metric


def _by_verdict(limits: Limits | None) -> dict[str, float]:
    return {"review": limits.review, "anomaly": limits.alarm} if limits else {}


def _ones(labels: Iterable[str | None]) -> dict[str, int]:
    return dict.fromkeys(filter(None, labels), 1)


def _seconds(micros: int | None) -> float | None:
    return None if micros is None else micros / SECOND
