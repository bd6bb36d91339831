"""One receiver's URL, and the sending of a message to it. Only this module imports Apprise.

Apprise masks secrets in its log by guessing, and some services are addressed by a secret that it does not
know as one. So its log goes nowhere, and none of its words are shown. A failure is named from a fixed list.
"""

import logging
import re
from typing import Any

from apprise import Apprise, AppriseAsset, NotifyFormat, OverflowMode
from apprise.conversion import convert_between

from offnominal_agent.config import Receiver
from offnominal_agent.config.secrets import kept_apart
from offnominal_agent.errors import UserError
from offnominal_agent.sinks.notify.wording import Link, Notice

_ANSWER_SECONDS = 30
"""Apprise waits for 4. A receiver that takes the message and answers later would get it at every retry."""
_CAUSES = (
    (r"error=(3\d\d)", r"it answered with a redirect (HTTP \1), so give the URL that it leads to"),
    (r"error=(\d{3})", r"it answered HTTP \1"),
    (r"recipient .* was refused", "the mail server refused a recipient"),
    (r"\((53[045]), b", r"the mail server refused the log-in (SMTP \1)"),
    (r"\(([45]\d\d), b", r"the mail server answered \1"),
    (r"CERTIFICATE_VERIFY_FAILED", "its certificate is not trusted"),
    (r"SSL|STARTTLS", "TLS could not be set up"),
    (r"Connection refused", "the connection was refused"),
    (r"timed out|Timeout", "it did not answer in time"),
    (r"not known|name resolution|No address", "its host name is not known"),
    (r"unreachable|No route", "there is no route to it"),
    (r"Connection (reset|aborted|unexpectedly closed)", "it hung up"),
)
_REACHED = re.compile(r"Sent |SMTP recipient ")
"""The second is logged only where the server took the mail for others."""

# urllib3 quotes the URL when it warns of a malformed answer.
for _log in map(logging.getLogger, ("apprise", "urllib3")):
    _log.propagate = False
    _log.addHandler(logging.NullHandler())
logging.getLogger("apprise").setLevel(logging.DEBUG)


class Undelivered(UserError):
    def __init__(self, cause: str, *, in_part: bool) -> None:
        super().__init__(cause)
        self.in_part = in_part
        """Some of its recipients have it, and would get it again at every retry."""


class Service:
    def __init__(self, name: str, receiver: Receiver) -> None:
        """Reads the URL, and sends nothing."""
        url = _url_of(name, receiver)
        asset = AppriseAsset(
            app_id="offnominal",
            app_desc="offnominal",
            app_url="",
            image_url_mask="",
            image_url_logo="",
            # After a redirect a POST becomes a GET, and a log-in page's 200 would pass for a delivery.
            http_redirects=False,
            # With these two the call stays in this thread, and is never left to finish unseen.
            async_mode=False,
            service_timeout=0,
        )
        if re.search(r"[\r\n]|[\s,]\w+://", url):
            raise UserError(f"[notify.{name}] takes one URL. Give each of the others a table of its own.")
        self._service: Any = Apprise.instantiate(url, asset)
        if self._service is None or (self._service.port or 0) > 65_535:
            raise UserError(
                f"[notify.{name}]: its URL is not one that Apprise knows, or lacks a part. It is not shown,"
                " as it may hold a secret. A URL is like mailto://HOST?from=ADDRESS&to=ADDRESS or"
                " json://HOST/PATH."
            )
        if getattr(self._service, "invalid_targets", None):
            raise UserError(f"[notify.{name}]: a recipient in its URL is not a valid address")
        if not re.search(r"[?&]rto=", url):
            self._service.socket_read_timeout = max(self._service.socket_read_timeout, _ANSWER_SECONDS)
        # Or a service would refuse a long message for ever, or cut off its advice and link.
        if self._service.overflow_mode == OverflowMode.UPSTREAM and not re.search(r"[?&]overflow=", url):
            self._service.overflow_mode = OverflowMode.SPLIT
        self._apprise = Apprise(self._service, asset)

    @property
    def room(self) -> int:
        """The letters that one message can have."""
        return int(self._service.body_maxlen)

    @property
    def has_secret(self) -> bool:
        return bool(self._service.url(privacy=True) != self._service.url(privacy=False))

    def send(self, notice: Notice) -> None:
        body, body_format = "\n".join(notice.lines), NotifyFormat.TEXT
        if self._service.resolve_format(NotifyFormat.TEXT) == NotifyFormat.MARKDOWN:
            body, body_format = (
                "\n\n".join(map(_as_markdown, filter(None, notice.lines))),
                NotifyFormat.MARKDOWN,
            )
        with self._apprise.notify(
            body, notice.title, notice.level, body_format, log_level=logging.DEBUG
        ) as result:
            if result:
                return
            said = [(entry.level, entry.message) for entry in result.logs()]
        # The other lines at that level quote the message itself.
        troubles = " ".join(
            text for level, text in said if level != "DEBUG" or re.match(r"[\w ]*Exception", text)
        )
        found = (match.expand(cause) for pattern, cause in _CAUSES if (match := re.search(pattern, troubles)))
        in_part = any(_REACHED.match(text) for level, text in said if level != "DEBUG")
        raise Undelivered(next(found, "it did not take the message"), in_part=in_part)


def _as_markdown(line: str) -> str:
    """Apprise's own conversion would run the lines together, and escape the dots of an address."""
    if isinstance(line, Link):
        return f"[{line}]({line})"
    return str(convert_between(NotifyFormat.TEXT, NotifyFormat.MARKDOWN, line))


def _url_of(name: str, receiver: Receiver) -> str:
    if receiver.url:
        return receiver.url.strip()
    return kept_apart(f"[notify.{name}] url", receiver.url_file, receiver.url_env)
