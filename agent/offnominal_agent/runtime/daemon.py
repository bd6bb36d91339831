"""`offnominal run`: takes the lock and the ports, starts the processes, and answers signals."""

import logging
import signal
import socket
import time
from collections.abc import Callable
from contextlib import closing

import msgspec

from offnominal_agent.config import Address, Config
from offnominal_agent.errors import UserError
from offnominal_agent.queries.status import AgentStatus
from offnominal_agent.runtime import lock
from offnominal_agent.runtime.checks import check_settings
from offnominal_agent.runtime.incidents import Incidents
from offnominal_agent.runtime.shard import WHOLE, Shard
from offnominal_agent.runtime.status_socket import answering
from offnominal_agent.runtime.supervision.maintenance import Maintenance
from offnominal_agent.runtime.supervision.notifying import Notifying
from offnominal_agent.runtime.supervision.stores import refuse_to_strand
from offnominal_agent.runtime.supervision.supervisor import Supervisor
from offnominal_agent.runtime.systemd import Notifier

log = logging.getLogger(__name__)


def serve(
    load: Callable[[], Config], each_turn: Callable[[AgentStatus], bool] | None = None, shard: Shard = WHOLE
) -> None:
    """Runs until SIGTERM or SIGINT, or until `each_turn` returns False. SIGHUP loads the config again."""
    signals: set[int] = set()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda number, frame: signals.add(number))
    systemd = Notifier()

    def checked() -> Config:
        config = shard.with_own_ports(load())
        check_settings(config)
        return config

    config = checked()
    with (
        lock.held(config.data_dir, shard) as held,
        _listener(config.web.listen, "web") as web,
        _listener(config.metrics.listen, "metrics") as metrics,
        closing(_Agent(config, shard, held)) as agent,
        answering(shard.folder(config.data_dir), agent.status),
    ):
        # The web stack is slow to import, so the children are started first.
        from offnominal_agent.runtime.servers import Servers

        servers = Servers(lambda: agent.config, agent.status, web, metrics)
        log.info("review page at %s, metrics at http://%s/metrics", config.web.url, config.metrics.listen)
        systemd.ready()
        while not {signal.SIGTERM, signal.SIGINT} & signals:
            if signal.SIGHUP in signals:
                signals.remove(signal.SIGHUP)
                systemd.reloading()
                agent.reload(checked)
                systemd.ready()
            agent.poll()
            systemd.alive()
            if each_turn and not each_turn(agent.status()):
                break
            time.sleep(0.1)
        systemd.stopping()
        servers.stop()
    log.info("stopped")


class _Agent:
    config: Config
    _supervisor: Supervisor
    _notifying: Notifying | None

    def __init__(self, config: Config, shard: Shard, held: int) -> None:
        refuse_to_strand(config.data_dir, shard)
        self._shard, self._held = shard, held
        self._config_problem: str | None = None
        self._incidents = Incidents()
        self._start(config)
        self._maintenance = Maintenance(
            lambda: self.config, self._incidents, lambda: self._supervisor.stores.suspect_damage()
        )

    def status(self) -> AgentStatus:
        return msgspec.structs.replace(
            self._supervisor.status(),
            receivers=self._notifying.status() if self._notifying else {},
            config_problem=self._config_problem,
            notices=self._incidents.current(),
            incidents=self._incidents.counts,
        )

    def poll(self) -> None:
        self._incidents.watch_clock()
        self._supervisor.poll()

    def close(self) -> None:
        self._stop()
        self._maintenance.close()

    def reload(self, load: Callable[[], Config]) -> None:
        old = self.config
        try:
            new = load()
            if (new.data_dir, new.web, new.metrics) != (old.data_dir, old.web, old.metrics):
                raise UserError("a change to data_dir, [web] or [metrics] needs a restart")
        except (UserError, OSError) as error:
            self._config_problem = f"the old one is still in force. {error}"
            log.error("the new config was refused, and %s", self._config_problem)
            return
        self._config_problem = None
        self._incidents.withdraw()
        has_changed = (new.monitors, new.broker, new.notify) != (old.monitors, old.broker, old.notify)
        if has_changed or self._supervisor.breaker.suspended:
            self._stop()
            self._start(new)
        self.config = new
        log.info("loaded the config again")

    def _start(self, config: Config) -> None:
        if not any(map(self._shard.has, config.monitors)):
            log.warning("none of the monitors falls to shard %s", self._shard)
        self.config = config
        self._supervisor = Supervisor(config, self._shard, self._held, self._incidents)
        self._supervisor.poll()
        self._notifying = (
            Notifying(config, self._shard, self._supervisor, self._incidents) if config.notify else None
        )

    def _stop(self) -> None:
        if self._notifying:
            self._notifying.close()
        self._supervisor.stop()


def _listener(address: Address, table: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server((address.host, address.port), family=family)
    except (OSError, OverflowError) as error:
        cause = getattr(error, "strerror", error)
        way_out = f'Stop what has that port, such as the demo, or set listen = "HOST:PORT" under [{table}].'
        raise UserError(f"cannot listen on {address}: {cause}. {way_out}") from None
