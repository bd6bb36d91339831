"""Episodes that are not about the machine: a faulty instrument, or a mode that the model has not seen."""

import numpy as np
from msgspec import Struct

from offnominal_agent.core.episodes.episode import Driver, Episode, Evidence
from offnominal_agent.core.episodes.machine import LEAD_STEPS
from offnominal_agent.core.limits import Codes, Reason
from offnominal_agent.core.run_lengths import any_true, run_length, spans
from offnominal_agent.core.scoring import ScoreBuffer
from offnominal_agent.core.sensor_health import SensorFault
from offnominal_detectors.contract import Array

STEPS_TO_CLEAR = 30
_FAULT_TEXT = {
    SensorFault.MISSING: "has no value",
    SensorFault.OUT_OF_RANGE: "is out of range",
    SensorFault.STUCK: "is stuck",
}
_UNKNOWN_MODE = int(Reason.UNKNOWN_MODE)
_MODE = -1
"""The key of an unknown mode. A channel's key is its column."""


class _OpenFault(Struct):
    episode: Episode
    clear: int = 0


class FaultEpisodes(Struct):
    held: dict[int, _OpenFault] = {}

    def feed(
        self,
        channels: tuple[str, ...],
        buffer: ScoreBuffer,
        faults: Array | None,
        reasons: Codes,
        words: dict[float, str],
    ) -> list[Episode]:
        """The episodes that the steps at the end of the track have opened, changed or closed."""
        if faults is None and not self.held and not any_true(reasons == _UNKNOWN_MODE):
            return []
        first = len(buffer) - len(reasons)
        faults = np.zeros((len(reasons), len(channels)), np.uint8) if faults is None else faults
        changed = []
        for key in sorted({_MODE, *self.held, *np.flatnonzero(faults.any(axis=0)).tolist()}):
            active = reasons == _UNKNOWN_MODE if key == _MODE else faults[:, key] > 0
            # A stopped machine shows neither a stuck sensor nor a wrong mode, and is no proof of repair.
            running = np.isin(reasons, (Reason.MACHINE_OFF, Reason.SETTLING), invert=True)
            clear = run_length(~active & running, self.held[key].clear if key in self.held else 0)
            if key in self.held and clear[0] >= STEPS_TO_CLEAR:
                changed += self._close(key)
            for start, stop in spans(clear < STEPS_TO_CLEAR):
                hits = start + np.flatnonzero(active[start:stop])
                if len(hits) and key not in self.held:
                    step = first + hits[0]
                    self.held[key] = _OpenFault(
                        _mode_episode(buffer, step, words)
                        if key == _MODE
                        else _fault_episode(
                            buffer, step, channels[key], key, SensorFault(faults[hits[0], key])
                        )
                    )
                if len(hits):
                    episode = self.held[key].episode
                    episode.steps += len(hits)
                    episode.ended = int(buffer.times[first + hits[-1]])
                    changed.append(episode)
                if key in self.held and stop < len(clear):
                    changed += self._close(key)
            if key in self.held:
                self.held[key].clear = int(clear[-1])
        return changed

    def close(self) -> list[Episode]:
        return [episode for key in list(self.held) for episode in self._close(key)]

    def _close(self, key: int) -> list[Episode]:
        episode = self.held.pop(key).episode
        episode.open = False
        return [episode]


def mode_name(mode: float, words: dict[float, str]) -> str:
    return words.get(mode, f"{mode:g}")


def _mode_episode(buffer: ScoreBuffer, step: int, words: dict[float, str]) -> Episode:
    time, mode = int(buffer.times[step]), float(buffer.modes[step])
    summary = f'unknown mode "{mode_name(mode, words)}": the model has no baseline for it'
    return Episode(kind="mode", verdict="unknown", started=time, ended=time, summary=summary)


def _fault_episode(buffer: ScoreBuffer, step: int, channel: str, column: int, fault: SensorFault) -> Episode:
    time, shown = int(buffer.times[step]), slice(max(step - LEAD_STEPS, 0), step + 1)
    actual = buffer.values[shown, [column]]
    evidence = Evidence(
        (channel,), buffer.times[shown], buffer.scores[shown], actual, np.full_like(actual, np.nan)
    )
    return Episode(
        kind="instrument",
        verdict="unknown",
        started=time,
        ended=time,
        summary=f"{channel} {_FAULT_TEXT[fault]}",
        drivers=[Driver(channel, 1.0)],
        evidence=evidence,
    )
