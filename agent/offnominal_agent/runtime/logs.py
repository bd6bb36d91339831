"""Log lines as key=value pairs, with repeats held back."""

import json
import logging
import time

_QUIET_SECONDS = 60
_BURST = 5


class _Repeats(logging.Filter):
    """Lets each message template through a few times a minute, and then says how many it held back."""

    def __init__(self) -> None:
        super().__init__()
        self._windows: dict[object, tuple[float, int]] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        key = record.pathname, record.lineno
        began, count = self._windows.get(key, (time.monotonic(), 0))
        if time.monotonic() - began > _QUIET_SECONDS:
            record.held_back = max(count - _BURST, 0)
            began, count = time.monotonic(), 0
        self._windows[key] = began, count + 1
        return count < _BURST


class _Logfmt(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
        text = json.dumps(super().format(record), ensure_ascii=False)
        held_back = getattr(record, "held_back", 0)
        line = f"time={stamp} level={record.levelname.lower()} part={record.module} msg={text}"
        return f"{line} held_back={held_back}" if held_back else line


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Logfmt())
    handler.addFilter(_Repeats())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("offnominal_agent").setLevel(logging.INFO)
