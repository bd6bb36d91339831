import pytest

from offnominal_agent.errors import UserError
from offnominal_agent.files.fleet_paths import asset_paths
from offnominal_agent.files.paths import find_files
from tests.support import plant

ONE_LEVEL, TWO_LEVELS, FIELD = {"topic": "a/{asset}"}, {"topic": "+/+/data"}, {"asset_field": "unit"}


def found(tmp_path, pattern, files, settings=ONE_LEVEL):
    """The number of files that each asset has."""
    folder = tmp_path / "site [2]"
    for file in files:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).touch()
    paths = asset_paths(folder / pattern, plant.monitor(**settings))
    return [(asset, len(find_files(path, []))) for asset, path in paths.items()]


@pytest.mark.parametrize(
    ("pattern", "files", "expected"),
    [
        ("{asset}.csv", ["u10.csv", "u2.csv", "._u2.csv", "old/u3.csv"], [("u2", 1), ("u10", 1)]),
        ("{asset}.csv", ["No. 1.5 [a].csv"], [("No. 1.5 [a]", 1)]),
        ("{asset}", ["u1/a.csv", "u1/2026/b.csv", "notes.txt"], [("u1", 2)]),
        ("{asset}/*.csv", ["[x]/a.csv", "[x]/b.csv", "x/a.csv"], [("[x]", 2), ("x", 1)]),
        ("{asset}/{asset}.csv", ["u1/u1.csv", "u1/events.csv"], [("u1", 1)]),
        ("*/{asset}.csv", ["jan/u1.csv", "feb/u1.csv"], [("u1", 2)]),
        ("{asset}_*.csv", ["p_1_2026_01.csv", "p_1_2026_02.csv", "p_2_jan.csv"], [("p_1", 2), ("p_2", 1)]),
        ("*_{asset}.csv", ["2026_01_31_p_1.csv", "2026_02_01_p_1.csv"], [("p_1", 2)]),
        ("{asset}*.csv", ["u1-2026-01.csv", "u10.csv"], [("u1", 1), ("u10", 1)]),
    ],
)
def test_each_asset_gets_its_own_files(tmp_path, pattern, files, expected):
    assert found(tmp_path, pattern, files) == expected


@pytest.mark.parametrize(
    ("pattern", "settings", "expected"),
    [
        ("{asset}.csv", TWO_LEVELS, ["line/u1"]),
        ("{asset}/{asset}.csv", TWO_LEVELS, ["line/u1"]),
        ("{asset}.csv", FIELD, ["line/u1", "u2"]),
    ],
)
def test_a_name_has_as_many_levels_as_it_has_live(tmp_path, pattern, settings, expected):
    assert [asset for asset, _ in found(tmp_path, pattern, ["line/u1.csv", "u2.csv"], settings)] == expected


@pytest.mark.parametrize(
    ("files", "settings", "message"),
    [
        (["u1_a.csv"], {}, "the monitor has no assets"),
        (["u1.csv"], ONE_LEVEL, "matches no file"),
        (["p_a.csv", "p_b.csv", "p_2_a.csv"], ONE_LEVEL, 'p_2_a.csv may belong to "p" or to another'),
    ],
)
def test_a_pattern_that_gives_no_clear_assets_is_refused(tmp_path, files, settings, message):
    with pytest.raises(UserError, match=message):
        found(tmp_path, "{asset}_*.csv", files, settings)
