"""Folders, patterns, and the order of rows across files."""

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from offnominal_agent.config.schema import Monitor
from offnominal_agent.core.samples import ABSENT
from offnominal_agent.errors import UserError
from offnominal_agent.files.tables import Table
from tests.agent.files.tables.reading import PLAIN, START, T0, T1, T2, Read, small_blocks


def test_files_of_successive_periods_share_channels_whatever_their_case_and_order(folder):
    files = {"2.csv": f"time,amps,bar\n{T0},1.5,-2.25\n", "3.csv": "", "notes.txt": "x", ".hidden.csv": "x"}
    found = folder(files | {"10.CSV": f"BAR;Amps;Timestamp\n3;1234,5;{T1}\n4;0,5;{T2}\n"})
    assert found.is_plain()
    assert found.rows == [0, 1, 2]


@pytest.mark.parametrize("names", [("amps", "bar"), ("value", "value")])
def test_files_of_one_period_give_different_channels(folder, names):
    found = folder(
        {"amps.csv": f"time,{names[0]}\n{T0},1\n{T2},2\n", "bar.csv": f"time,{names[1]}\n{T0},8\n{T2},9\n"}
    )
    assert (found.channels, found.rows) == (("amps", "bar"), [0, 2, 1, 3])
    assert found.values.tolist() == [[1, ABSENT], [ABSENT, 8], [2, ABSENT], [ABSENT, 9]]


def test_a_pattern_picks_files(tmp_path):
    (tmp_path / "a.csv").write_text(PLAIN)
    (tmp_path / "b.csv").write_text("x\n1\n")
    assert Read(tmp_path / "a*").is_plain()
    with pytest.raises(UserError, match=r"b\.csv has no time column"):
        Read(tmp_path)
    with pytest.raises(UserError, match="matches no file"):
        Read(tmp_path / "c*")


@given(
    st.lists(
        st.lists(st.tuples(st.integers(0, 30), st.sampled_from("ab")), min_size=1), min_size=1, max_size=3
    )
)
def test_streaming_in_blocks_is_a_stable_sort(tmp_path_factory, files):
    folder = tmp_path_factory.mktemp("parts")
    rows = []
    for number, file in enumerate(files):
        lines = ["time,tag,value"]
        for second, tag in file:
            lines.append(f"{START + second},{tag},{len(rows)}")
            rows.append((second, tag, len(rows)))
        (folder / f"{number}.csv").write_text("\n".join(lines))
    with pytest.MonkeyPatch.context() as patch:
        small_blocks(patch)
        long = Read(folder)
        wide = Read(folder, mode="tag")
    assert wide.rows == [row for _, _, row in sorted(rows, key=lambda row: row[0])]
    assert max(chunk.samples.values.size for chunk in long.chunks + wide.chunks) <= 8
    for tag, column in zip(long.channels, long.values.T, strict=True):
        read = [
            (second, tag, value)
            for second, value in zip(long.seconds, column, strict=True)
            if value != ABSENT
        ]
        assert read == sorted(row for row in rows if row[1] == tag)


def test_a_file_in_time_order_is_not_read_ahead(tmp_path, monkeypatch):
    small_blocks(monkeypatch)
    path = tmp_path / "a.csv"
    path.write_text("time,a\n" + "".join(f"{START + second},1\n" for second in range(60)))
    table = Table(path, Monitor(topic="t", detector="d"))
    parsed = []
    read_csv = pl.read_csv
    monkeypatch.setattr(pl, "read_csv", lambda data, **rest: parsed.append(data) or read_csv(data, **rest))
    next(table.chunks())
    assert len(parsed) == 1
