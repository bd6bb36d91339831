"""Retraining on request. It is a process of its own, so the agent never loads what fitting needs."""

import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import IO

from offnominal_agent.config import Config
from offnominal_agent.store.labels import Conflict


class Retrains:
    """One at a time, since the box is scoring too."""

    def __init__(self) -> None:
        self.running: str | None = None
        self.failures: dict[str, str] = {}
        """By monitor, the last words of a run that failed. One that is killed can record nothing itself."""
        self._turn = threading.Lock()

    def start(self, config: Config, name: str) -> None:
        command = [Path(sys.executable).with_name("offnominal-train"), "retrain", "-c", config.path]
        with self._turn:
            if self.running:
                raise Conflict(f"{self.running} is being retrained. Ask again when that has ended.")
            # A file, unlike a pipe, lets the run finish if the agent stops first.
            output = tempfile.TemporaryFile()  # noqa: SIM115
            process = subprocess.Popen(
                [*map(str, command), "--", name], stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
            self.running = name
            self.failures.pop(name, None)
        threading.Thread(target=self._wait, args=(name, process, output), daemon=True).start()

    def _wait(self, name: str, process: subprocess.Popen[bytes], output: IO[bytes]) -> None:
        with output:
            if process.wait():
                output.seek(max(output.tell() - 600, 0))
                last_words = output.read().decode(errors="replace").strip()
                self.failures[name] = f"it ended with status {process.returncode}. {last_words}"
        self.running = None
