"""What each column of a grid is for. A setting decides where it names a column, and the rest is guessed."""

import re
from collections import Counter
from collections.abc import Callable
from functools import cache
from itertools import filterfalse, islice, pairwise
from typing import Any

from offnominal_agent.config.schema import Monitor, matches
from offnominal_agent.core import channel_names, field_names, quality, units
from offnominal_agent.core.field_names import is_named, key_of
from offnominal_agent.core.numbers import ambiguous, is_ambiguous, marks_proved, meanings
from offnominal_agent.errors import UserError
from offnominal_agent.files.tables.cells import UNPROVED
from offnominal_agent.files.tables.header import Header, kind_of
from offnominal_agent.files.tables.raw_table import UTF_8, RawTable
from offnominal_agent.files.tables.source_watch import names_machines
from offnominal_agent.files.tables.stacked import Stacked, group_size
from offnominal_agent.files.tables.time_guess import find_time, is_another_time, is_ramp

_ABOUT_A_ROW = re.compile(r"time|date|milli|^ms|table|valid|flag|id$")
_COUNTER = re.compile(
    r"unnamed\d*|index(level\d)?|idx|(record|rec|row|entry|sample|scan|seq)?(number|num|no|nr|id)?|n"
)
_OPEN = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
"""Its mark may be decimal or not."""
_PLAIN = re.compile(r"-?[0-9]{1,99}([.,][0-9]{1,99})?")
"""Most numbers, known far sooner than by `meanings`."""
_ENOUGH_CELLS = 10
"""To show how a column writes its numbers."""


class ColumnRoles:
    """Columns are given by position. `values` holds those that may carry readings."""

    def __init__(self, grid: RawTable, monitor: Monitor) -> None:
        header = Header(grid, monitor)
        self.notes = _about(header)
        self.guessed: dict[str, Any] = {}
        """What was worked out, as the settings that say the same. Those of a plain CSV file are left out."""
        self._monitor = monitor
        self.holds_names = cache(self._holds_names)
        self._guess("encoding", grid.encoding, plain=UTF_8)
        self._guess("separator", grid.separator or ",", plain=",")
        self._guess("header_rows", [row + 1 for row in header.rows] if grid.names is None else [1], plain=[1])
        if size := None if monitor.time_field in header.names else group_size(header):
            grid = Stacked(grid, header, size)
            header = Header(grid, monitor)
            self.notes.append("read each tag at the times in the column before it")
        self.grid, self.header, self._cells = grid, header, header.cells
        self.time = find_time(grid.name, header, monitor)
        self.names = [name or f"column_{at + 1}" for at, name in enumerate(header.names)]
        self.values = [at for at in range(len(self.names)) if not self.time or at not in self.time.used]
        self.asset = self._take(
            lambda name: is_named(name, monitor.asset_field) and not self._is_ignored(name)
        )
        self._leave_out("numbers the rows", self._is_row_number)
        self._leave_out("holds another time", lambda at: is_another_time(self.names[at], self._cells[at]))
        self.tag: int | None = None
        """In a long table, the column of channel names."""
        self.units: dict[int, int] = {}
        """For each column of readings that has one, its column of units."""
        self.is_one_value = False
        """Whether a long table's readings are named by their tag alone."""
        self.left_out: list[int] = []
        """Columns of readings beside a long table's value."""
        self.qualities: dict[int, int] = {}
        """For each column of readings that has one, its column of quality."""
        self.good_quality = monitor.good_quality
        self._find_readings()
        self.decimals = self._find_decimals()
        time_name = header.names[self.time.columns[0]] if self.time and self.time.style != "parts" else ""
        if time_name and time_name.casefold() not in field_names.TIME_NAMES:
            self._guess("time_field", time_name)
        if self.time and (meaning := self.time.meaning):
            self.notes.append(f'read column "{self.names[self.time.columns[0]]}" as {meaning}')
        if size:
            self.guessed = {key: value for key, value in self.guessed.items() if "field" not in key}

    def is_worded(self, at: int) -> bool:
        """Whether a column holds words from its first row on, so that "max" in it is no summary's label."""
        return kind_of(self._cells[at][0]) == "text"

    def is_numeric(self, at: int) -> bool:
        return "value" in map(kind_of, self._cells[at])

    def _holds_names(self, at: int) -> bool:
        """Whether a column has a few values that come again and again, and not only bare numbers."""
        counts = Counter(filter(None, self._cells[at]))
        if 4 * len(counts) > max(counts.total(), 40):
            return False
        named = (count for cell, count in counts.items() if not _PLAIN.fullmatch(cell) and not meanings(cell))
        return 5 * sum(named) >= counts.total()

    def is_plain(self, at: int) -> bool:
        """Whether a column begins with bare numbers."""
        return all(map(meanings, self._cells[at][:3]))

    def _guess(self, setting: str, value: object, plain: object = None) -> None:
        if value != plain:
            self.guessed[setting] = value

    def _take(self, suits: Callable[[str], bool]) -> int | None:
        column = next((at for at in self.values if suits(self.names[at])), None)
        self.values = [at for at in self.values if at != column]
        return column

    def _leave_out(self, why: str, applies: Callable[[int], bool]) -> None:
        for at in [at for at in self.values if applies(at) and not self._is_asked_for(self.names[at])]:
            self.values.remove(at)
            self.notes.append(f'left out column "{self.header.names[at] or at + 1}", which {why}')

    def _is_asked_for(self, name: str) -> bool:
        monitor = self._monitor
        asked = (*monitor.channels, *monitor.context, *monitor.rename, *monitor.counters)
        return any(is_named(name, each) for each in (*asked, monitor.tag_field, monitor.value_field))

    def _is_ignored(self, name: str) -> bool:
        return matches(name, self._monitor.ignore) and "*" not in self._monitor.ignore

    def _is_row_number(self, at: int) -> bool:
        name = self.header.names[at]
        if (
            self._cells[at] == self._cells[0]
            and self._cells.count(self._cells[0]) > 1
            and is_ramp(self._cells[0])
        ):
            return True
        if not self.header.row or not _COUNTER.fullmatch(key_of(name)):
            return False
        cells = [cell for cell in self._cells[at] if cell and kind_of(cell) != "text"]
        numbers = [int(cell) for cell in cells if re.fullmatch(r"\d{1,18}", cell)]
        steps = Counter(b - a for a, b in pairwise(numbers))
        counts = len(numbers) > 1 and max(steps[1], steps[-1]) >= 0.9 * steps.total()
        is_index = re.match("unnamed|index", key_of(name)) or (at == 0 and not name)
        return len(numbers) == len(cells) > 0 and bool(
            counts or (is_index and len({*numbers}) == len(numbers))
        )

    def _find_readings(self) -> None:
        """Sets `tag`, `unit` and `qualities`, and takes them out of `values`."""
        monitor, names = self._monitor, self.names
        free = [at for at in self.values if not self._is_asked_for(names[at])]
        flags = [at for at in free if quality.is_flag(names[at], monitor) and not self._is_ignored(names[at])]
        flags.sort(
            key=lambda at: (not is_named(names[at], monitor.quality_field), "qual" not in key_of(names[at]))
        )
        numbers = [at for at in self.values if at not in flags and self.is_numeric(at)]
        values = [at for at in self.values if is_named(names[at], monitor.value_field)]
        values += [
            at
            for at in free
            if field_names.names_values(names[at]) and (names[at] != "V" or len(numbers) < 2)
        ]
        self.tag = self._find_tag(free, numbers, values[0] if values else None)
        self.labels = [at for at in self.values if at != self.tag and at not in flags]
        """The columns that might tell one source's rows from another's."""
        machines = [
            at
            for at in free
            if at != self.tag and names_machines(names[at], is_text=at not in numbers or self.holds_names(at))
        ]
        self.values, numbers = ([at for at in each if at not in machines] for each in (self.values, numbers))
        if self.tag is not None:
            others = [at for at in numbers if at != self.tag and at not in values[:1]]
            readings = [at for at in others if not _ABOUT_A_ROW.search(key_of(names[at]))]
            self.values = self._one_value(values) or readings or others
            self.is_one_value = bool(values) or len(self.values) == 1
            self.left_out = [at for at in readings if at not in self.values and len({*self._cells[at]}) > 1]
            self._guess("tag_field", names[self.tag])
            if len(self.values) == 1:
                self._guess("value_field", names[self.values[0]])
            if self.left_out:
                self.notes.append(
                    f"left out, beside each tag's value: {', '.join(names[at] for at in self.left_out)}"
                )
        self._find_units(free)
        self._find_qualities(flags, values, free)

    def _one_value(self, values: list[int]) -> list[int]:
        """A database may have a column for each type of value, of which each row fills one."""
        rows = zip(*(self._cells[at] for at in values), strict=True)
        take_turns = all(sum(kind_of(cell) == "value" for cell in row) <= 1 for row in rows)
        return list(dict.fromkeys(values)) if take_turns and not self._monitor.value_field else values[:1]

    def _find_units(self, free: list[int]) -> None:
        """In a wide table, "unit" may as well name the machine."""
        for at in free:
            if not any(map(field_names.names_units, (self.names[at], self.names[at].rpartition(" ")[2]))):
                continue
            if self.tag is not None:
                self.units = dict.fromkeys(self.values, at) | self.units
            elif at - 1 in self.values and self._cells[at][:1] != [""] and self._holds_units(at):
                self.units[at - 1] = at
        self.values, self.labels = (
            [at for at in each if at not in self.units.values()] for each in (self.values, self.labels)
        )

    def _holds_units(self, at: int) -> bool:
        return not self.is_numeric(at) and all(map(units.is_known, self._cells[at]))

    def _find_tag(self, free: list[int], numbers: list[int], value: int | None) -> int | None:
        """By its name. Under another, it shows only once the rows are read: see `SourceWatch`."""
        names = self.names
        if chosen := [at for at in self.values if is_named(names[at], self._monitor.tag_field)]:
            return chosen[0]
        tags = [at for at in free if field_names.names_tags(names[at])]
        if not self.time or not tags or value is None:
            return None
        # As live, a field called "value" takes the name of its measurement.
        tags = [at for at in tags if {*self._cells[at]} != {"value"}] or tags
        tag = min(
            tags, key=lambda at: (key_of(names[at]) != "field", -len({*self._cells[at]}), at in numbers)
        )
        others = [at for at in numbers if at not in (value, tag) and len({*self._cells[at]}) > 1]
        is_wide = any(not _ABOUT_A_ROW.search(key_of(names[at])) for at in others)
        return None if is_wide and len({*self._cells[tag]}) == 1 else tag

    def _find_qualities(self, flags: list[int], values: list[int], free: list[int]) -> None:
        names, monitor = self.names, self._monitor
        worded = [at for at in free if self._holds_only_qualities(at) and not self._is_ignored(names[at])]
        if self.tag is not None or len(set(self.values) - {*flags, *worded}) == 1:
            flags = flags or [at for at in worded if not channel_names.is_label(names[at])]
            values = self.values
        offered = [names[at] for at in free if quality.may_be_own_flag(names[at])]
        repeated = [at for at in flags if sum(key_of(names[at]) == key_of(names[each]) for each in flags) > 1]
        for at in (at for at in self.values if at not in flags):
            own = [names.index(flag)] if offered and (flag := quality.flag_for(names[at], offered)) else []
            if repeated:
                own += [at + 1] * (at + 1 in repeated)
            elif flags and (self.tag is not None or is_named(names[flags[0]], monitor.quality_field)):
                self.qualities[at] = flags[0]
            elif flags and (at in values or "qual" in key_of(names[flags[0]]) or flags[0] in worded):
                own += flags[:1]
            if own := list(filter(self._holds_flags, own)):
                self.qualities[at] = own[0]
        self.values = [at for at in self.values if at not in self.qualities.values()]
        for at in (at for at in worded if at not in self.qualities.values()):
            self.notes.append(f'if "{names[at]}" says whether the readings are good, set quality_field')
        if flags and not repeated and flags[0] in self.qualities.values():
            self._guess("quality_field", names[flags[0]])
            if not self.good_quality and self._is_zero_good(flags[0], self.values[0]):
                self.good_quality = self.guessed["good_quality"] = (0,)
                self.notes.append(f'took 0 in "{names[flags[0]]}" for good; good_quality overrides this')

    def _holds_only_qualities(self, at: int) -> bool:
        cells = {cell.casefold() for cell in self._cells[at]} - {""}
        return "good" in cells and all(cell.startswith(("good", "bad", "uncertain")) for cell in cells)

    def _holds_flags(self, at: int) -> bool:
        """One that begins empty may be filled in only where a reading is bad."""
        cells = {*self._cells[at]} - {""}
        is_switch = cells <= {"0", "1"} and key_of(self.names[at]) not in ("quality", "q", "status")
        return not cells or (
            len(cells) <= 12
            and (any(map(quality.reads_as_quality, cells)) or (is_switch and len(self.values) == 2))
        )

    def _is_zero_good(self, flag: int, value: int) -> bool:
        """Some historians write 0 for good. A reading that is really bad is zero, or repeats the last."""
        codes = self._cells[flag]
        readings = [cell for cell, code in zip(self._cells[value], codes, strict=True) if code == "0"]
        is_usual = len(readings) > 0.75 * len(codes) and not any(map(quality.reads_as_quality, {*codes}))
        tags = len({*self._cells[self.tag]}) if self.tag is not None else 1
        return (
            is_usual
            and len({*readings}) > min(2 * tags, len(readings) / 2)
            and not quality.is_good(self.names[flag], 0, self._monitor)
        )

    def _find_decimals(self) -> dict[int, str | None]:
        """By column: the mark that it proves, or else the one that the file proves, or else the setting."""
        marked = {at: [cell for cell in self._cells[at] if "," in cell or "." in cell] for at in self.values}
        proved = {
            at: marks_proved(islice(filterfalse(_OPEN.fullmatch, cells), _ENOUGH_CELLS))
            for at, cells in marked.items()
        }
        marks = set().union(*proved.values())
        # A file with another separator than the history's comes from another program.
        is_alike = self.grid.separator is None or self._monitor.separator in (None, self.grid.separator)
        mark = marks.pop() if len(marks) == 1 else self._monitor.decimal if is_alike else None
        if not any(proved.values()) and mark is None:
            mark = self._mark_by_custom(marked)
        self._guess("decimal", mark or ".", plain=".")
        mark = UNPROVED if self.grid.separator == ";" and not (mark or any(proved.values())) else mark
        return {at: own.pop() if len(own) == 1 else None if own else mark for at, own in proved.items()}

    def _mark_by_custom(self, marked: dict[int, list[str]]) -> str | None:
        """Every such cell looks like 1,234 or 1.234. Beside plain 987 that may well be thousands."""
        unclear = {at: cell for at, cells in marked.items() for cell in cells[:1] if is_ambiguous(cell)}
        marks = {"," if "," in cell else "." for cell in unclear.values()}
        if not unclear or (marks == {"."} and self.grid.separator in (None, ",")):
            return None
        cell = next(iter(unclear.values()))
        grouped = any(
            each.lstrip("-").isdigit() and each != "0" for at in unclear for each in self._cells[at]
        )
        if grouped or len(marks) > 1 or (marks == {","} and self.grid.separator != ";"):
            line = 1 + next(row for row, cells in enumerate(self.grid.head) if cell in cells)
            raise UserError(f"{self.grid.place(line)}: {ambiguous(cell)}", "decimal")
        if self.grid.separator == ";":
            self.notes.append(f'took the mark in "{cell}" as decimal; set decimal if it marks thousands')
        return marks.pop()


def _about(header: Header) -> list[str]:
    notes = [] if header.row else ["has no row of names, so columns are named by position"]
    if skipped := [cells for cells in header.skipped if any(cells)]:
        first = " ".join(filter(None, skipped[0]))[:40]
        notes.append(f'skipped {len(skipped)} title, comment or unit row(s), such as "{first}"')
    return notes
