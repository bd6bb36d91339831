"""What `sniff` shows."""

from msgspec import Struct

from offnominal_agent.onboarding.listening import Capture
from offnominal_agent.onboarding.stream import Stream


class FieldReport(Struct):
    name: str
    latest: float | None
    readings: int
    missing: int
    per_second: float


class TopicReport(Struct):
    topic: str
    kind: str
    messages: int
    retained: int
    per_second: float
    skew_seconds: float | None
    fields: list[FieldReport]
    refused: dict[str, int]
    examples: dict[str, str]


class SniffReport(Struct):
    seconds: float
    passed_over: int
    topics: list[TopicReport]


def report(capture: Capture) -> SniffReport:
    topics = [_of_stream(stream, capture.seconds) for _, stream in sorted(capture.streams.items())]
    return SniffReport(round(capture.seconds, 2), capture.passed_over, topics)


def _of_stream(stream: Stream, seconds: float) -> TopicReport:
    # The broker's stored copy says nothing of how often a source speaks.
    fresh = stream.messages - stream.retained
    share = fresh / stream.messages / seconds
    fields = [
        FieldReport(name, field.latest, field.readings, field.missing, field.readings * share)
        for name, field in stream.fields.items()
    ]
    return TopicReport(
        topic=stream.topic,
        kind=stream.kind.name,
        messages=stream.messages,
        retained=stream.retained,
        per_second=fresh / seconds,
        skew_seconds=stream.skew,
        fields=fields,
        refused=dict(stream.refused),
        examples=stream.examples,
    )
