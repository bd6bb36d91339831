"""The entry point of each child process: python -m offnominal_agent.runtime.child LINK_DESCRIPTOR."""

import contextlib
import gc
import logging
import signal
import sqlite3
import sys
from multiprocessing.connection import Connection

import msgspec

from offnominal_agent.errors import UserError
from offnominal_agent.runtime.ipc import INTAKE, ExitError, WorkerConfig
from offnominal_agent.runtime.logs import start_logging
from offnominal_agent.store.sqlite import is_damage


def main() -> None:
    # A terminal signals the whole group. The supervisor stops its children itself, in the right order.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    start_logging()
    link = Connection(int(sys.argv[1]))
    try:
        _run(link.recv(), link)
    except (EOFError, BrokenPipeError, ConnectionResetError):
        return
    except Exception as error:
        outside = isinstance(error, UserError | sqlite3.Error | OSError)
        if not outside:
            logging.getLogger("offnominal_agent").exception("unexpected error")
        damage = (
            is_damage(error) if isinstance(error, sqlite3.Error) else isinstance(error, msgspec.DecodeError)
        )
        with contextlib.suppress(OSError):
            link.send(ExitError(str(error) or type(error).__name__, damage=damage, blameless=outside))
        sys.exit(1)


def _run(settings: WorkerConfig, link: Connection) -> None:
    if not settings.is_slow:
        # A parsed batch is thousands of objects that die together. Searching them for cycles finds none.
        gc.set_threshold(100_000)
    # Intake stays small and starts fast by never importing what the workers need.
    if settings.process == INTAKE:
        from offnominal_agent.runtime.intake import Intake

        Intake(settings, link).run()
    elif settings.stream:
        from offnominal_agent.runtime.stream_reader import StreamReader

        StreamReader(settings.stream, settings, link).run()
    else:
        from offnominal_agent.runtime.workers.worker import SlowWorker, Worker

        (SlowWorker if settings.is_slow else Worker)(settings, link).run()


if __name__ == "__main__":
    main()
