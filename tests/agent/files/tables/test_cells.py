"""Rows, columns and numbers of history files."""

import gzip

import pytest
from numpy.testing import assert_array_equal

from offnominal_agent.config.values import Duration
from offnominal_agent.core.samples import ABSENT, MISSING, SECOND, Flag, word_code
from offnominal_agent.errors import UserError
from tests.agent.files.tables.reading import PLAIN, START, T0, T1, T2, VALUES, small_blocks

SAME_TABLE = {
    "windows": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": PLAIN.replace("\n", "\r"),
    "no last line end": PLAIN.strip(),
    "utf-16": PLAIN.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(PLAIN.encode()),
    "pipes": PLAIN.replace(",", "|"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "thousands points": PLAIN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "thousands commas": PLAIN.replace("1234.5", '"1,234.5"'),
    "thousands spaces": PLAIN.replace("1234", "1\u202f234"),
    "quoted decimal commas": f'time,amps,bar\n{T0},"1,5","-2,25"\n{T1},"1234,5",3\n{T2},"0,5",4\n',
    "spaces": PLAIN.replace(",", " , "),
    "all quoted": "".join('"' + line.replace(",", '", "') + '"\n' for line in PLAIN.splitlines()),
    "trailing separator": PLAIN.replace("\n", ",\n"),
    "typographic minus": PLAIN.replace("-2.25", "−2.25"),
    "brackets": PLAIN.replace("-2.25", "(2.25)"),
    "units in cells": PLAIN.replace(".5,", ".5 A,"),
    "title": "Pump 4, north hall\n\n" + PLAIN,
    "details": "Site:,North\nDate:,2025-03-20\nInterval,1\n" + PLAIN,
    "padded details": "Site,North,\nExported,2025-03-20,\n,,\n" + PLAIN,
    "comments": "# a, b, c, d, e\n" + PLAIN.replace(f"{T1}", f"# restarted, 3\n{T1}"),
    "sep line": "sep=;\n" + PLAIN.replace(",", ";"),
    "units": PLAIN.replace("bar\n", "bar\nUTC,A,kPa\n"),
    "groups": "When,Motor,Line\n" + PLAIN,
    "blank rows": PLAIN.replace(f"{T1}", f"\n   \n,,\n{T1}") + "\n\n",
    "repeated header": PLAIN.replace(f"{T1}", f"time,amps,bar\n{T1}"),
    "totals": PLAIN + "Total,1236.5,4.75\n",
    "footer": PLAIN + "\nExported 2025-03-20 by scada, 3 rows, page 1, end\n",
    "pandas index": f",time,amps,bar\n7,{T0},1.5,-2.25\n3,{T1},1234.5,3\n9,{T2},0.5,4\n",
    "record counter": f"time,Record,amps,bar\n{T0},5,1.5,-2.25\n{T1},6,1234.5,3\n{T2},7,0.5,4\n",
    "remarks": f'time,amps,bar,note\n{T0},1.5,-2.25,"two\nlines"\n{T1},1234.5,3,5" pipe\n{T2},0.5,4,\n',
    "newest first": f"time,amps,bar\n{T2},0.5,4\n{T1},1234.5,3\n{T0},1.5,-2.25\n",
    "long": "Time,TagName,Value\n"
    + "".join(f"{t},amps,{a}\n{t},bar,{b}\n" for t, (a, b) in zip((T0, T1, T2), VALUES, strict=True)),
    "long under other names": "Zeit;Messstelle;Ergebnis\n"
    + "".join(f"{t};amps;{a}\n{t};bar;{b}\n" for t, (a, b) in zip((T0, T1, T2), VALUES, strict=True)),
    "json lines": "".join(
        f'{{"ts": {START + at}, "amps": {a}, "bar": "{b}"}}\n\n' for at, (a, b) in enumerate(VALUES)
    ),
    "json array": str([{"ts": START + at, "amps": a, "bar": b} for at, (a, b) in enumerate(VALUES)]).replace(
        "'", '"'
    ),
}


@pytest.mark.parametrize("in_blocks", [False, True])
@pytest.mark.parametrize("form", SAME_TABLE)
def test_a_table_reads_the_same_however_it_was_saved(read, form, in_blocks, monkeypatch):
    if in_blocks:
        small_blocks(monkeypatch)
    assert read(SAME_TABLE[form]).is_plain()


@pytest.mark.parametrize(
    ("form", "note"), [("title", "Pump 4"), ("totals", 'line 5, "Total'), ("record counter", '"Record"')]
)
def test_what_is_skipped_is_noted(read, form, note):
    assert note in read(SAME_TABLE[form]).notes


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Temp °C", "cp1252"), ("Débit m³/h", "cp1252"), ("Температура", "cp1251"), ("圧力センサー", "cp932")],
)
def test_windows_text_keeps_its_letters(read, name, encoding):
    assert read(PLAIN.replace("bar", name).encode(encoding)).channels == ("amps", name)


@pytest.mark.parametrize(
    "cell", ["Bad", "null", "NaN", "I/O Timeout", "-inf", "3.4e38", "#DIV/0!", "-200", "-1.#IND"]
)
def test_a_cell_with_no_good_value_is_missing_and_an_empty_one_is_absent(read, cell):
    found = read(f"time,a,b\n{T0},{cell},\n{T1},1,2\n{T2},,\n", missing=(-200,))
    assert_array_equal(found.values, [[MISSING, ABSENT], [1, 2], [ABSENT, ABSENT]])
    assert "missing: a (1)" in found.notes


def test_switches_are_numbers_and_only_context_keeps_its_words(read):
    found = read(f"time,valve,recipe,who\n{T0},ON,Tart,x\n{T1},false,7,y\n{T2},off,null,z\n", mode="recipe")
    assert found.channels == ("valve", "recipe")
    assert_array_equal(found.values, [[1, word_code("tart")], [0, 7], [0, MISSING]])
    assert found.samples.words == {word_code("tart"): "Tart"}


def test_a_channel_that_starts_late_is_kept(read):
    found = read("time,a,b\n" + f"{T0},1,Bad\n" * 1000 + f"{T1},1,7.5\n")
    assert found.values[-1].tolist() == [1, 7.5]


def test_rows_keep_their_place_in_the_input_and_equal_times_their_order(read):
    found = read(f"time,a\n{T1},1\n\n{T0},2\n{T1},3\n{T0},4\n")
    assert (found.rows, found.values[:, 0].tolist()) == ([1, 3, 0, 2], [2, 4, 1, 3])


def test_a_long_table_gives_one_sample_a_time_and_keeps_repeats(read):
    rows = [
        f"{T0},a,1,Good",
        f"{T1},a,2,Bad",
        f"{T1},a,3,192",
        f"{T1},b,4,",
        f"{T2},b,5,0",
        f"{T0},state,Run,Good",
    ]
    found = read("\n".join(["time,tag,value,quality", *rows]), mode="state")
    expected = [
        [1, ABSENT, word_code("run")],
        [MISSING, 4, ABSENT],
        [3, ABSENT, ABSENT],
        [ABSENT, MISSING, ABSENT],
    ]
    assert_array_equal(found.values, expected)
    assert (found.seconds, found.rows) == ([0, 1, 1, 2], [0, 1, 2, 4])


def test_tags_that_differ_in_case_are_one_channel_unless_they_share_a_time(read):
    found = read(f"time,tag,value\n{T0},Flow A,1\n{T1},flow\xa0a,2\n{T0},T,3\n{T0},t,4\n")
    assert found.channels == ("Flow A", "T", "t")


def test_a_spreadsheet_error_is_no_comment(read):
    assert_array_equal(read("a,b\n-,-\n#DIV/0!,1\n# note\n2,3\n").values, [[MISSING, 1], [2, 3]])


def test_a_name_and_a_value_beside_other_readings_are_a_wide_table(read):
    found = read(f"time,name,value,n\n{T0},p1,1,1480\n{T1},p1,2,1481\n{T2},p1,3,1480\n")
    assert found.channels == ("value", "n")


def test_t_is_a_time_only_if_it_rises_evenly_from_zero(read):
    assert read("t,a\n0,1\n0.5,1\n1,1\n").channels == ("a",)
    assert read("t,a\n20,1\n21,1\n22,1\n").channels == ("t", "a")


def test_a_quality_column_beside_a_channel_marks_it_missing(read):
    found = read(f"time,amps,amps quality,weld,weld quality\n{T0},1,Good,5,80\n{T1},0,Comm Failure,6,92\n")
    assert_array_equal(found.values, [[1, 5, 80], [MISSING, 6, 92]])


def test_rows_of_two_machines_are_not_mixed_unasked(read):
    text = f"time,machine,amps,bar\n{T0},A,1,1\n{T0},B,9,9\n"
    with pytest.raises(UserError, match='column "machine" holds both "A" and "B"'):
        read(text)
    assert read(text, ignore=("machine",)).seconds == [0, 0]


def test_settings_rename_and_choose_channels(read):
    found = read(PLAIN, rename={"AMPS": "current"}, ignore=("b*",))
    assert found.channels == ("current",)


def test_our_own_export_reads_back(read):
    found = read("time,'=a,'-b,^c$,value\n2025-03-14T10:00:00Z,1,2,3,\n2025-03-14T10:00:00.250000Z,,5,6,7\n")
    assert (found.channels, found.seconds) == (("=a", "-b", "^c$", "value"), [0, 0.25])


def test_names_that_repeat_or_differ_in_case_stay_apart(read):
    assert read(f"time,T,t,x,x\n{T0},1,2,3,4\n").channels == ("T", "t", "x", "x (2)")
    assert read(f",Motor,,Pump\ntime,temp,rpm,temp\n{T0},1,2,3\n").channels == (
        "Motor.temp",
        "rpm",
        "Pump.temp",
    )


def test_rows_with_no_time_are_one_period_apart(read):
    found = read("a,b\n1,2\n\na,b\nBad,Bad\n5,6\nTotal,8\n", period=Duration(2))
    assert not found.table.timed
    assert found.samples.times.tolist() == [0, 2 * SECOND, 4 * SECOND]
    assert set(found.samples.flags) == {Flag.UNTIMED}


def test_a_table_with_no_header_loses_no_row(read):
    found = read(PLAIN.partition("\n")[2])
    assert (found.channels, found.values.tolist()) == (("column_2", "column_3"), VALUES)


@pytest.mark.parametrize(("decimal", "number"), [(".", 1234), (",", 1.234)])
def test_the_decimal_setting_decides_an_ambiguous_number(read, decimal, number):
    text = f"time;a\n{T0};987\n{T1};1,234\n"
    with pytest.raises(UserError, match=r'line 3: "1,234".*decimal'):
        read(text)
    assert read(text, decimal=decimal).values[1, 0] == number


def test_a_point_among_decimal_commas_marks_thousands(read):
    assert read(f"time;a;b\n{T0};1.480;2,5\n").values.tolist() == [[1480, 2.5]]


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("", {}, "holds no rows"),
        ("time,a\n", {}, "holds no rows"),
        (PLAIN.replace(T1, "2025-03-14 10:0"), {}, 'line 3: "2025-03-14 10:0" is not a time'),
        (PLAIN.replace(T1, ""), {}, "line 3: the time is empty"),
        (PLAIN.replace(T2, "soon"), {}, 'line 4: "soon" is not a time'),
        (PLAIN.replace("1234.5", "1234,5"), {}, "line 3: .* has more fields"),
        (PLAIN.replace("1234.5", '"1234.5'), {}, 'line 3, "amps": "″1234.5" holds digits'),
        (PLAIN.replace("1234.5", '"1234.5').replace("0.5", '0.5"'), {}, "line 3: a quotation mark"),
        (PLAIN + f"time,bar,amps\n{T2},1,2\n", {}, "line 5: a table with other columns"),
        ("time,a\n" + f"{T0},1\n" * 500 + f'{T1},"1,234"\n', {}, 'line 502, "a": "1,234"'),
        (
            PLAIN,
            {"channels": ("amps", "flow [l/min]")},
            r'no column or tag "flow \[l/min\]". It has: amps, bar',
        ),
        (PLAIN, {"mode": "recipe"}, 'no column or tag "recipe"'),
        (PLAIN, {"rename": {"amps": "bar"}}, 'both become channel "bar"'),
        (PLAIN, {"ignore": ("*",)}, "no channel with numbers"),
        (f"time,a,b\n{T0},1,Bad\n", {"channels": ("a", "b")}, '"b" holds no numbers'),
        ("a,b\n1,2\n", {"time_field": "when"}, 'no column "when"'),
        ('{"a": 1}\n{"a": \n', {}, "line 2"),
        ('{"a":' * 100 + "1" + "}" * 100, {}, "nested more than"),
        (gzip.compress(PLAIN.encode())[:-12], {}, "cannot be read"),
        (b"PAR1 cut short", {}, "cannot be read"),
        (b"PK\x03\x04 cut short", {}, "cannot be read"),
        (b"1," * (9 << 20), {}, "longer than"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_fault_is_named_with_its_place(read, text, settings, message):
    with pytest.raises(UserError, match=message) as error:
        read(text, **settings)
    assert "pump [1].csv" in str(error.value)
