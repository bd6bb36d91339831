"""NATS and RabbitMQ as MQTT brokers, as Debian packages them. All of their ports are on loopback."""

import json
import os
import subprocess
from pathlib import Path

from tests.support.needs import lacking, program
from tests.support.services import Server, free_port

_RABBITMQ = Path("/usr/lib/rabbitmq/bin/rabbitmq-server")
"""The one in /usr/sbin changes to the system's user and folders."""


class Nats(Server):
    def __init__(self, folder, *, ack_wait="30s"):
        """After `ack_wait` it sends again what has not been acknowledged."""
        super().__init__(folder)
        (self.folder / "nats.conf").write_text(
            f'server_name: test\nlisten: "127.0.0.1:{self.port + 1}"\nlog_file: "{self.folder}/log"\n'
            f'jetstream {{ store_dir: "{self.folder}" }}\n'
            f'mqtt {{ listen: "127.0.0.1:{self.port}", ack_wait: "{ack_wait}" }}\n'
        )

    def launch(self):
        return subprocess.Popen([program("nats-server"), "-c", self.folder / "nats.conf"])


class RabbitMq(Server):
    def __init__(self, folder, *, settings="", may_read=".*", may_write=".*"):
        """The patterns are of the topics that its one user may use, with dots for slashes."""
        super().__init__(folder)
        user = {"user": "guest", "vhost": "/"}
        definitions = {
            "vhosts": [{"name": "/"}],
            "users": [{"name": "guest", "password": "guest", "tags": ""}],
            "permissions": [user | dict.fromkeys(("configure", "write", "read"), ".*")],
            "topic_permissions": [user | {"exchange": "amq.topic", "read": may_read, "write": may_write}],
        }
        (self.folder / "definitions.json").write_text(json.dumps(definitions))
        (self.folder / "enabled_plugins").write_text("[rabbitmq_mqtt].")
        (self.folder / "rabbitmq.conf").write_text(
            f"listeners.tcp = none\nmqtt.listeners.tcp.default = 127.0.0.1:{self.port}\n"
            f"distribution.listener.interface = 127.0.0.1\n"
            f"load_definitions = {self.folder}/definitions.json\n{settings}\n"
        )
        self._epmd, self._epmd_port = None, free_port()

    def launch(self):
        if not _RABBITMQ.exists():
            lacking("RabbitMQ: apt-get install rabbitmq-server")
        settings = {
            "NODENAME": f"test{self.port}@localhost",
            "DIST_PORT": self.port + 1,
            "CONF_ENV_FILE": self.folder / "none",
            "CONFIG_FILE": self.folder / "rabbitmq.conf",
            "ENABLED_PLUGINS_FILE": self.folder / "enabled_plugins",
            "MNESIA_BASE": self.folder / "data",
            "LOG_BASE": self.folder / "log",
            "SERVER_ADDITIONAL_ERL_ARGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
        }
        env = os.environ | {f"RABBITMQ_{key}": str(value) for key, value in settings.items()}
        env |= {"HOME": str(self.folder), "ERL_EPMD_PORT": str(self._epmd_port)}
        env["ERL_EPMD_ADDRESS"] = "127.0.0.1"
        self._epmd = subprocess.Popen([program("epmd", "erlang-base")], env=env)
        return subprocess.Popen([_RABBITMQ], env=env, cwd=self.folder, stdout=subprocess.DEVNULL)

    def stop(self):
        super().stop()
        self._epmd.terminate()
        self._epmd.wait()
