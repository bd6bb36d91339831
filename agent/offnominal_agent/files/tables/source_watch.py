"""Notices a column that tells one source's rows from another's, where nothing said that it does.

Two machines, or two tags, would otherwise pass for one that jumps between two states. A column of states
or recipes is no such column: its values take turns in long runs, while sources all speak at once.
"""

import re
from itertools import islice

import numpy as np
import polars as pl

from offnominal_agent.core import channel_names, field_names
from offnominal_agent.errors import UserError
from offnominal_agent.files.tables.merge import TAG, TIME, VALUE

LABEL = "label"
_ROWS_KEPT = 2000
"""Of each label of each tag, from its first on."""
_MOST_TAGS, _MOST_LABELS = 5, 8
_NUMBER = (
    pl.col(VALUE).cast(pl.String).str.replace(",", ".").str.extract(r"(-?[\d.]+)").cast(float, strict=False)
)
"""Roughly, which is enough to compare two sources' levels."""


class SeveralSources(UserError):
    def __init__(self, file: str, column: str, labels: list[str], *, are_tags: bool) -> None:
        super().__init__(
            f'{file}: column "{column}" holds both "{labels[0]}" and "{labels[1]}", and tells rows apart. '
            f'If they are machines, set asset_field = "{column}". If they are sensors of one machine, set '
            f'tag_field = "{column}". To read them as one, add "{column}" to ignore.',
            "tag_field" if are_tags else "asset_field",
        )
        self.suggestion = column


def may_name_sources(column: str) -> bool:
    """Of a column of whole numbers."""
    return re.search("(id|n[or]|number|unit)$", field_names.key_of(column)) is not None


def names_machines(column: str, *, is_text: bool) -> bool:
    """Such a column may hold only one value, even in rows of different times."""
    return field_names.names_assets(column) and (is_text or may_name_sources(column))


class SourceWatch:
    """One column, over all the files that have it."""

    def __init__(self, column: str, *, is_text: bool, has_one_value: bool) -> None:
        self._column, self._is_text, self._has_one_value = column, is_text, has_one_value
        self._names_assets = names_machines(column, is_text=is_text)
        self._file = ""
        self._rows: dict[tuple[str, str], pl.DataFrame] = {}
        self._labels: dict[str, list[str]] = {}
        """By tag, the first few."""

    def add(self, file: str, rows: pl.DataFrame) -> None:
        """`rows` has the columns TAG, LABEL, TIME and VALUE."""
        if len(self._labels) >= _MOST_TAGS and not self._names_assets:
            rows = rows.filter(pl.col(TAG).is_in(list(self._labels)[:_MOST_TAGS]))
        rows = rows.with_columns(pl.col(TAG, LABEL).cast(pl.String))
        changes = pl.any_horizontal(pl.col(TAG, LABEL).ne_missing(pl.col(TAG, LABEL).shift()))
        pairs = rows.select(TAG, LABEL).filter(changes).unique(maintain_order=True)
        pairs = pairs.filter(pl.col(LABEL).str.strip_chars() != "")
        for tag, label in pairs.group_by(TAG, maintain_order=True).head(_MOST_LABELS).iter_rows():
            name, labels = label.strip(), self._labels.setdefault(tag, [])
            if name not in labels and len(labels) < _MOST_LABELS:
                labels.append(name)
                self._file = self._file or (file if len(labels) > 1 else "")
            kept = self._rows.get((tag, name), pl.DataFrame())
            if name in labels and len(kept) < _ROWS_KEPT and tag in islice(self._labels, _MOST_TAGS):
                own = rows.filter(pl.col(TAG) == tag, pl.col(LABEL) == label).head(_ROWS_KEPT)
                self._rows[tag, name] = pl.concat([*[kept][: len(kept)], own.select(TIME, _NUMBER)])

    def check(self) -> None:
        for (tag, label), rows in self._rows.items():
            first = self._labels[tag][0]
            if label != first and self._speak_at_once(self._rows[tag, first], rows):
                raise SeveralSources(self._file, self._column, [first, label], are_tags=self._has_one_value)
        for labels in self._labels.values():
            if self._names_assets and len(labels) > 1:
                raise SeveralSources(self._file, self._column, labels, are_tags=False)

    def _speak_at_once(self, *both: pl.DataFrame) -> bool:
        times = [rows[TIME].to_numpy() for rows in both]
        start, end = max(map(np.min, times)), min(map(np.max, times))
        few, many = sorted((rows.filter(pl.col(TIME).is_between(start, end)) for rows in both), key=len)
        if len(few) < min(5, *map(len, both)):
            return False
        ours, theirs = few[TIME].to_numpy(), np.sort(many[TIME].to_numpy())
        share_times = np.isin(ours, theirs).mean() >= 0.5
        if share_times and all(map(_is_regular, (few, many))):
            return self._is_text or len(few) >= 5
        if len(few) < 5 or _describes_rows(self._column):
            return False
        in_between = len(np.unique(theirs.searchsorted(ours))) / len(np.unique(ours))
        take_turns = not share_times and in_between >= 0.9 and len(few) >= 0.9 * len(many)
        is_telling = field_names.names_tags(self._column) or _lie_apart(few[VALUE], many[VALUE])
        if not self._is_text:
            return take_turns and is_telling
        return take_turns or (in_between >= 0.5 and is_telling)


def _is_regular(rows: pl.DataFrame) -> bool:
    """A source has as many rows at each of its times, unlike a result that comes by chance."""
    counts = rows[TIME].unique_counts().to_numpy()
    return bool(len(counts) and np.bincount(counts, counts).max() >= 0.8 * len(rows))


def _describes_rows(column: str) -> bool:
    return any(
        test(column) for test in (channel_names.is_label, channel_names.is_state, channel_names.is_mode)
    )


def _lie_apart(*both: pl.Series) -> bool:
    """Whether the gap between two sets of readings is wider than either."""
    readings = [values.drop_nulls().drop_nans().to_numpy() for values in both]
    if not all(map(len, readings)):
        return False
    (low, high), (next_low, next_high) = sorted(np.percentile(each, [10, 90]).tolist() for each in readings)
    return bool(next_low - high > max(high - low, next_high - next_low))
