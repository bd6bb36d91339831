"""What the messages of one batch have left in doubt, for the user to settle."""

import math
import re
from functools import lru_cache

from offnominal_agent.core.field_names import key_of, names_assets, names_tags
from offnominal_agent.core.readings import Unreadable
from offnominal_agent.core.samples import MAX_CHANNELS, Samples

_PLACE = re.compile(
    r"(station|line|node|location|site|pump|motor|unit|machine|slave|client)(name|id|no)?"
    r"|id|sourceid|(dev)?eui|mac|serial|label|register|address|path"
)
STATE_WORD = re.compile(
    r"(?i)run(ning)?|idle|stop(ped)?|standby|ready|busy|fault|error|alarm|ok|(in)?active|down|up"
)
_MOST_FIELDS = 20
_ROWS_LOOKED_AT = 20


class Doubts:
    def __init__(self) -> None:
        self.unread: dict[str, tuple[str, Unreadable]] = {}
        """By channel or flag, the first value that was taken for missing in doubt, and why."""
        self.questions: dict[str, str] = {}
        """By field, a guess and the setting that overrides it. Empty once it is settled."""
        self.machines: dict[str, list[str]] = {}
        """By field, two machines that it has named."""
        self._first_machines: dict[tuple[str, str], str] = {}
        self._texts: dict[str, dict[int, None]] = {}
        """The hashes of what each field that may name a source has held, the latest last."""
        self._told: set[str] = set()

    def ask(self, field: str, question: str) -> None:
        self.questions.setdefault(field, question)

    def withdraw(self, field: str) -> None:
        self.questions[field] = ""

    def notice_numbers(self, samples: Samples) -> None:
        """A source may go by a number, which is then a channel."""
        for at in _numbered_sources(samples.channels):
            for number in samples.values[:_ROWS_LOOKED_AT, at].tolist():
                if math.isfinite(number) and number.is_integer():
                    self.notice_text(samples.channels[at], f"{number:.0f}")

    def notice_machine(self, field: str, name: str, tag: str = "") -> None:
        """With a `tag`, it takes two machines that send the same one."""
        if len(self._first_machines) < MAX_CHANNELS:
            self._first_machines.setdefault((field, tag), name)
        if (first := self._first_machines.get((field, tag), name)) != name:
            self.machines.setdefault(field, [first[:40], name[:40]])

    def notice_text(self, field: str, text: str) -> None:
        """A name that comes back after another tells sources apart. A part's serial number never does."""
        if not _may_name_a_source(field) or field in self._told or STATE_WORD.fullmatch(text):
            return
        if field not in self._texts and len(self._texts) >= _MOST_FIELDS:
            return
        seen, mark = self._texts.setdefault(field, {}), hash(text)
        if mark not in seen:
            if len(seen) >= MAX_CHANNELS:
                seen.clear()
            seen[mark] = None
        elif next(reversed(seen)) != mark:
            self._told.add(field)
            self.ask(
                field,
                f'"{field}" tells rows apart, as "{text[:40]}" does, but they are read as one source. Set '
                f'asset_field = "{field}" for machines, or tag_field for channels. To mix them, ignore it.',
            )


@lru_cache(maxsize=1 << 10)
def _numbered_sources(channels: tuple[str, ...]) -> list[int]:
    named = (at for at, name in enumerate(channels) if key_of(name).endswith(("id", "no", "machine")))
    return [at for at in named if _may_name_a_source(channels[at])][:_MOST_FIELDS]


@lru_cache(maxsize=1 << 12)
def _may_name_a_source(field: str) -> bool:
    key = field.rpartition(".")[2]
    # Under a list's position, the name is that of whatever stands there.
    if re.search(r"\.\d+\.", field):
        return False
    return names_assets(key) or names_tags(key) or _PLACE.fullmatch(key_of(key)) is not None
