"""What a back-test of an image folder shows: a bar for each image, and the ones worth a look."""

import base64
from pathlib import Path

import numpy as np

from offnominal_agent.core.camera_view import eight_bit
from offnominal_agent.core.frame import FaultyFrame
from offnominal_agent.core.limits import VERDICT_NAMES, Verdict
from offnominal_agent.files.image_folders import ImageFolder
from offnominal_agent.formats.image.pixels import decode, measure, shrunk
from offnominal_agent.kinds.frames.pictures import as_jpeg
from offnominal_agent.text import printable
from offnominal_training.backtest.job import Backtest

MOST_BARS = 450
MOST_IMAGES = 48
THUMBNAIL = 160


def bars(result: Backtest) -> list[tuple[float, str, str]]:
    """The height, verdict and name of the worst image in each column of the chart."""
    steps = result.run.steps
    scores = np.nan_to_num(steps.scores, nan=np.nanmin(np.append(steps.scores, 0)))
    heights = (scores - scores.min()) / (np.ptp(scores) or 1)
    columns = np.array_split(np.arange(len(scores)), min(len(scores), MOST_BARS))
    worst = (column[scores[column].argmax()] for column in columns)
    return [
        (3 + 97 * heights[at], VERDICT_NAMES[steps.verdicts[at]], printable(result.images[at]))
        for at in worst
    ]


def galleries(result: Backtest) -> list[tuple[str, int, list[tuple[str, str, str]]]]:
    """The title, the count and the first few pictures of each group of images, highest scores first."""
    steps = result.run.steps
    flagged = steps.verdicts > Verdict.NORMAL
    groups = {"Flagged": flagged, "Not scored": steps.verdicts == 0}
    if result.truth.source:
        faulty = result.truth.faulty
        groups = {"Missed": faulty & ~flagged, "Flagged, though normal": flagged & ~faulty}
        groups |= {"Flagged and faulty": flagged & faulty, "Not scored": steps.verdicts == 0}
    order = np.argsort(-steps.scores, kind="stable")
    members = {title: order[chosen[order]] for title, chosen in groups.items() if chosen.any()}
    return [
        (title, len(at), [_picture(result, each) for each in at[:MOST_IMAGES]])
        for title, at in members.items()
    ]


def _picture(result: Backtest, at: int) -> tuple[str, str, str]:
    path, verdict = result.images[at], result.run.steps.verdicts[at]
    caption = f"{VERDICT_NAMES[verdict]}, {result.run.steps.scores[at]:.4g}" if verdict else "unknown"
    return _thumbnail(result, path), printable(Path(*path.parts[-2:])), caption


def _thumbnail(result: Backtest, path: Path) -> str:
    """In base 64. Empty where the image does not decode."""
    model, roi = result.request.model, result.request.monitor.roi
    [frame] = ImageFolder(path, model.modes)
    known = model.view_for(frame)
    try:
        pixels = decode(frame, roi, shrunk(measure(frame, roi), THUMBNAIL))
    except FaultyFrame:
        return ""
    return base64.b64encode(as_jpeg(eight_bit(pixels, known and known[1].levels))).decode()
