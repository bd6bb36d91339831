"""A column that tells rows apart is a tag or an asset."""

import numpy as np
import pytest

from offnominal_agent.config import Monitor
from offnominal_agent.core.samples import ABSENT, SECOND
from offnominal_agent.errors import UserError
from offnominal_agent.files.tables import Table
from tests.agent.files.tables.reading import START, small_blocks


def table(heading, rows):
    return heading + "\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


def test_sensors_that_never_share_a_time_are_still_told_apart(read):
    chance = np.random.default_rng(0)
    sensors = (("amps", 12, 10), ("temp", 60, 70))
    rows = [
        (name, round(level + chance.normal(), 2), START + at + chance.random())
        for name, level, step in sensors
        for at in range(0, 6000, step)
    ]
    found = read(table("what,state,timestamp", rows))
    assert (found.channels, found.table.guessed["tag_field"]) == (("amps", "temp"), "what")
    assert found.values[:, 0][found.values[:, 0] != ABSENT].max() < 20


@pytest.mark.parametrize("names", [("north", "south"), (1, 2)])
@pytest.mark.parametrize("by_time", [True, False])
def test_machines_under_any_heading_are_asked_about(read, names, by_time, monkeypatch):
    rows = [(START + at, name, at + 0.5, 2.5) for name in names for at in range(450)]
    text = table("time,cell,a,b", sorted(rows) if by_time else rows)
    with pytest.raises(UserError, match='asset_field = "cell"') as error:
        read(text)
    assert (error.value.setting, error.value.suggestion) == ("asset_field", "cell")
    assert read(text, tag_field="cell").channels == tuple(f"{n}.{c}" for c in "ab" for n in names)
    assert len(read(text, ignore=("cell",)).values) == 900


@pytest.mark.parametrize("column", ["phase", "result", "switch"])
@pytest.mark.parametrize("rows_a_second", [1, 10])
def test_states_results_and_switches_tell_no_rows_apart(read, column, rows_a_second):
    chance = np.random.default_rng(1)
    cells = {
        "phase": np.repeat(["heat", "cool"] * 10, 30),
        "result": chance.choice(["OK", "NOK"], 600, p=[0.7, 0.3]),
        "switch": chance.integers(0, 2, 600),
    }[column]
    values = chance.normal(size=600) + 50 * (cells == "heat")
    rows = zip(START + np.arange(600) // rows_a_second, cells, values, strict=True)
    found = read(table(f"time,{column},a", rows))
    assert (len(found.values), found.channels[-1]) == (600, "a")


@pytest.mark.parametrize("in_blocks", [False, True])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("wide", "time,unit,a\n{0},u1,1\n{0},u2,7\n{1},u1,2\n{1},u2,8\n"),
        ("long", "time,unit,tag,value\n{0},u1,a,1\n{1},u1,a,2\n{0},u2,a,7\n{1},u2,a,8\n"),
        ("untimed", "unit,a\nu1,1\nu2,7\nu1,2\nu2,8\n"),
        (
            "capture",
            "".join(
                f'{{{{"ts":{{{t}}},"unit":"u{u}","a":{6 * u - 5 + t}}}}}\n' for t in (0, 1) for u in (1, 2)
            ),
        ),
    ],
)
def test_one_table_gives_each_asset_its_own_rows(tmp_path, monkeypatch, name, text, in_blocks):
    if in_blocks:
        small_blocks(monkeypatch)
    (tmp_path / name).write_text(text.format(START, START + 1))
    fleet = Table(tmp_path / name, Monitor(topic="t", detector="d", asset_field="unit"))
    assert fleet.assets == ("u1", "u2")
    for asset, values in (("u1", [1, 2]), ("u2", [7, 8])):
        chunks = [chunk.samples for chunk in fleet.of(asset).chunks()]
        assert np.concatenate([each.columns(("a",))[:, 0] for each in chunks]).tolist() == values
        assert np.diff(np.concatenate([each.times for each in chunks])).tolist() == [SECOND]
    with pytest.raises(UserError, match="several assets: u1, u2"):
        next(fleet.chunks())


def test_files_of_two_machines_are_not_mixed_unasked(folder):
    with pytest.raises(UserError, match='"machine" holds both "A" and "B"'):
        folder({f"{name}.csv": f"time,machine,a,b\n{START},{name},1,2\n" for name in "AB"})
