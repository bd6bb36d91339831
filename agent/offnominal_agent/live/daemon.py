"""`offnominal run`: takes the lock and the ports, starts the parts, and answers signals."""

import logging
import signal
import socket
import time
from collections.abc import Callable
from contextlib import closing

import msgspec

from offnominal_agent.config import Address, Config
from offnominal_agent.errors import UserError
from offnominal_agent.live import lock
from offnominal_agent.live.checks import check_settings
from offnominal_agent.live.status_socket import answering
from offnominal_agent.live.supervisor import Supervisor
from offnominal_agent.store.status import AgentStatus

log = logging.getLogger(__name__)


def serve(load: Callable[[], Config], each_turn: Callable[[AgentStatus], bool] | None = None) -> None:
    """Runs until SIGTERM or SIGINT, or until `each_turn` returns False. SIGHUP loads the config again."""
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda number, frame: signals.append(number))
    config = load()
    check_settings(config)
    folder = lock.agent_folder(config)
    with (
        lock.held(folder) as held,
        _listener(config.web.listen, "web") as web,
        _listener(config.metrics.listen, "metrics") as metrics,
        closing(_Agent(config, load, held)) as agent,
        answering(folder, agent.status),
    ):
        # The web stack is slow to import, so the children are started first.
        from offnominal_agent.live.servers import Servers

        servers = Servers(lambda: agent.supervisor.config, agent.status, web, metrics)
        log.info("review page at %s, metrics at http://%s/metrics", config.web.url, config.metrics.listen)
        while not {signal.SIGTERM, signal.SIGINT} & set(signals):
            if signal.SIGHUP in signals:
                signals.remove(signal.SIGHUP)
                agent.reload()
            agent.supervisor.look_after()
            if each_turn and not each_turn(agent.status()):
                break
            time.sleep(0.1)
        servers.stop()
    log.info("stopped")


class _Agent:
    def __init__(self, config: Config, load: Callable[[], Config], held: int) -> None:
        self._load, self._held = load, held
        self._config_problem: str | None = None
        self._start(config)

    def status(self) -> AgentStatus:
        return msgspec.structs.replace(self.supervisor.status(), config_problem=self._config_problem)

    def close(self) -> None:
        self.supervisor.stop()

    def reload(self) -> None:
        old = self.supervisor.config
        try:
            new = self._load()
            check_settings(new)
            if (new.data_dir, new.web, new.metrics) != (old.data_dir, old.web, old.metrics):
                raise UserError("a change to data_dir, [web] or [metrics] needs a restart")
        except (UserError, OSError) as error:
            self._config_problem = f"the old one is still in force. {error}"
            log.error("the new config was refused, and %s", self._config_problem)
            return
        self._config_problem = None
        if new != old:
            self.supervisor.stop()
            self._start(new)
        log.info("loaded the config again")

    def _start(self, config: Config) -> None:
        self.supervisor = Supervisor(config, lock.agent_folder(config), self._held)
        self.supervisor.look_after()


def _listener(address: Address, table: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server((address.host, address.port), family=family)
    except OSError as error:
        raise UserError(
            f"cannot listen on {address}: {error.strerror}. Change `listen` under [{table}]."
        ) from None
