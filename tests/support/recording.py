"""A monitor's data folder, filled by the agent's own pipeline and stores with no broker or daemon."""

from offnominal_agent import kinds
from offnominal_agent.config import Config
from offnominal_agent.core.episodes.episode import Driver, Episode
from offnominal_agent.core.limits import VERDICT_NAMES
from offnominal_agent.core.samples import SECOND
from offnominal_agent.core.scoring import LoadedModel
from offnominal_agent.store import episodes, frames, history, labels
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.database import Database
from offnominal_training.data import retained_data
from offnominal_training.fit import fit_all
from offnominal_training.retrain.job import retrain_all
from tests.support import labelling, plant
from tests.support.models import run_model


class Recording:
    def __init__(self, data_dir, monitor, name="pump"):
        self.name, self.monitor = name, monitor
        self.config = Config(data_dir=data_dir, monitors={name.partition(".")[0]: monitor})
        self.database = Database(data_dir)
        self.bundles = Bundles(data_dir, name)
        self.pipeline = kinds.of(monitor).pipeline()

    def __enter__(self):
        return self

    def __exit__(self, *raised):
        self.database.close()

    @property
    def model(self):
        return Bundles.serving(self.config.data_dir, self.name).load_for(self.monitor)

    @property
    def reference(self):
        return retained_data.reference_of(
            self.database, Bundles.serving(self.config.data_dir, self.name), self.model
        )

    def fit(self):
        [(_, model)] = fit_all(self.config)
        return model

    def record(self, samples, *, scored=True):
        """Scores with the current model, and returns the episodes that this opened or changed."""
        self.pipeline.use(LoadedModel(self.monitor, self.model) if scored else None)
        found = {}
        with self.database.writing():
            for batch in samples.batches():
                outcome = self.pipeline.feed(batch)
                history.append(self.database, self.name, outcome.accepted)
                for episode in outcome.episodes + (outcome.late_steps.episodes if outcome.late_steps else []):
                    episodes.save(self.database, self.name, episode)
                    found[episode.id] = episode
        return list(found.values())

    def record_frames(self, shown):
        """The same for a camera, which may have no model yet."""
        pipeline, found = kinds.of(self.monitor).pipeline(), {}
        pipeline.use(LoadedModel(self.monitor, self.model) if self.bundles.current() else None)
        with self.database.writing():
            for frame in shown:
                outcome = pipeline.feed([frame])
                frames.append(self.database, self.name, frame, VERDICT_NAMES[outcome.verdicts[0]])
                for episode in outcome.episodes:
                    episodes.save(self.database, self.name, episode)
                    found[episode.id] = episode
        return list(found.values())

    def add_episode(self, kind, first, last, channel, *, by=1.0, label=None, is_open=False):
        """One that no pipeline raised, between these seconds of the simulated pump's time."""
        episode = Episode(
            kind=kind,
            verdict={"machine": "anomaly", "change": "review"}.get(kind, "unknown"),
            started=at(first),
            ended=at(last),
            open=is_open,
            steps=last - first + 1,
            drivers=[Driver(channel, 1.0, by, 0.0)],
        )
        with self.database.writing():
            episodes.save(self.database, self.name, episode)
        if label:
            self.label([episode], label)
        return episode

    def interrupt(self):
        """Whatever is recorded next starts afresh, and carries on no episode."""
        self.pipeline = kinds.of(self.monitor).pipeline()

    def label(self, found, label):
        labelling.label(self.database, [episode.id for episode in found], labels.Label(label), "test")

    def retrain(self):
        """The outcome, and the gate's result where a candidate was fitted."""
        [(_, fact, gate)] = retrain_all(self.config, (self.name,))
        return fact, gate

    def episodes_in(self, samples, model=None):
        """What the current model makes of samples that are not recorded."""
        return run_model(self.monitor, model or self.model, [samples]).episodes


def at(second):
    return (plant.START + second) * SECOND


def running(count, start=0, *changes):
    """The simulated pump, with each change (first row, last row, channel, by how much) added."""
    values = plant.readings(count, seed=start + 1)
    for first, last, channel, amount in changes:
        values[first:last, plant.CHANNELS.index(channel)] += amount
    return plant.samples(values, start)


def alarms(found):
    return [episode for episode in found if episode.verdict == "anomaly"]
