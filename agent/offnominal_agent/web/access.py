"""Who may reach the page, and from where."""

import re
import socket
from ipaddress import ip_address

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from offnominal_agent.config.schema import Config, Web
from offnominal_agent.errors import UserError
from offnominal_agent.store import users


def check_exposure(config: Config) -> None:
    if not users.read(config.data_dir) and not _is_loopback(config.web.listen.host):
        raise UserError(
            f"[web] listen is {config.web.listen}, which other machines can reach, and no user has a"
            " password. Add one with: offnominal users add NAME. Or listen on a loopback address."
        )


def is_local(web: Web, headers: Headers) -> bool:
    """Whether a request shows no sign of having come from another machine, directly or through a proxy."""
    forwarded = any(name in headers for name in ("forwarded", "x-forwarded-for", "x-real-ip"))
    return _is_loopback(web.listen.host) and _is_loopback(_name_in(headers.get("host", ""))) and not forwarded


def refuse_foreign_host(web: Web, headers: Headers) -> None:
    """A stranger's site can point its own name at this box. It cannot make a browser send our name."""
    name = _name_in(headers.get("host", ""))
    if _is_loopback(name) or name in map(_name_in, web.hosts):
        return
    own_names = (web.listen.host.lower(), socket.gethostname().lower())
    if _is_loopback(web.listen.host) or not (_is_address(name) or name in own_names):
        raise HTTPException(400, "the agent is not known by this name. Add it to `hosts` under [web].")


def refuse_cross_site(headers: Headers) -> None:
    """A browser says where a request that changes something comes from. Other clients say nothing."""
    if "sec-fetch-site" in headers:
        ours = headers["sec-fetch-site"] in ("same-origin", "none")
    else:
        ours = "origin" not in headers or headers["origin"].partition("://")[2] == headers.get("host")
    if not ours:
        raise HTTPException(403, "this request came from another site's page, so nothing was changed")


def _name_in(host: str) -> str:
    return re.sub(r":\d+$", "", host).strip("[]").lower()


def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True


def _is_loopback(name: str) -> bool:
    return name == "localhost" or (_is_address(name) and ip_address(name).is_loopback)
