"""One request, with all that a handler needs to answer it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, TypeVar

import msgspec
from starlette.requests import Request

from offnominal_agent.config import Config, Duration, asset_name
from offnominal_agent.core.timestamps import parse_iso
from offnominal_agent.errors import UserError
from offnominal_agent.queries.models import details
from offnominal_agent.queries.monitors import require
from offnominal_agent.queries.status import AgentStatus
from offnominal_agent.store import episodes, users
from offnominal_agent.store.database import Database
from offnominal_agent.store.episode_list import EpisodeSearch
from offnominal_agent.web.access import is_local
from offnominal_agent.web.sessions import Sessions
from offnominal_agent.web.training import Retrains
from offnominal_agent.web.wording import in_plain_words

T = TypeVar("T")
Id = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
Page = Annotated[int, msgspec.Meta(ge=1, le=10**9)]
Span = Annotated[str, msgspec.Meta(max_length=40)] | float
LOCAL = "local"
"""Whoever uses the page on this box while it has no users."""


class Body(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What a POST holds."""


@dataclass
class RequestContext:
    request: Request
    content: bytes
    config: Config
    status: AgentStatus
    sessions: Sessions
    retrains: Retrains
    who: str = ""
    """Empty until the visitor is known."""

    @cached_property
    def database(self) -> Database:
        return Database(self.config.data_dir)

    def close(self) -> None:
        if "database" in vars(self):
            self.database.close()

    @property
    def cookie(self) -> str:
        """Browsers share cookies between ports, and a box may run several agents."""
        return f"offnominal-{self.config.web.listen.port}"

    def identify(self) -> None:
        known, headers = users.read(self.config.data_dir), self.request.headers
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if not known:
            self.who = LOCAL if is_local(self.config.web, headers) else ""
        elif scheme.lower() == "bearer":
            self.who = next((name for name, user in known.items() if user.has_token(token.strip())), "")
        else:
            self.who = self.sessions.user(known, self.request.cookies.get(self.cookie, "")) or ""

    def body(self, kind: type[T]) -> T:
        """JSON, whatever the Content-Type says, since `curl -d` calls everything a form."""
        try:
            return msgspec.json.decode(self.content or b"{}", type=kind)
        except ValueError as error:
            raise UserError(f"the request's JSON cannot be used: {in_plain_words(error)}") from None

    def parameter(self, name: str, kind: Any = str, default: Any = None) -> Any:
        """From the path or the query. An empty one counts as not given, as a form sends it."""
        written = self.request.path_params.get(name) or self.request.query_params.get(name, "")
        try:
            return msgspec.convert(written, kind, strict=False) if written else default
        except ValueError as error:
            raise UserError(f'"{written[:80]}" cannot be used for {name}: {in_plain_words(error)}') from None

    def episode(self) -> episodes.Record:
        return episodes.get(self.database, self.parameter("id", Id))

    def monitor(self) -> str:
        """The one that the path names."""
        name: str = self.request.path_params["name"]
        require(self.config, self.database, name, self.status.monitors)
        return name

    def models(self, name: str) -> dict[str, Any]:
        running = {
            "retraining": self.retrains.running == name,
            "retrain_failure": self.retrains.failures.get(name),
        }
        return details(self.config, self.database, name) | running

    @cached_property
    def monitor_names(self) -> list[str]:
        """Those in the config, and then the assets that are watched."""
        return list(dict.fromkeys([*self.config.monitors, *(each.name for each in self.status.monitors)]))

    def wanted_monitor(self) -> str | None:
        """The one that a filter names, whatever its letter case and any spaces around it."""
        typed: str = self.parameter("monitor", default="")
        folded = typed.strip().casefold()
        if not folded:
            return None
        if typed in self.monitor_names:
            return typed
        alike = [name for name in self.monitor_names if name.casefold() == folded]
        alike = alike or [name for name in self.monitor_names if asset_name(name).casefold() == folded]
        # What is no longer watched still has episodes, under the name as it was written.
        return alike[0] if len(alike) == 1 else typed.strip()

    def wanted(self) -> EpisodeSearch:
        fields = {name: self.parameter(name) for name in ("kind", "verdict", "label", "look")}
        fields |= {
            "monitor": self.wanted_monitor(),
            "find": self.parameter("find", default="").strip() or None,
        }
        fields |= {"since": self._time("since"), "until": self._time("until")}
        try:
            return msgspec.convert(fields | {"before_id": self.parameter("before_id", Id)}, EpisodeSearch)
        except ValueError as error:
            raise UserError(f"the filter cannot be used: {in_plain_words(error)}") from None

    def _time(self, name: str) -> int | None:
        written = self.parameter(name)
        return None if written is None else parse_iso(written)


def parse_duration(written: str | float) -> Duration:
    try:
        duration = Duration.parse(written)
    except ValueError as error:
        raise UserError(str(error)) from None
    if duration > 366 * 86_400:
        raise UserError(f'"{written}" is too long a time')
    return duration
