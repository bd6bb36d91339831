"""Who may use the review page and the API. The file holds hashes, never a password or a token."""

import hashlib
import hmac
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from offnominal_agent.errors import UserError
from offnominal_agent.store.files import locked, replacing

FORMAT = 1
SHORTEST_PASSWORD, LONGEST_PASSWORD = 8, 1024
_RESERVED = ("offnominal", "local")
"""The audit trail's names for the agent itself, and for whoever uses the page while it has no users."""


class User(msgspec.Struct):
    salt: bytes
    password: bytes
    tokens: list[bytes] = []

    def has_password(self, password: str) -> bool:
        return hmac.compare_digest(_stretched(password, self.salt), self.password)

    def has_token(self, token: str) -> bool:
        return any(hmac.compare_digest(_digest(token), known) for known in self.tokens)


class _File(msgspec.Struct):
    format: int
    users: dict[str, User]


def read(data_dir: Path) -> dict[str, User]:
    """A file that cannot be read is an error. Taking it for "no users" would open the page to all."""
    path = data_dir / "users.json"
    try:
        found = msgspec.json.decode(path.read_bytes(), type=_File)
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise UserError(
            f"{path} cannot be read: {error.strerror}. Let the agent's account read it."
        ) from None
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}). Delete it, and add the users again.") from None
    if found.format > FORMAT:
        raise UserError(f"{path} has format {found.format}, from a newer offnominal. Upgrade this one.")
    return found.users


def add(data_dir: Path, name: str, password: str) -> None:
    if not re.fullmatch(r"\w[\w.@-]{0,63}", name) or name.casefold() in _RESERVED:
        raise UserError(
            f"{name!r} cannot be a user's name. Use up to 64 letters, digits and . _ - @,"
            f" other than {' or '.join(_RESERVED)}."
        )
    with _editing(data_dir) as users:
        if name in users:
            raise UserError(f'"{name}" exists. Change the password with: offnominal users password {name}')
        users[name] = _with_password(password)


def set_password(data_dir: Path, name: str, password: str) -> int:
    """Ends the user's tokens too, which may have leaked with the password. Returns how many there were."""
    with _editing(data_dir) as users:
        ended = len(_named(users, name).tokens)
        users[name] = _with_password(password)
    return ended


def remove(data_dir: Path, name: str) -> None:
    with _editing(data_dir) as users:
        _named(users, name)
        del users[name]


def add_token(data_dir: Path, name: str) -> str:
    token = f"offnominal_{secrets.token_urlsafe(32)}"
    with _editing(data_dir) as users:
        _named(users, name).tokens.append(_digest(token))
    return token


def revoke_tokens(data_dir: Path, name: str) -> None:
    with _editing(data_dir) as users:
        _named(users, name).tokens.clear()


@contextmanager
def _editing(data_dir: Path) -> Iterator[dict[str, User]]:
    data_dir.mkdir(parents=True, exist_ok=True)
    with locked(data_dir):
        users = read(data_dir)
        yield users
        with replacing(data_dir / "users.json", 0o600) as file:
            file.write(msgspec.json.encode(_File(FORMAT, users)))
            if os.geteuid() == 0:
                # After sudo, the agent's own account must still be able to read it.
                owner = data_dir.stat()
                os.fchown(file.fileno(), owner.st_uid, owner.st_gid)


def _named(users: dict[str, User], name: str) -> User:
    if name not in users:
        raise UserError(f"there is no user {name!r}. See them with: offnominal users list")
    return users[name]


def _with_password(password: str) -> User:
    if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
        raise UserError(f"a password needs from {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} characters")
    salt = secrets.token_bytes(16)
    return User(salt, _stretched(password, salt))


def _stretched(password: str, salt: bytes) -> bytes:
    # One of OWASP's settings for scrypt. It takes 16 MiB, which a small box can spare.
    return hashlib.scrypt(password.encode(), salt=salt, n=2**14, r=8, p=5, dklen=32)


def _digest(token: str) -> bytes:
    """A token is too long to guess, so it needs no slow hash."""
    return hashlib.sha256(token.encode()).digest()
