"""Who may reach the page."""

from ipaddress import ip_address

from offnominal_agent.config import Config
from offnominal_agent.errors import UserError


def check_exposure(config: Config) -> None:
    host = config.web.listen.host
    if host != "localhost" and not ip_address(host).is_loopback:
        raise UserError("[web] listen must be a loopback address")
