"""JSON Lines, Parquet, workbooks, and real exports."""

import json
import random
import zipfile

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from offnominal_agent.core.samples import ABSENT, MISSING, word_code
from offnominal_agent.formats.decoder import Decoder
from tests.agent.files.tables.reading import START, T0, T1, T2, Read, small_blocks


@pytest.mark.parametrize("seed", range(40))
def test_json_lines_read_the_same_whichever_parser_takes_them(read, monkeypatch, seed):
    chance = random.Random(seed)
    records = [
        {"ts": START + at, "a": at, "m": {"b": at / 2, "on": True}, "state": "RUN"} for at in range(130)
    ]
    for record in chance.sample(records, chance.choice([0, 1, 2, 20])):
        node = chance.choice([record, record["m"]])
        gone = chance.choice([key for key in node if key != "ts"])
        del node[gone]
        node |= chance.choice(
            [{}, {gone: chance.choice([None, 2.5, "7", "null", False, {}, [1]])}, {"new": 3}]
        )
    text = "\n".join(map(json.dumps, records))
    quick = read(text, mode="state")
    monkeypatch.setattr(Decoder, "decode_lines", lambda *_: None)
    slow = read(text, mode="state")
    assert sorted(quick.channels) == sorted(slow.channels)
    assert_array_equal(quick.samples.columns(slow.channels), slow.values)
    assert quick.seconds == slow.seconds


def test_a_json_key_that_is_renamed_late_is_a_second_channel(read):
    found = read("\n".join(json.dumps({"ts": START + at, "ab"[at >= 200]: at}) for at in range(300)))
    assert found.channels == ("a", "b")
    assert found.values[[0, -1]].tolist() == [[0, ABSENT], [ABSENT, 299]]


def test_json_lines_nest_and_tell_null_from_absent(read):
    found = read(
        f'{{"time": "{T0}", "m": {{"a": 1.234, "on": true}}}}\n{{"time": "{T1}", "m": {{"a": null}}, "b": 2}}'
    )
    assert found.channels == ("m.a", "m.on", "b")
    assert_array_equal(found.values, [[1.234, 1, ABSENT], [MISSING, ABSENT, 2]])


def test_a_json_null_in_place_of_an_object_leaves_its_members_absent(read):
    found = read("\n".join(json.dumps({"ts": START + at, "c": {"x": at} if at else None}) for at in range(3)))
    assert found.samples.columns(("c.x",)).ravel().tolist() == [ABSENT, 1, 2]


def test_json_tags_that_are_numbers_keep_their_spelling(read):
    records = ({"ts": START + at // 2, "tag": [1.1, 2][at % 2], "value": at} for at in range(20))
    assert read("\n".join(map(json.dumps, records))).channels == ("1.1", "2")


def test_parquet_keeps_its_types(tmp_path, monkeypatch):
    small_blocks(monkeypatch)
    times = pl.Series([T0, T1, T2]).str.to_datetime(time_zone="UTC", time_unit="ns")
    columns = {
        "recorded": times.dt.convert_time_zone("Asia/Kolkata"),
        "a": pl.Series([-999.9, None, float("nan")], dtype=pl.Float32),
        "m": [{"on": True}, {"on": False}, {"on": None}],
        "recipe": pl.Series(["x", "x", "y"], dtype=pl.Categorical),
        "b": pl.Series([1, 2, 3], dtype=pl.Decimal(5, 2)),
        "samples": [[1], [2], [3]],
        "stored": times,
    }
    pl.DataFrame(columns).write_parquet(tmp_path / "a.parquet")
    found = Read(tmp_path / "a.parquet", mode="recipe", missing=(-999.9,))
    assert (found.channels, found.seconds) == (("m.on", "recipe", "b"), [0, 1, 2])
    assert found.values[:, 0].tolist() == [1, 0, ABSENT]
    assert found.values[:, 1:].tolist() == [[word_code("x"), 1], [word_code("x"), 2], [word_code("y"), 3]]


def write_workbook(path, sheets):
    """The least that a reader needs. A 1-tuple is a number with a date format."""
    main = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    links = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

    def cell(place, value):
        if isinstance(value, str):
            return f'<c r="{place}" t="inlineStr"><is><t>{value}</t></is></c>'
        style, number = (1, value[0]) if isinstance(value, tuple) else (0, value)
        return f'<c r="{place}" s="{style}"><v>{number!r}</v></c>'

    with zipfile.ZipFile(path, "w") as book:
        listed = related = ""
        for number, rows in enumerate(sheets, 1):
            listed += f'<sheet name="S{number}" sheetId="{number}" r:id="r{number}"/>'
            related += (
                f'<Relationship Id="r{number}" Type="{links}/worksheet" Target="worksheets/{number}.xml"/>'
            )
            data = ""
            for at, row in enumerate(rows, 1):
                cells = (cell(f"{column}{at}", value) for column, value in zip("ABCD", row, strict=False))
                data += f'<row r="{at}">{"".join(cells)}</row>'
            book.writestr(
                f"xl/worksheets/{number}.xml",
                f'<worksheet xmlns="{main}"><sheetData>{data}</sheetData></worksheet>',
            )
        package = "http://schemas.openxmlformats.org/package/2006/relationships"
        root = f'<Relationship Id="r0" Type="{links}/officeDocument" Target="xl/workbook.xml"/>'
        styles = '<cellXfs><xf numFmtId="0"/><xf numFmtId="22" applyNumberFormat="1"/></cellXfs>'
        book.writestr("_rels/.rels", f'<Relationships xmlns="{package}">{root}</Relationships>')
        book.writestr(
            "xl/_rels/workbook.xml.rels", f'<Relationships xmlns="{package}">{related}</Relationships>'
        )
        book.writestr(
            "xl/workbook.xml",
            f'<workbook xmlns="{main}" xmlns:r="{links}"><sheets>{listed}</sheets></workbook>',
        )
        book.writestr("xl/styles.xml", f'<styleSheet xmlns="{main}">{styles}</styleSheet>')


def test_a_workbook_gives_exact_numbers_from_the_sheets_that_hold_the_table(tmp_path):
    day, times = (45730,), [((10 * 3600 + second) / 86_400,) for second in range(3)]
    top = [["Pump 4"], [], ["Date", "Time", "amps", "bar"]]
    first = [*top, [day, times[0], 1.5e-12, "Bad"], [day, times[1], 1.234, 3]]
    write_workbook(tmp_path / "a.xlsx", [[["Read me"]], [], first, [*top, [day, times[2], 0.1 + 0.2, 4]]])
    found = Read(tmp_path / "a.xlsx", decimal=",")
    assert found.seconds == [0, 1, 2]
    assert_array_equal(found.values, [[1.5e-12, MISSING], [1.234, 3], [0.1 + 0.2, 4]])
    assert 'sheet "S1": not read' in found.notes


@pytest.mark.parametrize(
    ("name", "rows", "channels", "start", "first"),
    [
        ("exports/airquality_decimal_comma.csv", 200, 13, "2004-03-10T18:00", 2.6),
        ("exports/campbell_toa5.csv", 188, 29, "2016-01-09T15:30", 8.37),
        ("exports/grafana_long_semicolon.csv", 200, 1, "2020-05-04T13:29:37", MISSING),
        ("exports/influxdb_annotated.csv", 200, 1, "2024-11-01T19:18:47.683", 62.06352254460584),
        ("exports/pv_das_export.csv", 200, 23, "1990-10-09", 0),
        ("nab/machine_temperature_system_failure.csv", 22_695, 1, "2013-12-02T21:15", 73.96732207),
        ("skab/valve1/0.csv", 1147, 10, "2020-03-09T10:14:33", 0.0265878),
    ],
)
def test_real_exports_load_with_no_settings(data, name, rows, channels, start, first):
    found = Read(data / name)
    assert found.values.shape == (rows, channels)
    assert found.samples.times[0] == np.datetime64(start, "us").astype(int)
    assert_array_equal(found.values[0, 0], first)
