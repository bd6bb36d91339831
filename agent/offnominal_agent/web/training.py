"""Runs offnominal-train on request. It is a process of its own, so the agent never loads what it needs."""

import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import IO

from offnominal_agent.config import Config
from offnominal_agent.errors import UserError
from offnominal_agent.store.labels import Conflict


def declare_baseline(config: Config, name: str, options: dict[str, str], who: str) -> None:
    """`options` are the command's own. Empty ones are left to its defaults."""
    given = [f"--{option}={value}" for option, value in options.items() if value]
    # The command signs the audit trail with the log-in name.
    environment = os.environ | {"LOGNAME": who}
    done = subprocess.run(_command(config, "baseline", name, *given), env=environment, capture_output=True)
    if done.returncode:
        raise UserError(done.stderr.decode(errors="replace").removeprefix("Error: ").strip())


def _command(config: Config, action: str, name: str, *options: str) -> list[str]:
    program = Path(sys.executable).with_name("offnominal-train")
    return [str(program), action, "-c", str(config.path), *options, "--", name]


class Retrains:
    """One at a time, since the box is scoring too."""

    def __init__(self) -> None:
        self.running: str | None = None
        self.failures: dict[str, str] = {}
        """By monitor, the last words of a run that failed. One that is killed can record nothing itself."""
        self._turn = threading.Lock()

    def start(self, config: Config, name: str) -> None:
        command = _command(config, "retrain", name)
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
                last_words = output.read().decode(errors="replace").strip()
                self.failures[name] = f"it ended with status {process.returncode}. {last_words}"
        self.running = None
