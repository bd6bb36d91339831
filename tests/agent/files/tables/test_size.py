"""Small files that stand for huge tables are read in small blocks, or refused."""

import gzip
import json
import tracemalloc
import zipfile

import numpy as np
import pytest

from offnominal_agent.config import Monitor
from offnominal_agent.core.samples import ABSENT
from offnominal_agent.errors import UserError
from offnominal_agent.files import memory
from offnominal_agent.files.tables import merge, payload_lines, raw_table
from offnominal_agent.files.tables.formats import open_grids, open_payloads
from tests.agent.files.tables.reading import START, Read, small_blocks
from tests.agent.files.tables.test_formats import write_workbook

MONITOR = Monitor(topic="t", detector="d")


def workbook_with(tmp_path, cell):
    write_workbook(tmp_path / "plain.xlsx", [[["time", "amps"], [START, 1.5], [START + 1, 2.5]]])
    with zipfile.ZipFile(tmp_path / "plain.xlsx") as plain, zipfile.ZipFile(tmp_path / "a.xlsx", "w") as book:
        for name in plain.namelist():
            far = f'<row r="1048576">{cell}</row></sheetData>'
            book.writestr(name, plain.read(name).decode().replace("</sheetData>", far))
    return tmp_path / "a.xlsx"


def test_a_stray_cell_in_a_workbooks_far_corner_is_named(tmp_path):
    with pytest.raises(UserError, match="reaches to XFD1048576"):
        Read(workbook_with(tmp_path, '<c s="0" r="XFD1048576"><v>1</v></c>'))


@pytest.mark.parametrize("cell", ['<c r="XFD1048576" s="1"/>', '<c r="XFD1048576" s="1"></c>'])
def test_a_far_cell_that_only_has_a_style_does_no_harm(tmp_path, cell):
    assert Read(workbook_with(tmp_path, cell)).values.tolist() == [[1.5], [2.5]]


def test_a_json_array_is_never_held_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(payload_lines, "MAX_LINE", 10_000)
    monkeypatch.setattr(payload_lines, "BLOCK_BYTES", 50_000)
    records = [{"ts": START + at, "amps": at / 2, "note": "], {" * 100} for at in range(10_000)]
    (tmp_path / "a.json.gz").write_bytes(gzip.compress(json.dumps(records, indent=1).encode(), 1))
    tracemalloc.start()
    assert (
        sum(data.count(b"\n") for _, data in open_payloads(tmp_path / "a.json.gz", MONITOR).blocks())
        == 10_000
    )
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2e6
    assert Read(tmp_path / "a.json.gz").values.ravel().tolist() == [at / 2 for at in range(10_000)]


@pytest.mark.parametrize("ending", ["", ",", ', {"ts": 1', ",]", "] x", ' {"a": 1}]', ", 5]"])
def test_a_json_array_that_is_cut_off_or_malformed_is_refused(read, ending):
    with pytest.raises(UserError, match=r"record [12]"):
        read(f'[{{"ts": {START}, "a": 1}}{ending}')


def test_short_rows_come_in_blocks_of_bounded_size(tmp_path, monkeypatch):
    monkeypatch.setattr(raw_table, "BLOCK_CELLS", 10_000)
    rows = (f"{START + at}" + ",1" * (50 if at < 400 else 1) for at in range(2000))
    (tmp_path / "a").write_text("\n".join(["time," + ",".join(f"t{tag}" for tag in range(50)), *rows]))
    [grid] = open_grids(tmp_path / "a", [], MONITOR)
    lengths = [len(block) for block in grid.blocks(1, 51)]
    assert sum(lengths) == 2000
    assert max(lengths) * 51 <= 20_000


def test_a_tag_that_repeats_at_one_time_is_not_pivoted_all_at_once(read, monkeypatch):
    lines = [f"{START + at // 20},t{at % 20},{at}" for at in range(100)]
    lines += [f"{START + 9},t1,{at}" for at in range(100, 3000)]
    monkeypatch.setattr(merge, "CHUNK_VALUES", 10_000)
    sizes, full = [], np.full
    monkeypatch.setattr(np, "full", lambda shape, *more: sizes.append(np.prod(shape)) or full(shape, *more))
    found = read("\n".join(["time,tag,value", *lines]))
    assert max(sizes) <= 10_000
    assert sorted(found.values[found.values != ABSENT]) == list(range(3000))


def test_rows_too_many_to_put_in_order_are_refused(read, monkeypatch):
    small_blocks(monkeypatch)
    monkeypatch.setattr(memory, "room", lambda: 100)
    with pytest.raises(UserError, match="sorted by time"):
        read("time,amps\n" + "".join(f"{START - at},{at % 7}\n" for at in range(50)))
