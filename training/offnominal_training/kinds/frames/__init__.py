"""From a camera's normal frames to a calibrated model, and other frames through it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import msgspec
import numpy as np

from offnominal_agent.config import Monitor
from offnominal_agent.core.frame import Frame
from offnominal_agent.core.model import FOREVER, FitReport, Layout, Model, ModeModel, shaping_settings
from offnominal_agent.core.samples import SECOND
from offnominal_agent.errors import UserError, as_user_error
from offnominal_agent.kinds.frames.inspection import FrameJudge, columns
from offnominal_agent.kinds.frames.pipeline import CameraPipeline, score_inspections
from offnominal_agent.text import listed
from offnominal_detectors.contract import Options, Progress, silent
from offnominal_training.calibration.calibrate import Budget, calibrate
from offnominal_training.kinds.frames.frame_dataset import collect
from offnominal_training.kinds.sensors.fitting import budget_for, choices, findings
from offnominal_training.offline import Scores

Images = Iterable[Frame | bytes]
"""Encoded, in time order. They are read once, and never all held."""
_BATCH = 32
_NO_CHANNELS = Layout(
    channels=(),
    rule="rows",
    period=SECOND,
    silence=FOREVER,
    hold=np.zeros(0),
    stuck_after=np.zeros(0),
    usual=np.zeros((2, 0)),
)


def fit_frames(
    monitor: Monitor, images: Images, progress: Progress = silent, notes: Sequence[str] = ()
) -> Model:
    """Faulty and repeated frames are left out, and named in the report. Raises UserError for too few."""
    dataset = collect(monitor, _frames(images))
    budget, usable = _budget(monitor), np.arange(len(dataset.pixels))
    with as_user_error():
        calibration = calibrate(_choices(monitor), "frames", dataset.pixels, usable, budget, progress)
    lines = [*notes, *dataset.notes, *findings("", calibration, budget, SECOND, None)]
    if suspects := [name for first, last in calibration.suspect for name in dataset.names[first : last + 1]]:
        lines.append(f"These frames do not look normal, and did not set the limits: {listed(suspects)}.")
    return Model(
        settings=shaping_settings(monitor),
        inputs="frames",
        layout=_NO_CHANNELS,
        view=dataset.view,
        mode_models=[ModeModel(members=calibration.members, limits=calibration.limits)],
        report=FitReport(first=min(dataset.times), last=max(dataset.times), steps=len(usable), lines=lines),
    )


def score_frames(monitor: Monitor, model: Model, images: Images) -> Scores:
    """One row for each image, as the daemon would have scored it."""
    pipeline = CameraPipeline(monitor)
    with as_user_error():
        pipeline.judge = FrameJudge(monitor, model)
    inspections = map(pipeline.inspect, _frames(images))
    parts = [columns([])]
    while batch := list(islice(inspections, _BATCH)):
        score_inspections([(pipeline, seen) for seen in batch], explain=False)
        if failures := [seen.failure for seen in batch if seen.failure]:
            raise UserError(f"the detector failed: {failures[0]}")
        parts.append(columns(batch))
    return Scores(*map(np.concatenate, zip(*parts, strict=True)))


def _frames(images: Images) -> Iterator[Frame]:
    for number, image in enumerate(images, 1):
        yield image if isinstance(image, Frame) else Frame(image, name=f"image {number}")


def _choices(monitor: Monitor) -> dict[str, Options]:
    """A plug-in need not know the option `device`, so it is passed only where the user has chosen one."""
    device = {} if monitor.device == "auto" else {"device": monitor.device}
    return {name: {**device, **options} for name, options in choices(monitor).items()}


def _budget(monitor: Monitor) -> Budget:
    """A share of a video's frames would be an alarm a minute, so it is budgeted in time, as a series is."""
    if monitor.feed == "parts" or monitor.alarm_rate or monitor.review_rate:
        return budget_for(monitor, SECOND)
    return replace(budget_for(msgspec.structs.replace(monitor, kind="series"), SECOND), episodes=False)
