"""Runs offnominal-train on request."""

import subprocess
import tempfile
import threading
from typing import IO

from offnominal_agent.config import Config
from offnominal_agent.errors import Conflict, UserError
from offnominal_agent.trainer import train_command


def declare_baseline(config: Config, name: str, options: dict[str, str], who: str) -> None:
    """`options` are the command's own. Empty ones are left to its defaults."""
    given = [f"--{option}={value}" for option, value in options.items() if value]
    command = train_command("baseline", config.path, *given, f"--user={who}", "--", name)
    done = subprocess.run(command, capture_output=True)
    if done.returncode:
        raise UserError(done.stderr.decode(errors="replace").removeprefix("Error: ").strip())


class Retrains:
    """One at a time, since the box is scoring too."""

    def __init__(self) -> None:
        self.running: str | None = None
        self.failures: dict[str, str] = {}
        """By monitor, what a failed run last printed. One that is killed can record nothing itself."""
        self._turn = threading.Lock()

    def start(self, config: Config, name: str) -> None:
        command = train_command("retrain", config.path, "--", name)
        with self._turn:
            if self.running:
                raise Conflict(f"{self.running} is being retrained. Ask again when that has ended.")
            # A file, unlike a pipe, lets the run finish if the agent stops first.
            output = tempfile.TemporaryFile()  # noqa: SIM115
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
            self.running = name
            self.failures.pop(name, None)
        threading.Thread(target=self._wait, args=(name, process, output), daemon=True).start()

    def _wait(self, name: str, process: subprocess.Popen[bytes], output: IO[bytes]) -> None:
        with output:
            if process.wait():
                output.seek(max(output.tell() - 600, 0))
                ending = output.read().decode(errors="replace").strip()
                self.failures[name] = f"it ended with status {process.returncode}. {ending}"
        self.running = None
