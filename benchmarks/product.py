"""Arrays through the product's own fit and pipeline, with a monitor's defaults."""

from dataclasses import dataclass

import msgspec
import numpy as np

from offnominal_agent.config import Monitor
from offnominal_agent.core.limits import VERDICT_NAMES
from offnominal_agent.core.samples import SECOND, Samples
from tests.support.models import fit_model, score_rows


@dataclass
class Result:
    """One score (NaN where unknown) and one verdict name for each test row."""

    scores: np.ndarray
    verdicts: np.ndarray
    episodes: list
    model: object


def monitor(detector="rapp", kind="series", **settings):
    return msgspec.structs.replace(Monitor(topic="benchmark", detector=detector, kind=kind), **settings)


def samples(values, period=1.0, start=0):
    """Channels are named c0, c1 and so on. Row i has time (start + i) * period."""
    times = np.round((start + np.arange(len(values))) * period * SECOND)
    return Samples.of([f"c{column}" for column in range(values.shape[1])], times, values)


def fit_and_score(train, test, period=1.0, follows=True, **settings):
    """With `follows`, the test rows carry straight on from the training rows, and need no warm-up."""
    watched = monitor(**settings)
    model = fit_model(watched, [samples(train, period)])
    lead = train[-model.window :] if follows else train[:0]
    run = score_rows(watched, model, [samples(np.vstack([lead, test]), period, len(train) - len(lead))])
    rows = run.steps
    return Result(
        rows.scores[len(lead) :], np.array(VERDICT_NAMES)[rows.verdicts[len(lead) :]], run.episodes, model
    )
