"""Dates, times and zones in history files."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from offnominal_agent.config.schema import Monitor
from offnominal_agent.core.samples import SECOND
from offnominal_agent.errors import UserError
from offnominal_agent.files.tables import Table, delimited
from offnominal_agent.files.tables.time_column import parse_time

MOMENT = datetime(2025, 3, 14, 15, 4, 5, tzinfo=UTC).timestamp()


def monitor(**settings):
    return Monitor(topic="t", detector="d", **settings)


@pytest.fixture
def seconds(tmp_path):
    def seconds(cells, heading="time", **settings):
        """The time of each row, in the order of the file."""
        path = tmp_path / "a.csv"
        path.write_text(f"{heading};amps\n" + "".join(f"{cell};1.5\n" for cell in cells))
        table = Table(path, monitor(**settings))
        assert table.channels == ("amps",)
        pairs = [
            pair for chunk in table.chunks() for pair in zip(chunk.rows, chunk.samples.times, strict=True)
        ]
        return [time / SECOND for _, time in sorted(pairs)]

    return seconds


SPELLINGS = [
    "2025-03-14T15:04:05Z",
    "2025-03-14 15:04:05",
    "2025-03-14 15:04:05,000",
    "2025-03-14T15:04:05.0000000",
    "2025-03-14T20:34:05+05:30",
    "2025-03-14 10:04:05 -0500",
    "2025-03-14 16:04:05+01",
    "2025-03-14 15:04:05 UTC",
    "2025/3/14 15:04:05",
    "2025-03-14_15-04-05",
    "14.03.2025 15:04:05",
    "14.03.25 15.04.05",
    "14/03/2025, 15:04:05",
    "3/14/2025 3:04:05 PM",
    "3/14/25 3:04:05pm",
    "14-Mar-25 15:04:05",
    "14 March 2025 15:04:05",
    "14MAR2025:15:04:05",
    "Mar 14, 2025 @ 15:04:05.000",
    "Fri, 14 Mar 2025 15:04:05 GMT",
    "2025年3月14日 15:04:05",
    "20250314T150405Z",
    "20250314150405",
]


@pytest.mark.parametrize(
    "text", [*SPELLINGS, "1741964645", "1741964645000", "1741964645000000000", "1.741964645e15"]
)
def test_each_spelling_gives_the_same_moment(seconds, text):
    assert seconds([text]) == [MOMENT]
    assert parse_time(text, monitor()) == MOMENT * SECOND


def test_spellings_may_be_mixed_in_one_column(seconds):
    day_first = [text for text in SPELLINGS if not text.startswith("3/")]
    assert seconds(day_first) == [MOMENT] * len(day_first)


@pytest.mark.parametrize(
    ("heading", "cell", "settings"),
    [
        ("Date;Time", "14.03.25;15.04.05", {}),
        ("Time;Date", "3:04:05 PM;3/14/2025", {}),
        ("Datum;Uhrzeit", "14.03.2025 00:00:00;16:04:05", {"timezone": "Europe/Berlin"}),
        ("Time (UTC)", "2025-03-14 15:04:05", {"timezone": "Europe/Berlin"}),
        ("time", "2025-03-14 16:04:05 CET", {"timezone": "Europe/Berlin"}),
        ("Stored;Taken", "2025-04-01 00:00:01;2025-03-14 15:04:05", {"time_field": "taken"}),
        ("when", "2025-03-14 15:04:05", {}),
        ("unix_ms", "1741964645000", {}),
        ("time", "45730,627835648", {}),
    ],
)
def test_the_time_is_found_in_its_columns(seconds, heading, cell, settings):
    assert seconds([cell], heading, **settings) == [MOMENT]


def test_times_with_no_date_count_from_zero(seconds):
    assert seconds(["0", "250"], "Time (ms)") == [0, 0.25]
    assert seconds(["23:59:59", "00:00:01"]) == [86_399, 86_401]


def test_the_end_of_a_day_may_be_written_24_00(seconds):
    first, second, third = seconds(["2025-03-14 23:00", "2025-03-14 24:00", "2025-03-15 01:00"])
    assert second - first == third - second == 3600


def test_ambiguous_day_and_month_need_date_order(seconds):
    cells = ["01/02/2025 10:00", "01/02/2025 11:00", "01/03/2025 10:00"]
    with pytest.raises(UserError, match=r'line 2: "01/02/2025 10:00".*date_order'):
        seconds(cells)
    assert seconds(cells, date_order="mdy")[0] == datetime(2025, 1, 2, 10, tzinfo=UTC).timestamp()
    with pytest.raises(UserError, match="date_order"):
        parse_time(cells[0], monitor())
    with pytest.raises(UserError, match=r"line 2.*date_order"):
        seconds(["14/03/2025 10:00"], date_order="mdy")


@pytest.mark.parametrize("proof", [["01/13/2025 10:00"], ["01/02/2025 23:50", "01/03/2025 00:00"]])
def test_a_later_row_can_prove_the_order_of_day_and_month(seconds, proof):
    assert seconds(["01/02/2025 10:00"] * 500 + proof)[0] == datetime(2025, 1, 2, 10, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("minutes", [10, 60, -10, -60])
def test_the_hour_that_repeats_in_autumn_is_placed_by_row_order(seconds, minutes, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 60)
    change = datetime(2025, 10, 26, 1, tzinfo=UTC)
    moments = [change + timedelta(minutes=minutes * step) for step in range(-9, 9)]
    cells = [moment.astimezone(ZoneInfo("Europe/Berlin")).strftime("%F %T") for moment in moments]
    assert seconds(cells, timezone="Europe/Berlin") == [moment.timestamp() for moment in moments]


@pytest.mark.parametrize(
    ("cell", "timezone", "message"),
    [
        ("2025-03-30 02:30:00", "Europe/Berlin", "line 2.*does not exist in Europe/Berlin"),
        ("2025-03-14 10:00:00 CST", "UTC", "line 2.*Set timezone"),
        ("2025-02-30 10:00:00", "UTC", "line 2.*is not a time"),
        ("2025-03-14 10:00:00", "Berlin", 'timezone = "Berlin" is not known'),
    ],
)
def test_a_time_that_cannot_be_placed_is_refused(seconds, cell, timezone, message):
    with pytest.raises(UserError, match=message):
        seconds([cell], timezone=timezone)


def test_a_command_line_date_is_local_midnight():
    assert parse_time("2025-03-14", monitor(timezone="Asia/Tokyo")) == parse_time(
        "2025-03-13T15:00Z", monitor()
    )
    for text in ("yesterday", "2025", ""):
        with pytest.raises(UserError):
            parse_time(text, monitor())
