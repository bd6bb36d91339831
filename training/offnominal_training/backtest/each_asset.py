"""One back-test for a monitor, or one for each asset of a fleet's file."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from offnominal_agent import kinds
from offnominal_agent.config import Config, asset_name
from offnominal_agent.core.words import WithLabelColumn
from offnominal_agent.errors import UserError
from offnominal_agent.kinds.histories import Histories
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.files import LONGEST_FILE_NAME, file_name
from offnominal_detectors.contract import Progress
from offnominal_training.backtest import job
from offnominal_training.data.event_logs import EventLogs
from offnominal_training.data.targets import in_file, known_assets
from offnominal_training.executor import Job, JobFailure, run_each
from offnominal_training.progress import Bar


class Backtests:
    def __init__(self, config: Config, name: str, path: Path, column: str | None) -> None:
        self._config, self._monitor, self._column = config, config.monitor(name), column
        self._histories = Histories(kinds.of(WithLabelColumn.of(self._monitor, column)), path)
        self._names = in_file(config, name, self._histories)
        self.is_fleet = self._histories.is_fleet and not asset_name(name)

    def report_path(self, name: str, output: Path | None) -> Path:
        """In a fleet, the asset's name goes before the suffix of `output`."""
        if output and not self.is_fleet:
            return output
        stem = f"{output.stem}.{asset_name(name)}" if output else f"backtest-{name}"
        return Path(
            output.parent if output else "", file_name(stem, LONGEST_FILE_NAME - len(".html")) + ".html"
        )

    def check_output(self, output: Path | None, events: Path | None) -> None:
        read = self._histories.path.resolve(), events and events.resolve()
        for report in (self.report_path(name, output) for name in self._names):
            if not report.parent.is_dir() or report.resolve() in read:
                raise UserError(
                    f"the report cannot go to {report}. Give -o a new file, in a folder that exists."
                )

    def run(
        self, version: str | None, faults: Sequence[str], events: Path | None, scheduler: str | None
    ) -> Iterator[tuple[str, job.Backtest | JobFailure]]:
        monitor, histories = self._monitor, self._histories
        logs = EventLogs(monitor, known_assets(self._config, self._names, histories))

        def prepare(name: str, _: Progress) -> Job[job.Backtest]:
            model = Bundles.serving(self._config.data_dir, name).load_for(monitor, version)
            path = histories.path_of(asset_name(name))
            request = job.Request(name, monitor, model, path, self._column, faults, events)
            return job.prepare(request, histories, logs, travels=bool(scheduler))

        # On this machine they go one at a time, so that each history can be streamed.
        for names in [self._names] if scheduler else [[name] for name in self._names]:
            yield from run_each(names, prepare, scheduler, Bar())
