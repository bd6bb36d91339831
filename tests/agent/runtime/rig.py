"""What the tests of the running agent share: short ways to set it up, and things that misbehave."""

import contextlib
import socket
import threading
from multiprocessing import Pipe
from pathlib import Path

import msgspec
import numpy as np

from offnominal_agent.config import Broker, Config
from offnominal_agent.queries.broker_status import BrokerStatus
from offnominal_agent.runtime.intake import Intake
from offnominal_agent.runtime.ipc import WorkerConfig
from offnominal_agent.store import history, outbox
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.database import Database
from offnominal_agent.store.journal import Journal
from tests.support import plant
from tests.support.services import eventually

VALUES = plant.readings(60_000, seed=5)


def table(name, detector="rapp", more=""):
    return f'[monitors.{name}]\ntopic = "plant/{name}"\ndetector = "{detector}"\n{more}\n'


def install(data_dir, model, *names):
    for name in names:
        bundles = Bundles(data_dir, name)
        bundles.activate(bundles.save(model).version)


def send(broker, name, start, stop, *, amps=0):
    """Rows `start` to `stop` of the simulated pump, with `amps` added to its current."""
    rows = plant.payloads(VALUES[start:stop] + np.array([0, 0, amps, 0]), start)
    broker.flood((f"plant/{name}", msgspec.json.encode(row)) for row in rows)


def wait_for_steps(site, name, count):
    eventually(lambda: site.metric("samples_total", monitor=name) == count)


def recorded_rows(data_dir, name):
    with Database(data_dir) as database:
        times = [time for chunk in history.read(database, name) for time in chunk.times.tolist()]
    return [time // 10**6 - plant.START for time in times]


def add_module(site, name, source):
    """Makes a module importable in the agent's processes."""
    folder = site.folder / "modules"
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.py").write_text(source)
    site.env["PYTHONPATH"] = ":".join(filter(None, [str(folder), site.env.get("PYTHONPATH")]))
    return folder


class LoneIntake:
    """Intake in a thread, with no worker to empty its journal."""

    def __init__(self, folder, url, topic="plant/#", **broker):
        """Each of a list of topics gets a monitor."""
        self.folder, self.status, self.seen = Path(folder), None, set()
        topics = [topic] if isinstance(topic, str) else topic
        monitors = {f"m{number}": plant.monitor(topic=each) for number, each in enumerate(topics)}
        Database(self.folder).close()
        self._link, theirs = Pipe()
        self._wakeup_fd, self._outbox_fd = socket.socketpair(), socket.socketpair()
        self._wakeup_fd[1].setblocking(False)
        worker_config = WorkerConfig(
            process="intake",
            config=Config(data_dir=self.folder, broker=Broker(url=url, **broker), monitors=monitors),
            workers=dict.fromkeys(monitors, "sensors"),
            folder=self.folder,
            wakeup_fds={"sensors": self._wakeup_fd[1].fileno()},
            outbox_fd=self._outbox_fd[0].fileno(),
        )
        self._thread = threading.Thread(target=Intake(worker_config, theirs).run, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *raised):
        self._link.close()
        self._thread.join(30)
        for end in (*self._wakeup_fd, *self._outbox_fd):
            end.close()

    def tell(self, message):
        self._link.send(message)

    def publish(self, publications):
        """Through the outbox, as a worker does."""
        with Database(self.folder) as database, database.writing():
            outbox.add(database, publications, outbox.of_agent(self.folder))
        self._outbox_fd[1].send(b".")
        return self

    def waiting(self):
        """How many publications the outbox holds."""
        with Database(self.folder) as database:
            return outbox.waiting(database, outbox.of_agent(self.folder))[0]

    def until(self, check):
        def holds():
            while self._link.poll():
                if isinstance(heard := self._link.recv(), BrokerStatus):
                    self.status = heard
                    self.seen |= {heard.problem, heard.misdelivery, heard.outbox.problem}
            return self.status and check(self.status)

        eventually(holds)
        return self

    def subscribed(self):
        return self.until(lambda status: status.problem is None)

    def complains_of(self, words):
        return self.until(lambda _: any(words in str(problem) for problem in self.seen))

    def messages(self):
        with Journal(self.folder) as journal:
            found, batch, more = [], 0, True
            while more:
                batch, messages, more = journal.read("sensors", batch, 10_000)
                found += [message for message in messages if message.topic]
            return found

    def payloads_up_to(self, *last):
        eventually(lambda: set(last) <= {message.payload for message in self.messages()})
        return [message.payload for message in self.messages()]


class Cable:
    """A way to the broker that can stop carrying, be cut, or turn away MQTT 5 as an old broker does."""

    def __init__(self, port, answer_to_mqtt5=None):
        self.upward = self.downward = True
        self.withheld = b""
        self._port, self._answer, self._ends = port, answer_to_mqtt5, []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *raised):
        self._ends.append(self._listener)
        self.cut()

    def cut(self):
        ends, self._ends = self._ends, []
        for end in ends:
            with end, contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                if self._answer is not None and b"MQTT\5" in near.recv(64, socket.MSG_PEEK):
                    with near:
                        near.recv(4096)
                        near.sendall(self._answer)
                    continue
                far = socket.create_connection(("127.0.0.1", self._port))
                self._ends += [near, far]
                for way in ((near, far, "upward"), (far, near, "downward")):
                    threading.Thread(target=self._carry, args=way, daemon=True).start()

    def _carry(self, source, sink, direction):
        with contextlib.suppress(OSError):
            while data := source.recv(65_536):
                if getattr(self, direction):
                    sink.sendall(data)
                else:
                    self.withheld += data
            sink.shutdown(socket.SHUT_WR)
