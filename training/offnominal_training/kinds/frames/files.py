"""An image folder through a camera's pipeline, for a back-test."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from offnominal_agent.core.frame import Frame
from offnominal_agent.core.limits import Verdict
from offnominal_agent.core.scoring import LoadedModel
from offnominal_agent.kinds.frames.inspection import Inspection, outcome_of
from offnominal_agent.kinds.frames.pipeline import CameraPipeline, inspect_all, score_inspections
from offnominal_agent.kinds.kind import Kind, Outcome
from offnominal_training import offline
from offnominal_training.kinds.trainer import BacktestRun
from offnominal_training.offline import Collector, EpisodeSteps, Replay


def backtest_frames(kind: Kind, models: list[LoadedModel], frames: Iterable[Frame]) -> BacktestRun:
    """Each frame is scored once, and judged by each model's limits.

    Files come in order of name, and their times may tie or run backwards. So the pipelines see each frame's
    number as its time, which tells exactly which frames an episode holds. The times are put back afterwards.
    """
    pipelines = [CameraPipeline(kind, None, explains=True) for _ in models]
    for pipeline, loaded in zip(pipelines, models, strict=True):
        pipeline.use(loaded)
    times: list[int] = []

    def numbered() -> Iterator[Frame]:
        for number, frame in enumerate(frames):
            times.append(frame.time)
            yield structs.replace(frame, time=number)

    def feed(batch: Sequence[Frame]) -> list[Outcome]:
        inspections = list(inspect_all([(pipelines[0], frame) for frame in batch]))
        score_inspections([(pipelines[0], seen) for seen in inspections])
        return [_concluded(pipeline, inspections) for pipeline in pipelines]

    collectors = [Collector(lean=True) for _ in pipelines]
    replays = offline.collect_each(kind.monitor, collectors, map(feed, pipelines[0].batches(numbered())))
    located = [EpisodeSteps.of(each.episodes, each.steps) for each in replays]
    for replay in replays:
        _put_back(replay, times)
    return BacktestRun(replays, located)


def _concluded(pipeline: CameraPipeline, inspections: list[Inspection]) -> Outcome:
    assert pipeline.loaded is not None
    limits = pipeline.loaded.limits
    judged = [
        seen
        if seen.reason
        else replace(seen, verdict=Verdict(limits[seen.mode].verdicts(np.array([seen.score]))[0]))
        for seen in inspections
    ]
    return outcome_of(judged, [episode for seen in judged for episode in pipeline.conclude(seen)])


def _put_back(replay: Replay, times: list[int]) -> None:
    replay.steps.times = np.array(times, np.int64)
    for episode in replay.episodes:
        episode.started, episode.ended = times[episode.started], times[episode.ended]
        episode.raised = None if episode.raised is None else times[episode.raised]
        episode.alarmed = None if episode.alarmed is None else times[episode.alarmed]
