"""The layouts that loggers and historians export, and the settings that override each guess."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from offnominal_agent.core.samples import ABSENT, MISSING, SECOND
from offnominal_agent.errors import UserError
from tests.agent.files.tables.reading import PLAIN, START, T0, T1, T2, VALUES, Read, small_blocks
from tests.agent.files.tables.test_formats import write_workbook

TIMES = (T0, T1, T2)
ROWS = [(time, *values) for time, values in zip(TIMES, VALUES, strict=True)]


def lines(template, rows=ROWS):
    return "".join(template.format(*row, n=n, s=n - 1) + "\n" for n, row in enumerate(rows, 1))


SAME_TABLE = {
    "row names with no heading": '"date","amps","bar"\n' + lines('"{n}","{0}",{1},{2}'),
    "times as row names": "amps,bar\n" + lines("{0},{1},{2}"),
    "a time for each tag": "amps,,bar,\n" + lines("{0},{1},{0},{2}"),
    "a named time for each tag": "amps time,amps,bar time,bar\n" + lines("{0},{1},{0},{2}"),
    "a quality for each tag": "Time,amps,Quality,Time,bar,Quality\n" + lines("{0},{1},Good,{0},{2},Good"),
    "a second clock": "Time_ms;TimeString;amps;bar\n" + lines("4573041666{n},3;{0};{1};{2}"),
    "a time of storing": "time,amps,stored_at_ms,bar\n" + lines("{0},{1},174194640{n}000,{2}"),
    "date in parts": "Year,Month,Day,Hour,Minute,Second,amps,bar\n" + lines("2025,3,14,10,0,{s},{1},{2}"),
    "an offset in the heading": '"Date Time, GMT+02:00",amps,bar\n' + lines("2025-03-14 12:00:0{s},{1},{2}"),
    "an offset in minutes": "Time Zone,330\ntime,amps,bar\n" + lines("2025-03-14 15:30:0{s},{1},{2}"),
    "an offset above": "Timezone: UTC-05:00\ntime,amps,bar\n" + lines("2025-03-14 05:00:0{s},{1},{2}"),
    "markers": "tag,time,value\n" + lines("amps,{0},{1}\nbar,{0},{2}") + f"$RT_ON$,{T1},0\n",
    "tags under any name": "when,what,how much\n" + lines("{0},amps,{1}") + lines("{0},bar,{2}"),
    "AM in a column": "Date,Time,Half,amps,bar\n" + lines("2025-03-14,10:00:0{s},AM,{1},{2}"),
    "an offset in a column": "time,zone,amps,bar\n" + lines("2025-03-14 11:00:0{s},+01:00,{1},{2}"),
    "a clock in parts": "Date,Hour,Min,Sec,amps,bar\n" + lines("2025-03-14,10,0,{s},{1},{2}"),
    "digits alone": "Date,Time,amps,bar\n" + lines("20250314,10000{s},{1},{2}"),
    "ticks": "time,amps,bar\n" + lines("1338642000{s}0000000,{1},{2}"),
    "a column for each type": "tag,intvalue,floatvalue,time\n" + lines("amps,null,{1},{0}\nbar,{2},,{0}"),
    "a unit beside a value": "time,amps,Unit,bar\n" + lines("{0},{1},A,{2}").replace("1234.5,A", "1.2345,kA"),
    "a unit for each row": "time,tag,value,unit\n" + lines("{0},amps,{1},A\n{0},bar,{2},bar"),
}


@pytest.mark.parametrize("in_blocks", [False, True])
@pytest.mark.parametrize("form", SAME_TABLE)
def test_a_table_reads_the_same_however_it_was_laid_out(read, form, in_blocks, monkeypatch):
    if in_blocks:
        small_blocks(monkeypatch)
    found = read(SAME_TABLE[form])
    assert found.is_plain()
    assert read(SAME_TABLE[form], **settings_of(found)).is_plain()


def settings_of(found):
    return {key: tuple(value) if type(value) is list else value for key, value in found.table.guessed.items()}


def test_each_tag_keeps_its_own_times(read):
    found = read(f"A,,B,\n{T0},1,{T0},7\n{T1},2,{T2},I/O Timeout\n{T2},3,,\n")
    assert_array_equal(found.values, [[1, 7], [2, ABSENT], [3, MISSING]])


def test_a_column_of_milliseconds_joins_the_time(read):
    found = read("Date,Time,Millitm,a\n2025-03-14,10:00:00,250,1\n2025-03-14,10:00:00,750,2\n")
    assert (found.channels, found.seconds) == (("a",), [0.25, 0.75])


def test_details_above_the_names_are_no_data(read):
    details = "Channels\t2\t\nDate\t2025/03/14\t2025/03/14\nX_Dimension\tTime\tTime\nDelta_X\t0.5\t0.5\n"
    found = read(details + "X_Value\ta\tb\tComment\n0.0\t1\t2\n0.5\t3\t4\n1.0\t5\t6\n")
    assert (found.channels, found.values.tolist()) == (("a", "b"), [[1, 2], [3, 4], [5, 6]])
    assert found.samples.times.tolist() == [0, SECOND / 2, SECOND]


GROUPED = ";7;7;8;8\n;Yield;Power;Yield;Power\n;Counter;Analog;Counter;Analog\nwhen;kWh;kW;kWh;kW\n"


def test_names_that_repeat_take_the_rows_that_tell_them_apart(read):
    text = GROUPED + lines("{0};1;2;3;4")
    found = read(text)
    assert found.channels == ("7.Yield", "7.Power", "8.Yield", "8.Power")
    assert (found.table.guessed["header_rows"], found.table.units["8.Power"]) == ([1, 2], "kW")
    assert read(text, header_rows=(1, 3)).channels == ("7.Counter", "7.Analog", "8.Counter", "8.Analog")


def test_header_rows_names_columns_by_numbers_or_not_at_all(read):
    assert read("100,200\n1,2\n3,4\n", header_rows=(1,)).channels == ("100", "200")
    assert read("a,b\n1,2\n", header_rows=()).channels == ("column_1", "column_2")


def test_the_layout_of_the_history_does_not_spoil_a_plain_file(read):
    layout = {"encoding": "cp1252", "separator": ";", "header_rows": (2, 3), "decimal": ","}
    assert read(PLAIN, **layout, tag_field="VarName", value_field="VarValue", time_field="Zeit").is_plain()


def test_encoding_and_separator_override_the_guess(read):
    text = f"time^Ciśnienie\n{T0}^1\n"
    assert read(text.encode("cp1250"), encoding="cp1250", separator="^").channels == ("Ciśnienie",)


@pytest.mark.parametrize(("days", "settings"), [((8, 9), {}), ((8, 8), {"date_order": "ymd"})])
def test_a_year_of_two_digits_may_come_first(folder, days, settings):
    files = {f"{at}.csv": f"time;a\n25.04.0{day} 1{at}:00;1\n" for at, day in enumerate(days)}
    assert folder(files, **settings).samples.times[0] == np.datetime64("2025-04-08T10", "us").astype(int)


def test_a_time_that_cannot_be_read_is_asked_about(read):
    text = "Zeitpunkt;a\n14. März 2025 10:00;1\n14. März 2025 10:05;2\n"
    with pytest.raises(UserError, match=r'line 2: "14\. März 2025 10:00" is not a time'):
        read(text)
    assert not read(text, ignore=("Zeitpunkt",)).table.timed


def test_a_prefix_is_read_in_the_channels_unit(read, tmp_path):
    text = f"time,p,t\n{T0},700 W,950 ms\n{T1},2.5 kW,1.5 s\n{T2},-500 mW,2 min\n"
    assert read(text).values.tolist() == [[700, 950], [2500, 1500], [-0.5, 120_000]]
    assert read(text, units={"p": "kW"}).values[:, 0].tolist() == pytest.approx([0.7, 2.5, -0.0005])
    long = f"time,tag,value,unit\n{T0},p,700,W\n{T0},q,1.5 bar,\n{T1},p,2.5,kW\n{T1},q,20 mbar,\n"
    assert read(long).values.tolist() == [[700, 1.5], [2500, 0.02]]


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        ("$12.50", 12.5),
        ("-$3", -3),
        ("45%", 45),
        ("+ 7", 7),
        ("1e3 W", 1000),
        ("1 234 W", 1234),
        ("0x1F", 31),
    ],
)
def test_a_cell_that_holds_digits_is_read_whole(read, cell, number):
    assert read(f"time,a\n{T0},{cell}\n").values.tolist() == [[number]]


@pytest.mark.parametrize(
    ("cells", "setting", "mended", "last"),
    [
        (("1.5", "2.5", "<0.01"), "missing", ("<*",), MISSING),
        (("1.5", "2.5", "Error 17"), "missing", ("error*",), MISSING),
        (("1.5", "2.5", "12:30"), "missing", ("*:*",), MISSING),
        (("950", "980", "1.2 kW"), "units", {"a": "W"}, 1200),
        (("950", "980", "1.2 K"), "units", {"a": "1"}, 1200),
    ],
)
def test_a_cell_in_doubt_is_named_with_the_setting_that_mends_it(read, cells, setting, mended, last):
    text = "time,a\n" + lines("{0},{1}", zip(TIMES, cells, strict=True))
    with pytest.raises(UserError, match=f'line 4.*"{cells[2]}".*{setting}'):
        read(text)
    assert_array_equal(read(text, **{setting: mended}).values[-1], [last])


def test_units_of_different_things_are_refused(read):
    with pytest.raises(UserError, match='"70 °F" is not in "°C"'):
        read(f"time,a\n{T0},21 °C\n{T1},70 °F\n")


def test_serial_numbers_and_remarks_stop_nothing(read):
    assert read("time,amps,bar,part,note\n" + lines("{0},{1},{2},A-10{n},see page {n}")).is_plain()


def test_a_workbooks_text_follows_its_column_and_its_numbers_stay_numbers(tmp_path):
    rows = [["time", "p"], [START, "1.402,5"], [START + 1, "1.403"], [START + 2, 1.404]]
    write_workbook(tmp_path / "a.xlsx", [rows])
    assert Read(tmp_path / "a.xlsx").values.ravel().tolist() == [1402.5, 1403, 1.404]


def with_quality(codes, heading="Quality"):
    return f"time,tag,value,{heading}\n" + "".join(
        f"{START + at},a,{at}.5,{c}\n" for at, c in enumerate(codes)
    )


@pytest.mark.parametrize(
    ("heading", "good", "bad"),
    [
        ("Quality", 0, 1),
        ("Quality", 192, 0),
        ("Quality", "0xC0", "0x18"),
        ("Validity", 1, 2),
        ("qc", 3, 0),
        ("Status", 0, 2150694912),
        ("Quality", "Good", "Comm Lost"),
        ("valid", "TRUE", "FALSE"),
    ],
)
def test_a_quality_column_marks_the_bad_reading_alone(read, heading, good, bad):
    found = read(with_quality([good] * 9 + [bad], heading))
    assert np.isnan(found.values[:, 0]).tolist() == [False] * 9 + [True]


def test_one_quality_beside_several_channels_marks_them_all(read):
    found = read(f"time,a,b,Quality,status\n{T0},1,2,Good,error\n{T1},0,0,Bad,ok\n")
    assert_array_equal(found.values, [[1, 2], [MISSING, MISSING]])


def test_a_quality_that_is_not_known_is_asked_about(read):
    text = with_quality(["Good", "Manual", "Held"])
    with pytest.raises(UserError, match=r'line 3: "manual".*good_quality'):
        read(text)
    assert_array_equal(read(text, good_quality=("good", "Manual")).values.ravel(), [0.5, 1.5, MISSING])


def test_to_lose_most_readings_is_an_error_that_names_the_codes(read, tmp_path):
    text = with_quality([128] * 8 + [192, 24])
    with pytest.raises(UserError, match=r"9 of 10 readings.*128, 24.*good_quality"):
        read(text).table.check_loss()
    read(text, good_quality=(128, 192)).table.check_loss()
    sheets = [[[f"Pump {number}"], ["time", "a"], [START, 1], [START + 1, 2]] for number in range(4)]
    write_workbook(tmp_path / "a.xlsx", sheets)
    with pytest.raises(UserError, match="sheets that are not read"):
        Read(tmp_path / "a.xlsx").table.check_loss()


@pytest.mark.parametrize(
    ("names", "good", "bad"),
    [
        ("a,a_q", "192", "0"),
        ("a (Value),a (Quality)", "Good", "Bad"),
        ("a,State", "Good", "Bad"),
        ("a,status", "", "Bad"),
        ("value,Questionable", "False", "True"),
    ],
)
def test_a_flag_counts_under_any_usual_name_however_late_it_turns_bad(read, names, good, bad):
    rows = "".join(f"{START + at},{at},{good if at < 450 else bad}\n" for at in range(452))
    assert np.isnan(read(f"time,{names}\n{rows}").values).sum(axis=0).tolist() == [2]


def test_each_repeated_quality_speaks_of_the_column_before_it(read):
    found = read(f"time,a,Quality,b,Quality\n{T0},1,Bad,2,Good\n{T1},3,Good,4,Bad\n")
    assert_array_equal(found.values, [[MISSING, 2], [3, MISSING]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time;a\n" + f"{T0};900\n" * 450 + f"{T1};1.217\n", "line 452.*decimal"),
        (f"time,a\n,W\n{T0},1\ntime,a\n,kW\n{T1},1\n", "line 5.*from W to kW"),
        (f'{{"ts":{START},"a":900}}\n{{"ts":{START},"a":"1.2 kW"}}\n', "line 1.*units"),
        ("time,site,pump,a,b\n" + lines("{0},N,1,1,2\n{0},N,2,1,2\n{0},S,1,1,2\n{0},S,2,1,2"), "rows apart"),
        ("time,machine,a,b\n" + lines("{0},1A,1,2\n{0},1B,1,2\n{0},101,1,2"), "rows apart"),
        (f"time,quality\n{T0},Good\n", "no channel"),
    ],
)
def test_what_would_be_misread_is_refused(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


def test_the_decimal_mark_of_a_history_is_not_forced_on_another_programs_file(read):
    assert read(f"time,a\n{T0},12.040\n", separator=";", decimal=",").values.tolist() == [[12.04]]
