"""Where a camera's stream is. Any part of a URL may be a secret, so none is ever shown."""

import re
from typing import Self
from urllib.parse import quote, unquote_to_bytes

from offnominal_agent.errors import UserError

STREAM_TOPIC = "$stream/"
"""With a monitor's name, what its stream's frames are journaled under. No leading wildcard matches it."""
_DEVICE = re.compile(r"/dev/(video|v4l/)\S+")
_RTSP = re.compile(
    r"(?P<scheme>rtsps?)://(?:(?P<login>.*?)@)??"
    r"(?P<host>[\w.-]+|\[[\da-f:.]+\])(?P<port>:\d{1,5})?(?P<path>[/?]\S*)?",
    re.IGNORECASE,
)
"""The log-in ends at the first @ that a host follows, so a password may hold any letter."""
_PLAIN_IN_LOGIN = "!$&'()*+,;=:"


class StreamUrl:
    def __init__(self, revealed: str, has_secret: bool = False) -> None:
        self.revealed = revealed
        """As FFmpeg takes it, and for FFmpeg alone."""
        self.has_secret = has_secret

    @classmethod
    def parse(cls, written: object) -> Self:
        text = written.strip() if isinstance(written, str) else ""
        if _DEVICE.fullmatch(text):
            return cls(text)
        url = _RTSP.fullmatch(text)
        if not url or not text.isprintable() or int((url["port"] or ":1")[1:]) not in range(1, 65_536):
            raise ValueError(
                "a stream is like rtsp://USER:PASSWORD@HOST:554/PATH, rtsps://HOST/PATH or /dev/video0."
                " This one is not shown, as it may hold a secret"
            )
        login = quote(unquote_to_bytes(url["login"]), safe=_PLAIN_IN_LOGIN) + "@" if url["login"] else ""
        path = url["path"] or ""
        has_secret = ":" in login or bool(re.search(r"(pass|pw|token|key|auth|secret)\w*=", path, re.I))
        return cls(f"{url['scheme'].lower()}://{login}{url['host']}{url['port'] or ''}{path}", has_secret)

    @property
    def is_device(self) -> bool:
        return self.revealed.startswith("/")

    @property
    def is_encrypted(self) -> bool:
        return self.revealed.startswith("rtsps:")

    def __repr__(self) -> str:
        return "StreamUrl(...)"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StreamUrl) and self.revealed == other.revealed


def refuse_as_topic(topic: str) -> None:
    """A broker would take such a topic, and nothing would ever come on it."""
    if re.match(r"\s*rtsps?://", topic, re.IGNORECASE) or _DEVICE.fullmatch(topic.strip()):
        raise UserError(
            "the topic names a camera's stream, and not an MQTT topic."
            ' In the monitor\'s table, write stream = "..." in place of topic.'
        )
    if topic.startswith(STREAM_TOPIC):
        raise UserError(f"topics under {STREAM_TOPIC} are the agent's own, for monitors with `stream`.")
