"""One agent's share of the monitors, when several agents have the same config."""

import hashlib
import re
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from offnominal_agent.config import Address, Config, configured_name
from offnominal_agent.errors import UserError


class Shard(Struct, frozen=True):
    """The default is an agent that has all of them."""

    index: int = 0
    count: int = 1

    @classmethod
    def parse(cls, written: str) -> "Shard":
        """N/N is 0/N, so that counting from 0 and from 1 both cover each monitor once."""
        match = re.fullmatch(r"(\d{1,3})/([1-9]\d{0,2})", written)
        if not match or int(match[1]) > int(match[2]):
            raise UserError(f'"{written}" is not a shard. Write I/N, as in 0/3, 1/3 and 2/3.')
        return cls(int(match[1]) % int(match[2]), int(match[2]))

    @classmethod
    def found_in(cls, data_dir: Path) -> list["Shard"]:
        """Each that has ever run on this data folder."""
        names = sorted(path.name for path in data_dir.glob("agent*"))
        matches = (re.fullmatch(r"agent(?:-(\d+)-of-(\d+))?", name) for name in names)
        return [cls(int(match[1] or 0), int(match[2] or 1)) for match in matches if match]

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"

    @property
    def command(self) -> str:
        return "offnominal run" + (f" --shard {self}" if self.count > 1 else "")

    def folder(self, data_dir: Path) -> Path:
        """Where its journal, its lock and its broker session's name are."""
        return data_dir / f"agent{self._suffix}"

    def has(self, monitor: str) -> bool:
        digest = hashlib.sha256(configured_name(monitor).encode()).digest()
        return int.from_bytes(digest) % self.count == self.index

    def share_of(self, config: Config) -> Config:
        client_id = config.broker.client_id
        return replace(
            config,
            monitors={name: monitor for name, monitor in config.monitors.items() if self.has(name)},
            broker=replace(config.broker, client_id=client_id and client_id + self._suffix),
        )

    def with_own_ports(self, config: Config) -> Config:
        return replace(
            config,
            web=replace(config.web, listen=self._beside(config.web.listen)),
            metrics=replace(config.metrics, listen=self._beside(config.metrics.listen)),
        )

    def _beside(self, address: Address) -> Address:
        return Address(address.host, address.port and address.port + self.index)

    @property
    def _suffix(self) -> str:
        return f"-{self.index}-of-{self.count}" if self.count > 1 else ""


WHOLE = Shard()
