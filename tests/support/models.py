"""Short ways to fit a model on what a test holds in memory, and to run a history through one."""

from offnominal_agent import kinds
from offnominal_agent.core.frame import Frame
from offnominal_agent.core.samples import join
from offnominal_agent.core.scoring import LoadedModel
from offnominal_detectors.contract import silent
from offnominal_training import offline
from offnominal_training.data.retained_data import Reference
from offnominal_training.kinds import trainer_for
from offnominal_training.kinds.sensors import files


def fit_model(monitor, history):
    return trainer_for(monitor, "test").fit(Reference(created=0, last=0, samples=join(list(history))), silent)


def fit_frames(monitor, images):
    return trainer_for(monitor, "test").fit(Reference(created=0, last=0, frames=_frames(images)), silent)


def pipeline_for(monitor, model, *, explains=True):
    pipeline = kinds.of(monitor).pipeline(explains=explains)
    pipeline.use(LoadedModel(monitor, model))
    return pipeline


def run_model(monitor, model, history):
    return offline.run(pipeline_for(monitor, model), history)


def score_rows(monitor, model, history, *, explains=True):
    return files.score_rows(pipeline_for(monitor, model, explains=explains), history)


def score_frames(monitor, model, images):
    return offline.run(pipeline_for(monitor, model, explains=False), _frames(images)).steps


def _frames(images):
    return [
        each if isinstance(each, Frame) else Frame(each, name=f"image {at}")
        for at, each in enumerate(images, 1)
    ]
