"""The same readings mean the same live, in a capture of the topic, and in a table."""

import csv
import io
import json
import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from numpy.testing import assert_allclose, assert_array_equal

from offnominal_agent.config import Monitor
from offnominal_agent.core.message import Message
from offnominal_agent.core.samples import ABSENT, MISSING, SECOND
from offnominal_agent.errors import UserError
from offnominal_agent.files.tables import Table
from offnominal_agent.formats.decoder import Decoder
from tests.agent.files.tables.reading import START, T0, T1, T2, VALUES, small_blocks
from tests.agent.files.tables.test_times import MOMENT, SPELLINGS

BERLIN = "Europe/Berlin"
TIME_SPELLINGS = [
    lambda moment: int(moment.timestamp()),
    lambda moment: int(moment.timestamp() * 1000),
    lambda moment: moment.isoformat(),
    *(
        lambda moment, form=form: moment.astimezone(ZoneInfo(BERLIN)).strftime(form)
        for form in ("%F %T", "%d.%m.%Y %T", "%m/%d/%Y %I:%M:%S %p", "%d-%b-%y %T", "%Y/%m/%d %T")
    ),
]
NUMBER_SPELLINGS = [
    lambda number: number,
    str,
    lambda number: f"{number:.1f}".replace(".", ","),
    lambda number: f"{number:,.1f}",
    lambda number: f"{number:_.1f}".replace(".", ",").replace("_", "."),
    lambda number: f"{number} °C",
    lambda number: f"{number} W" if abs(number) < 1000 else f"{number / 1000:.4f} kW",
    lambda number: f"({-number})" if number < 0 else str(number),
]
NO_VALUES = ["Bad", "NaN", 9999.9999, -200, 3.4e38, "#DIV/0!", "Err 7"]
QUALITIES = [("Good", "Questionable"), (192, 24), (True, False), (1, 0)]


@pytest.mark.parametrize("seed", range(60))
def test_the_same_readings_give_equal_samples_live_and_from_a_file(read, seed, monkeypatch):
    chance = random.Random(seed)
    if seed % 2:
        small_blocks(monkeypatch)
    settings = {"timezone": BERLIN, "missing": (-200, "Err*")}
    spell_time, (good, bad) = chance.choice(TIME_SPELLINGS), chance.choice(QUALITIES)
    spell = {tag: chance.choice(NUMBER_SPELLINGS) for tag in ("amps", "flow")}
    # The rows run through the hour that repeats.
    moments = [datetime(2025, 10, 25, 23, tzinfo=UTC) + timedelta(minutes=20 * at) for at in range(12)]
    records, expected = [], []
    for at, moment in enumerate(moments):
        expected.append([])
        for tag in spell:
            number = round(chance.uniform(-3000, 3000) if at else chance.uniform(1, 900), 1)
            luck = chance.random() if at else 1
            value = chance.choice(NO_VALUES) if luck < 0.1 else spell[tag](number)
            quality = bad if 0.1 < luck < 0.2 else good
            records.append({"time": spell_time(moment), "tag": tag, "value": value, "quality": quality})
            expected[-1].append(MISSING if luck < 0.2 else number)
    times = [int(moment.timestamp()) * SECOND for moment in moments]

    payloads = list(map(json.dumps, records))
    messages = [Message("t", text.encode(), times[at // 2] + SECOND) for at, text in enumerate(payloads)]
    live = Decoder(Monitor(topic="t", detector="d", **settings)).decode(messages).samples[""]
    assert live.times.tolist() == [time for time in times for _ in spell]
    assert_allclose(live.values[live.values != ABSENT].reshape(-1, 2), expected)

    rows = io.StringIO()
    csv.writer(rows, delimiter=chance.choice(",;\t")).writerows([records[0], *map(dict.values, records)])
    for text in (rows.getvalue(), "\n".join(payloads), json.dumps(records, indent=1)):
        found = read(text, **settings).samples
        assert (found.channels, found.times.tolist()) == (live.channels, times)
        assert_allclose(found.values, expected)


@pytest.mark.parametrize("text", SPELLINGS)
def test_each_spelling_of_a_files_time_is_read_live(text):
    message = Message("t", json.dumps({"time": text, "a": 1}).encode(), int(MOMENT + 5) * SECOND)
    decoded = Decoder(Monitor(topic="t", detector="d")).decode([message])
    assert decoded.samples[""].times.tolist() == [MOMENT * SECOND]


def capture(template):
    rows = enumerate(zip((T0, T1, T2), VALUES, strict=True))
    return "".join(
        template.replace("TEXT", time)
        .replace("TS", str(START + at))
        .replace("AMPS", str(a))
        .replace("BAR", str(b))
        + "\n"
        for at, (time, (a, b)) in rows
    )


CAPTURES = {
    "telegraf": capture('{"name":"m","tags":{"h":"x"},"fields":{"amps":AMPS,"bar":BAR},"timestamp":TS}'),
    "kepware": capture('{"values":[{"id":"amps","v":AMPS,"q":true,"t":TS},{"id":"bar","v":BAR,"t":TS}]}'),
    "line protocol": capture("motor,site=a amps=AMPS,bar=BAR TS000000000"),
    "a batch on each line": capture('[{"ts":TS,"amps":AMPS,"bar":BAR}]'),
    "spread over lines": capture('{\n "ts": TS,\n "amps": AMPS,\n "bar": BAR\n}'),
    "log with tabs": capture('TEXT\tplant/pump\t{"amps":AMPS,"bar":BAR}'),
    "log with spaces": capture('TS plant/pump {"amps": AMPS, "bar": BAR}'),
    "log with no times": capture('plant/pump {"ts":TS,"amps":AMPS,"bar":BAR}'),
    "log with no topics": capture('TEXT {"amps":AMPS,"bar":BAR}'),
    "log as CSV": "time,topic,payload\n" + capture('TEXT,plant/pump,"{""amps"":AMPS,""bar"":BAR}"'),
    "log as JSON": capture('{"tst":"TEXT","topic":"p","qos":0,"payload":"{\\"amps\\":AMPS,\\"bar\\":BAR}"}'),
    "in a code fence": "```json\n" + capture('{"ts":TS,"amps":AMPS,"bar":BAR}') + "```\n",
    "an array with a remark": "// pump\n[\n" + capture('{"ts":TS,"amps":AMPS,"bar":BAR},')[:-2] + "\n]\n",
    "in UTF-16": capture('{"ts":TS,"amps":AMPS,"bar":BAR}').encode("utf-16"),
}


@pytest.mark.parametrize("in_blocks", [False, True])
@pytest.mark.parametrize("form", CAPTURES)
def test_a_capture_of_a_topic_is_its_history(read, form, in_blocks, monkeypatch):
    if in_blocks:
        small_blocks(monkeypatch)
    assert read(CAPTURES[form]).is_plain()


def test_numbered_sensors_on_one_topic_go_by_their_names_from_the_first_line(read):
    found = read(capture('{"ts":TS,"sensor":"s1","value":AMPS}\n{"ts":TS,"sensor":"s2","value":BAR}'))
    assert (found.channels, found.values.tolist()) == (("s1", "s2"), VALUES)


def test_a_log_of_several_topics_is_read_as_the_monitor_would_hear_it(tmp_path):
    log = tmp_path / "mqtt.log"
    log.write_text(capture('TS hall/u1/amps {"value":AMPS}\nTS hall/u2/amps BAR\nTS office/lamp {"on":1}'))
    fleet = Table(log, Monitor(topic="hall/{asset}/+", detector="d"))
    assert (fleet.assets, fleet.of("u2").channels) == (("u1", "u2"), ("amps",))
    assert next(fleet.of("u2").chunks()).samples.values.ravel().tolist() == [-2.25, 3, 4]
    assert "passed over 3 message(s) on other topics" in "".join(fleet.of("u1").notes)
    with pytest.raises(UserError, match=r"hall/u1/amps.*Set topic"):
        Table(log, Monitor(topic="x", detector="d"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (capture('{"ts":TS,"a":AMPS}') + '{"a":1}\n', "line 4: only some lines have a time"),
        (capture('{"ts":TS,"a":AMPS}') + f'{{"ts":{START},"a":"<5"}}\n', 'line 4, "a": "<5" holds digits'),
        ('{"time":"01/02/2025 10:00","a":1}\n', "line 1.*date_order"),
        (capture('{"ts":TS,"machine":"A","a":1}\n{"ts":TS,"machine":"B","a":9}'), 'asset_field = "machine"'),
    ],
)
def test_a_fault_in_a_capture_is_named(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


def test_a_capture_with_no_times_or_with_elapsed_ones_counts_from_zero(read):
    assert not read('{"a":1}\n{"a":2}\n').table.timed
    assert_array_equal(read('{"time":0,"a":1}\n{"time":0.5,"a":2}\n').samples.times, [0, SECOND / 2])
