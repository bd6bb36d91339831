"""Runs offnominal-train on request."""

import subprocess
import tempfile
import threading
from typing import IO

from offnominal_agent.clock import now
from offnominal_agent.config import Config
from offnominal_agent.errors import Conflict
from offnominal_agent.trainer import train_command


class Retrains:
    """One at a time, since the box is scoring too."""

    def __init__(self) -> None:
        self.running: str | None = None
        self.failures: dict[str, str] = {}
        """By monitor, what a failed run last printed. One that is killed can record nothing itself."""
        self.started: dict[str, int] = {}
        """By monitor, when its last run began."""
        self._turn = threading.Lock()

    def start(self, config: Config, name: str) -> None:
        command = train_command("retrain", config.path, "--", name)
        with self._turn:
            if self.running:
                raise Conflict(f"{self.running} is being retrained. Ask again when that has ended.")
            # A file, unlike a pipe, lets the run finish if the agent stops first.
            output = tempfile.TemporaryFile()  # noqa: SIM115
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
            self.running, self.started[name] = name, now()
            self.failures.pop(name, None)
        threading.Thread(target=self._wait, args=(name, process, output), daemon=True).start()

    def _wait(self, name: str, process: subprocess.Popen[bytes], output: IO[bytes]) -> None:
        with output:
            if process.wait():
                output.seek(max(output.tell() - 600, 0))
                ending = output.read().decode(errors="replace").strip()
                killed = "it was stopped before it had finished, as happens when the box runs out of memory."
                how = killed if process.returncode < 0 else f"it ended with status {process.returncode}."
                self.failures[name] = f"{how} {ending}".strip()
        self.running = None
