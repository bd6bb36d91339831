"""Reads the faults that a history's label columns mark, so that a fit can leave them out."""

from collections.abc import Sequence

from offnominal_agent.core.run_lengths import spans
from offnominal_agent.core.samples import Times
from offnominal_agent.core.timestamps import iso
from offnominal_detectors.contract import Array

_MOST_SKIPS = 8


def advice(columns: Sequence[str], times: Times, marked: Array) -> tuple[str, list[str]]:
    """A warning, and the options with which `fit` learns from no marked row."""
    named = _named(columns)
    if marked.all():
        return f"{named} marks no row as normal (0, or a word such as ok). Fit only on normal history.", []
    found = (
        f"{named} marks {marked.sum():,} of {len(marked):,} rows as faulty, and a model must not learn them."
    )
    faults = spans(marked)
    if len(faults) <= _MOST_SKIPS:
        options = [word for span in faults for word in ("--skip", _range(times, *span))]
        return f"{found} Fit with: {' '.join(options)}", options
    longest = max(spans(~marked), key=lambda span: span[1] - span[0])
    options = ["--use", _range(times, *longest)]
    return (
        f"{found} They lie in {len(faults):,} spans, so remove them from the file, "
        f"or fit on the longest normal stretch ({longest[1] - longest[0]:,} rows) with: {' '.join(options)}",
        options,
    )


def fleet_advice(columns: Sequence[str]) -> str:
    return (
        f"A fit also learns the rows that {_named(columns)} marks as faulty. Remove any, or list them in "
        "a file with the columns asset,start,end,kind and fit with: --skip FILE"
    )


def _named(columns: Sequence[str]) -> str:
    return " and ".join(f'"{name}"' for name in columns)


def _range(times: Times, start: int, stop: int) -> str:
    return f"{iso(times[start])}..{iso(times[stop - 1])}"
