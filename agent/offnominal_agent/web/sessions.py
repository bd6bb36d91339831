"""Logging in, with a limit on guesses. Sessions are held in memory, so a restart ends them."""

import math
import secrets
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from starlette.exceptions import HTTPException

from offnominal_agent.store.users import User

LIFETIME = 14 * 86_400
GUESS_WINDOW = 600
_MOST_SESSIONS = 1000
_NOBODY = User(salt=bytes(16), password=b"")


class _Login(NamedTuple):
    name: str
    password: bytes
    """The hash at log-in, so that a new password ends the session."""
    began: float


class _FailedLogin(NamedTuple):
    at: float
    address: str
    name: str


class Sessions:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._open: dict[str, _Login] = {}
        self._failures: list[_FailedLogin] = []
        # One guess at a time: parallel ones cannot outrun the count, or multiply the hash's memory.
        self._turn = threading.Lock()

    def log_in(self, users: dict[str, User], name: str, password: str, address: str) -> str:
        """Returns the session's key."""
        with self._turn:
            self._refuse_guessing(name, address)
            # An unknown name takes as long as a wrong password, and so gives nothing away.
            if not users.get(name, _NOBODY).has_password(password):
                self._failures.append(_FailedLogin(self._clock(), address, name))
                raise HTTPException(401, "the name or the password is wrong")
            self._failures = [each for each in self._failures if (each.address, each.name) != (address, name)]
            if len(self._open) >= _MOST_SESSIONS:
                del self._open[next(iter(self._open))]
            key = secrets.token_urlsafe(32)
            self._open[key] = _Login(name, users[name].password, self._clock())
            return key

    def log_out(self, key: str) -> None:
        with self._turn:
            self._open.pop(key, None)

    def user(self, users: dict[str, User], key: str) -> str | None:
        session = self._open.get(key)
        if session is None or self._clock() - session.began > LIFETIME:
            return None
        return session.name if users.get(session.name, _NOBODY).password == session.password else None

    def _refuse_guessing(self, name: str, address: str) -> None:
        """The limit on a name alone is the widest, so that one stranger cannot lock its owner out."""
        now = self._clock()
        self._failures = [each for each in self._failures if now - each.at < GUESS_WINDOW]
        from_there = [each for each in self._failures if each.address == address]
        limits = (
            (5, [each for each in from_there if each.name == name]),
            (20, from_there),
            (50, [each for each in self._failures if each.name == name]),
        )
        if blocking := [failures[-most].at for most, failures in limits if len(failures) >= most]:
            wait = math.ceil(max(blocking) + GUESS_WINDOW - now)
            message = f"too many wrong passwords. Try again in {math.ceil(wait / 60)} min."
            raise HTTPException(429, message, {"Retry-After": str(wait)})
