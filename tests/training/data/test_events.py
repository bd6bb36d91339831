import polars as pl
import pytest

from offnominal_agent.core.timestamps import iso
from offnominal_agent.errors import UserError
from offnominal_training.data.events import read_events
from tests.agent.files.tables.test_formats import write_workbook
from tests.support import plant

EXPECTED = [
    ("2026-03-04T09:10:00Z", "2026-03-04T11:00:00Z", "event"),
    ("2026-03-20T06:00:00Z", "2026-03-20T06:00:00Z", "failure"),
]
PLAIN = "start,end,kind\n2026-03-04 09:10,2026-03-04 11:00,Leak\n2026-03-20 06:00,,Seal burst\n"


def read(tmp_path, text, notes=None, **settings):
    path = tmp_path / "log.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    events = read_events(path, plant.monitor(**settings), [] if notes is None else notes)
    return [(iso(each.start), iso(each.end), each.role) for each in events]


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN.encode("utf-16"),
        PLAIN.replace(",,", ",N/A,"),
        '{"start": "2026-03-04T09:10:00Z", "end": "2026-03-04T11:00:00Z"}\n'
        '{"start": "2026-03-20T06:00Z", "end": null}',
        "\ufeffPump log\r\n\r\nType;From;To\r\nSeal;20.03.2026 06:00;\r\n;;\r\n"
        "Leak;04.03.2026 09:10;04.03.2026 11:00",
        "START TIME\tEND TIME\n3/4/2026 9:10 AM\t3/4/2026 11:00 AM\n3/20/2026 6:00 AM\t\n",
        PLAIN + "# checked\n" + PLAIN,
    ],
)
def test_a_log_reads_the_same_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == EXPECTED


def test_typed_columns_are_read(tmp_path):
    path = tmp_path / "log.parquet"
    pl.read_csv(PLAIN.encode(), try_parse_dates=True).write_parquet(path)
    assert read(tmp_path, path.read_bytes()) == EXPECTED


def test_a_workbook_with_a_title_and_date_cells_is_read(tmp_path):
    leak, seal = [(46085 + 55 / 144,), (46085 + 11 / 24,), "Leak"], [(46101.25,), "", "Seal"]
    write_workbook(tmp_path / "log.xlsx", [[["Pump log"], [], ["Start", "End", "Kind"], leak, [], seal]])
    assert read(tmp_path, (tmp_path / "log.xlsx").read_bytes()) == EXPECTED


def test_a_header_alone_is_a_log_with_nothing_in_it(tmp_path):
    assert read(tmp_path, "start,end,kind\n") == []


@pytest.mark.parametrize(
    ("end", "kind", "role"),
    [("", "event", "event"), ("", "IGNORE", "ignore"), ("2026-03-05", '"Failure, pump"', "failure")],
)
def test_a_kind_that_names_its_role_outweighs_the_duration(tmp_path, end, kind, role):
    assert read(tmp_path, f"start,end,kind\n2026-03-04,{end},{kind}")[0][2] == role


def test_times_are_local_and_columns_that_are_not_read_are_named(tmp_path):
    notes, text = [], "Turbine,Timestamp,Remarks\nT1,2026-03-20 07:00,Seal"
    assert read(tmp_path, text, notes, timezone="Europe/Berlin") == EXPECTED[1:]
    assert "Columns not read: Turbine" in notes[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("start,end,kind\n03/04/2026,,x", "line 2.*day or the month first"),
        ("start,end,kind\n2026-03-04,2026-03-03,x", "line 2.*before its start"),
        ("start,end,kind\n2026-03-04,ongoing,x", 'line 2, column "end": "ongoing" is not a time'),
        ("start,end,kind\n,2026-03-04,x", "line 2.*empty"),
        ("2026-03-04,2026-03-05,x", 'no column named "start"'),
        ("Start date,Start time,kind\n2026-03-04,09:10,x", "could each be the start"),
        ("start,repaired,kind\n2026-03-04,2026-03-05,x", '"repaired" may say when'),
        ("start,Duration (h),kind\n2026-03-04,5,x", "may say when"),
        ("time,flow\n2026-03-04,5", 'neither "end" nor "kind"'),
    ],
)
def test_what_is_not_certain_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause):
        read(tmp_path, text)
